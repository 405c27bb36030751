"""What every layer needs: arguments, arrays, files, text and progress."""

from gpuclust._core.arguments import as_count, as_length, as_memory_limit, read_generator
from gpuclust._core.arrays import (
    as_array,
    as_floats,
    as_observations,
    as_sample_weight,
    is_dask,
    is_frame,
    like_input,
    off_gpu,
    refuse_dask,
    require_table_shape,
)
from gpuclust._core.cold_calls import compiles_in
from gpuclust._core.devices import on_callers_device
from gpuclust._core.grouping import grouped, members_of, order_by_label
from gpuclust._core.progress import ProgressBar, ProgressChoice
from gpuclust._core.text import aligned, counted, described, excerpt, listed, printable, shortened
