"""Find the merges of a hierarchy in which only adjacent clusters may merge."""

from dataclasses import replace
from functools import partial

from gpuclust._measuring import naming_bad_pairs, numpy_seconds
from gpuclust._measuring.edges import edge_lengths
from gpuclust.hierarchy._magnifying import merge_at_any_scale
from gpuclust.hierarchy._merges import require_sound
from gpuclust.hierarchy.connectivity import Graph, completed_edges, warn_of_parts
from gpuclust_kernels import Backend, BackendChoice, Matrix, Rows, Source, get_backend
from gpuclust_kernels.array_backend.backend import ArrayBackend
from gpuclust_kernels.formulas.linkages import FLEXIBLE, LINKAGES, SINGLE, Linkage
from gpuclust_kernels.hierarchy import graphs
from gpuclust_kernels.hierarchy.graphs import MOST_EDGES, Edges
from gpuclust_kernels.hierarchy.merges import Job, Merges
from gpuclust_kernels.runtime import require_memory
from gpuclust_kernels.selection import has_numba

PYTHON_SECONDS_PER_EDGE = 1e-4
"""What the uncompiled loop took on grids and neighbour graphs, without the features."""

PYTHON_SECONDS_PER_FEATURE = 5e-6


def rule_on_graph(rule: Linkage, source: Source) -> Linkage:
    """Refuse what has no meaning on a graph, and withdraw the promises that a graph breaks."""
    if rule is FLEXIBLE or rule not in LINKAGES.values():
        names = ", ".join(name for name in LINKAGES if name != FLEXIBLE.name)
        raise ValueError(
            f"{rule.name} linkage takes no connectivity, as its update needs the distances "
            f"between clusters that are not adjacent. Choose from {names}."
        )
    if rule.squared and source.geometry != "euclidean":
        raise ValueError(
            f"With connectivity, {rule.name} linkage works on centroids, so it needs dense "
            "observations without missing cells under a named Euclidean metric. For other "
            "distances, use average or complete linkage."
        )
    if rule is SINGLE:
        return rule
    # A merge can make close centroids adjacent, so that heights fall.
    return replace(rule, reducible=False, collapsible=False, monotone=not rule.squared)


def backend_for_graph(
    choice: BackendChoice, source: Source, graph: Graph, rule: Linkage
) -> Backend:
    cells = source.values if isinstance(source, Matrix) else source.blocks[0]
    width = 0 if isinstance(source, Matrix) else source.cells_per_row
    per_edge = PYTHON_SECONDS_PER_EDGE + rule.squared * width * PYTHON_SECONDS_PER_FEATURE
    looping = len(source) * 1e-5 if rule is SINGLE else graph.n_completed_edges * per_edge
    return get_backend(choice, cells, looping + numpy_seconds(graph.n_pairs_across, width))


def find_merges_on_graph(backend: Backend, source: Source, graph: Graph, job: Job) -> Merges:
    """All merges in their final order. Only the search between the graph's parts uses a GPU."""
    if len(source) < 2:
        return Merges.empty(0)
    require_room_for_graph(source, graph, job)
    edges = graph.edges
    if graph.n_parts > 1:
        warn_of_parts(graph)
        with naming_bad_pairs(source):
            edges = completed_edges(backend, source, graph, job.progress)
    compiler = get_backend("numba") if backend.name == "cupy" and has_numba() else backend
    merge, host = partial(merge_along, edges, compiler), ArrayBackend()
    merges = merge_at_any_scale(merge, host, host.load(source), job)
    require_sound(merges, source, job.linkage)
    return merges


def merge_along(edges: Edges, compiler: Backend, _: Backend, source: Source, job: Job) -> Merges:
    if job.linkage.squared:
        assert isinstance(source, Rows)
        return graphs.agglomerate(edges, source, job, compiler.compiled)
    lengths = edge_lengths(source, *edges)
    require_sound(Merges(*edges, lengths), source, job.linkage)
    if job.linkage is SINGLE:
        return graphs.spanning_tree(edges, lengths, len(source))
    return graphs.agglomerate(edges, lengths, job, compiler.compiled)


def require_room_for_graph(source: Source, graph: Graph, job: Job) -> None:
    n_edges, route = graph.n_completed_edges, "Use a graph with fewer edges."
    if n_edges > 2 * len(graph.edges.lower):
        route = f"Most of them join its {graph.n_parts:,} parts, so pass a graph in fewer parts."
    if n_edges > MOST_EDGES:
        raise ValueError(f"A graph may have {MOST_EDGES:,} edges, but has {n_edges:,}. {route}")
    width = source.n_columns if isinstance(source, Rows) and job.linkage.squared else 0
    needed = graphs.bytes_needed(len(source), n_edges, width)
    require_memory(needed, f"A hierarchy on a graph of {n_edges:,} edges", route, job.memory_limit)
