"""TabPFN-MT: prior, networks, pretraining and estimators."""
