"""Check that the backends agree."""

from gpuclust.comparison.report import Check, Comparison
from gpuclust.comparison.running import compare_backends

__all__ = ["Check", "Comparison", "compare_backends"]
