"""The command as a process of its own: `gpuclust`, or `python -m gpuclust`."""

import gc
import sys

OBJECTS_PER_COLLECTION = 100_000
REUSED_BYTES = 30 << 20
"""Once glibc has freed such a block, it reuses smaller ones instead of asking for new pages."""


def run() -> int:
    """pandas and matplotlib make many objects and no garbage, so the collector mostly rests."""
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    bytes(REUSED_BYTES)
    from gpuclust.cli import main

    code = main()
    gc.freeze()  # Or Python would go through them all again as it exits.
    return code


if __name__ == "__main__":
    sys.exit(run())
