"""Presets, tuning, the runner, its result store and the command line."""
