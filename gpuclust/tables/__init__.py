"""Read a table as people really save it, and write it back with a column of clusters."""

from gpuclust.tables._files import replacing, require_writable
from gpuclust.tables._reading import read
from gpuclust.tables._table import Table

__all__ = ["Table", "read", "replacing", "require_writable"]
