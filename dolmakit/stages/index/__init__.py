"""Build the suffix arrays that `count` and `trace` search."""
