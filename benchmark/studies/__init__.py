"""Studies that follow a protocol of their own."""
