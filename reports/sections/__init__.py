"""Each module turns part of a run into tables, figures and notes."""
