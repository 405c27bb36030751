"""What computes: formulas, and the backends that run them. Private to gpuclust."""
