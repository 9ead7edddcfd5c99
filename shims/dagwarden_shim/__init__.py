"""Single-file programs on the standard library alone, run by path with `python -IS`."""
