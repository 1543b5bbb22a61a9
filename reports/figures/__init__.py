"""Each function takes data frames and returns a matplotlib figure; `style.save` writes it."""
