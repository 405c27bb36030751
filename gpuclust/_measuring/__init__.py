"""From data and a metric to rows or distances that a backend can work on."""

from gpuclust._measuring.metrics import (
    MetricChoice,
    get_metric,
    is_function,
    naming_bad_pairs,
    numpy_seconds,
    read_rows,
    uncompiled_seconds,
)
from gpuclust._measuring.routing import backend_for, require_room
from gpuclust._measuring.sources import read_source
from gpuclust._measuring.tiles import LeafDistances
