"""The CUDA backend: kernel templates in `cuda/`, filled with traced formulas and run by CuPy."""
