"""Where cells run: on this machine's cores and GPUs, or on a Dask cluster. Models always run in child processes."""
