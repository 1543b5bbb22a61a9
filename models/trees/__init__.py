"""Tree ensembles: the official estimators, and faster ways to the same predictions."""
