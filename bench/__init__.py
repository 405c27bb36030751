"""Time gpuclust beside other tools. Run `python -m bench --help` in the checkout."""
