"""The `Dataset` type, its sources and the suites built from them."""
