"""Statistics, tables, figures and the HTML page: data frames in, files out."""
