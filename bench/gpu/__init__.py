"""The GPU's tests, ceilings, benchmark and crossover. Only forked children start CUDA."""
