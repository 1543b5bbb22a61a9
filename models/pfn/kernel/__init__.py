"""The default network: a transformer over columns that steers kernel attention over rows."""
