"""Neural baselines: one file per architecture, one trainer."""
