"""Run the CUDA kernels on the CPU, through the library's own launch code."""
