"""What any kernel needs of the machine: arrays, threads, memory and signals."""

from gpuclust_kernels.runtime.aliases import (
    Array,
    HostArray,
    KeepPairs,
    Namespace,
    Progress,
    Result,
    Value,
    half_of,
    no_progress,
)
from gpuclust_kernels.runtime.arrays import (
    host_dtype,
    is_sparse,
    namespace_of,
    on_gpu,
    spans,
    to_host,
)
from gpuclust_kernels.runtime.bands import over_bands, taken
from gpuclust_kernels.runtime.errors import NonFiniteDistanceError
from gpuclust_kernels.runtime.memory import free_host_memory, require_memory
from gpuclust_kernels.runtime.threads import run_tasks, thread_count
