"""The numba backend: vectorised, cache-blocked loops that run on several threads."""
