"""Hierarchies: build them, cut them and read them."""

from gpuclust.hierarchy.agglomerative import linkage
from gpuclust.hierarchy.cutting import cut

__all__ = ["cut", "linkage"]
