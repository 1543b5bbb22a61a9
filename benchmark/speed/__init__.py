"""The runner timed against a plain tuning loop."""
