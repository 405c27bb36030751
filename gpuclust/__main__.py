"""Run the command as `python -m gpuclust`."""

import sys

from gpuclust.cli import main

if __name__ == "__main__":
    sys.exit(main())
