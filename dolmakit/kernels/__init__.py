"""Single-threaded loops over arrays, written in Python and compiled by numba. See `native` for the rules."""
