"""Choose how to hold the clusters of a hierarchy on the device."""

from collections.abc import Callable
from dataclasses import replace

from gpuclust_kernels.array_backend import clusters as reference
from gpuclust_kernels.array_backend import nn_chain
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.array_backend.matrices import square
from gpuclust_kernels.cuda_backend import filtering, reachability, schedules, searching
from gpuclust_kernels.cuda_backend.clusters import DeviceMatrixClusters, DeviceNeighbours
from gpuclust_kernels.cuda_backend.launcher import Launcher
from gpuclust_kernels.cuda_backend.pooled import DeviceMeasurer, TryOut, require_matrix
from gpuclust_kernels.cuda_backend.shortlists import DeviceShortlistClusters
from gpuclust_kernels.formulas.linkages import CentroidForm
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.hierarchy.pooling import pooling_of
from gpuclust_kernels.protocol import Backend
from gpuclust_kernels.runtime import require_memory, to_host
from gpuclust_kernels.sources import Matrix, Rows, Source

BYTES_PER_CLUSTER = 384
"""Its shortlist, its neighbour, its merge, and its entries in the lists that a search makes."""


def shortlisted(backend: Backend, gpu: Launcher, rows: Rows, job: Job) -> DeviceShortlistClusters:
    n, d = len(rows), rows.n_columns
    require_memory(
        n * (d * rows.dtype.itemsize + BYTES_PER_CLUSTER) + filtering.bytes_needed(n, d),
        f"A hierarchy of {n:,} rows",
        "gpuclust.hierarchy.two_stage clusters leaders instead of rows.",
        job.memory_limit,
        backend.free_memory,
    )
    with gpu.allocating():
        centroids = reference.CentroidClusters(backend, rows, job)
    return DeviceShortlistClusters(gpu, rows, centroids, job)


def spanning_tree(backend: Backend, gpu: Launcher, source: Source, job: Job) -> Merges:
    n = len(source)
    if isinstance(source, Matrix):
        matrix = square(backend, source, job.memory_limit)
        rows = DeviceNeighbours(gpu, searching.in_matrix(matrix), n)
    elif source.geometry is None:
        if reachability.pays(gpu, source, job, reachability.NO_CORES):
            return reachability.span(gpu, source, job, reachability.NO_CORES)[0]
        rows = DeviceNeighbours(gpu, searching.between_rows(gpu, source, source), n)
    else:  # Rows are centroids that never move.
        squared, form = source.geometry == "euclidean", CentroidForm(by_size=False)
        points = replace(job.linkage, squared=squared, form=form)
        rows = shortlisted(backend, gpu, source, job._replace(linkage=points))
    return schedules.span_by_boruvka(rows, job.progress)


def in_passes(
    measurer: DeviceMeasurer, rows: Rows, job: Job, host: Callable[[], Backend]
) -> Merges:
    nn_chain.require_room(measurer.backend, rows, job, nn_chain.FEWEST_SLOTS * len(rows))
    on_host = replace(rows, blocks=tuple(map(to_host, rows.blocks)))
    return host().agglomerate_in_passes(on_host, job, measurer)


def agglomerate(
    backend: ArrayBackend,
    gpu: Launcher,
    source: Source,
    job: Job,
    host: Callable[[], Backend],
    try_out: TryOut,
) -> Merges:
    if isinstance(source, Rows) and job.linkage.has_form_under(source.geometry):
        return schedules.agglomerate(shortlisted(backend, gpu, source, job), job)
    if isinstance(source, Rows) and pooling_of(job.linkage):
        if not backend.prefers_matrix(source, job):
            measurer = DeviceMeasurer(backend, gpu, backend.matrix_room(job), try_out)
            return in_passes(measurer, source, job, host)
        require_matrix(backend, len(source), source)
    with gpu.allocating():
        matrix = reference.MatrixClusters(backend, source, job).matrix
    return schedules.agglomerate(DeviceMatrixClusters(gpu, matrix, job.linkage, job.sizes), job)
