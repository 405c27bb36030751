"""Split rows into a given number of clusters."""

from gpuclust.partition._seeding import TooFewDistinctRowsError
from gpuclust.partition.leaders import LeaderPartition, kleaders

__all__ = ["LeaderPartition", "TooFewDistinctRowsError", "kleaders"]
