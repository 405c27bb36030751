"""Suggest a number of clusters, and say whether there are any."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuclust._core import as_count, like_input, on_callers_device, read_generator
from gpuclust._core.hints import MatrixLike
from gpuclust._core.progress import ProgressBar, ProgressChoice
from gpuclust._core.reprs import short_repr
from gpuclust._core.text import aligned, counted, described
from gpuclust._frames.labels import as_grouping
from gpuclust._measuring import MetricChoice, naming_bad_pairs
from gpuclust._stored.marking import stored
from gpuclust.hierarchy.agglomerative import LinkageName
from gpuclust.validate import null_references
from gpuclust.validate.borders import MOST_LINKED_ROWS, Links
from gpuclust.validate.clusterer import Clusterer, open_clusterer
from gpuclust.validate.resampling import mean_overlaps
from gpuclust.validate.scatter import scatter_of
from gpuclust_kernels import BackendChoice, Rows, Source
from gpuclust_kernels.formulas.linkages import Linkage
from gpuclust_kernels.runtime import Array, HostArray, Progress
from gpuclust_kernels.sparse_rows import with_values

OUTLIER_SHARE = 0.02
DRAWS_PER_RESAMPLE = 1000
WEAK_SILHOUETTE = 0.25
STABLE_OVERLAP = 0.75
SIMILAR_STABILITY = 0.1
NEARLY_AS_GOOD = 0.75
FEW_ROWS = 30
"""Among fewer, chance reaches so high that only the plainest groups beat it."""


@stored
@short_repr
class Candidate(NamedTuple):
    """The scores of one number of clusters.

    Attributes
    ----------
    chance, chance_limit
        The mean silhouette of null references cut likewise, and the most that chance explains.
    stability, least_stability
        The clusters' Jaccard overlaps in resamples: their mean over rows, and the lowest of
        a cluster that is not outliers.
    calinski_harabasz, davies_bouldin, variance_explained
        NaN unless the metric is Euclidean on the rows, or on scaled ones as cosine is.
    smallest
        The rows in the smallest cluster.
    only_outliers
        Whether this number adds nothing to smaller ones but clusters of outliers.
    """

    k: int
    silhouette: float
    chance: float
    chance_limit: float
    stability: float
    least_stability: float
    calinski_harabasz: float
    davies_bouldin: float
    variance_explained: float
    smallest: int
    only_outliers: bool

    @property
    def merit(self) -> float:
        """What decides among the numbers that beat chance: the lead over it, times stability."""
        return (self.silhouette - self.chance) * self.stability


HEADINGS = {
    "k": ("k", "d"),
    "silhouette": ("silhouette", "z.3f"),
    "chance": ("chance", "z.3f"),
    "chance_limit": ("at most", "z.3f"),
    "stability": ("stability", ".2f"),
    "least_stability": ("least", ".2f"),
    "merit": ("merit", "z.3f"),
    "calinski_harabasz": ("Cal.-Har.", ",.1f"),
    "davies_bouldin": ("Dav.-Bou.", ".2f"),
    "variance_explained": ("explained", ".0%"),
    "smallest": ("smallest", ",d"),
}


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class ClusterCount:
    """What `choose_k` found. Print it for the table and the reason.

    Attributes
    ----------
    k, labels
        The suggestion and its clusters. It is 1 only if every candidate just splits off outliers.
    has_structure
        False if there is no evidence of groups, which does not prove that there are none.
    reason
        Why, in a few sentences.
    table
        A `Candidate` for each number of clusters. `pandas.DataFrame(table)` takes it as it is.
    tree
        The linkage matrix that was cut, or None for k-leaders.
    sampling
        Which scores come from a sample, in a sentence; empty if none does.
    """

    k: int
    labels: Array
    has_structure: bool
    reason: str
    table: list[Candidate]
    tree: HostArray | None
    sampling: str

    def __str__(self) -> str:
        known = [f for f in HEADINGS if not all(np.isnan(getattr(row, f)) for row in self.table)]
        rows = [[HEADINGS[field][0] for field in known] + [""]]
        for row in self.table:
            remark = "suggested" if row.k == self.k else "outliers" if row.only_outliers else ""
            rows.append([*(format(getattr(row, f), HEADINGS[f][1]) for f in known), remark])
        table = aligned(rows, ">" * len(known) + "<")
        return f"{table}\n\n{self.reason}\n{self.sampling}".strip("\n")


@on_callers_device
def choose_k(
    X: MatrixLike,
    n_clusters: Sequence[int] = range(2, 21),
    method: LinkageName | Literal["kleaders"] | Linkage = "ward",
    metric: MetricChoice | None = None,
    *,
    min_size: int | None = None,
    sample_size: int | None = 10_000,
    n_draws: int = 20,
    random_state: int | np.random.Generator | None = 0,
    backend: BackendChoice = "auto",
    progress: ProgressChoice = None,
    **params: Any,
) -> ClusterCount:
    """Score a range of numbers of clusters, and suggest the one that most clearly beats chance.

    Parameters
    ----------
    X : array_like or sparse matrix
        Observations or distances, as for `linkage`. Scale the columns first.
    n_clusters : sequence of int, default 2 to 20
        The candidates. Those that the distinct rows do not allow are left out.
    method : str or Linkage, default "ward"
        A method of `linkage`, whose one tree is cut, or "kleaders".
    min_size : int, optional
        Smaller clusters count as outliers. By default about 2% of the rows, and at least 5.
    sample_size : int or None, default 10,000
        The most rows to compute silhouettes on, or None for all. All rows are always clustered.
    n_draws : int, default 20
        How many resamples and null references to cluster; at least 5.
    random_state : int, numpy.random.Generator or None, default 0
        The seed.
    metric : str, optional
        How observations are compared; see `pdist`. Euclidean if none is named.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.
    **params
        The metric's parameters.

    Returns
    -------
    ClusterCount
        The suggested `k` with its `labels`, whether the data `has_structure` at all, and each
        candidate's scores. Print it for the table and the reason.

    References
    ----------
    Tibshirani, Walther and Hastie (2001), Estimating the number of clusters in a data set via the
    gap statistic, JRSS B 63.

    Hennig (2007), Cluster-wise assessment of cluster stability, Computational Statistics & Data
    Analysis 52.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import validate
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> found = validate.choose_k(X, range(2, 5), n_draws=10)
    >>> found.k, found.has_structure
    (2, True)
    """
    wanted, random = read_counts(n_clusters), read_generator(random_state)
    n_draws = as_count(n_draws, "n_draws", lowest=5)
    if not isinstance(method, str | Linkage):
        raise TypeError(f"method must be a name such as 'ward', but is {described(method)}.")
    clusterer = open_clusterer(X, method, metric, params, backend, 2 * n_draws, random)
    n, most = len(clusterer), min(wanted[-1], len(clusterer) - 1)
    if wanted[0] > most:
        raise ValueError(f"X has {counted(n, 'row')}, too few to judge {wanted[0]} clusters.")
    size = n if sample_size is None else as_count(sample_size, "sample_size", lowest=most + 1)
    fewest = default_min_size(n, most) if min_size is None else as_count(min_size, "min_size", n)
    with naming_bad_pairs(clusterer.source), ProgressBar(progress, "choosing k") as report:
        cuts = clusterer.full_cuts(most)
        if len(cuts) + 1 < wanted[0]:
            distinct = counted(len(cuts) + 1, "distinct row")
            raise ValueError(f"X has only {distinct}, too few for {wanted[0]} clusters.")
        table = score_cuts(clusterer, cuts, fewest, size, n_draws, random, report)
    table = [row for row in table if row.k in wanted]
    rows = clusterer.sample(MOST_LINKED_ROWS, random)
    links = None if has_categories(clusterer.source) else Links(clusterer.take(rows))
    linked = [labels[rows] for labels in cuts]
    k, has_structure, reason, _ = suggest(table, fewest, n, links, lambda k: [linked[k - 2]])
    labels = like_input(cuts[k - 2].copy() if k > 1 else np.zeros(n, np.int64), X)
    tree = None if method == "kleaders" else clusterer.tree
    return ClusterCount(k, labels, has_structure, reason, table, tree, describe_sampling(n, size))


def has_categories(source: Source) -> bool:
    return isinstance(source, Rows) and source.measure.metric.reads in ("table", "presence")


def read_counts(n_clusters: Any) -> list[int]:
    if np.ndim(n_clusters) != 1 or not len(n_clusters):
        raise ValueError(
            f"n_clusters must list the candidates, such as range(2, 11), "
            f"but is {described(n_clusters)}."
        )
    return sorted({as_count(k, "Each of n_clusters", lowest=2) for k in n_clusters})


def default_min_size(n_rows: int, most: int) -> int:
    """The share shrinks where that many equal clusters would come close to it."""
    return max(min(5, n_rows // 4), 2, round(n_rows * min(OUTLIER_SHARE, 0.5 / most)))


def score_cuts(
    clusterer: Clusterer,
    cuts: list[HostArray],
    min_size: int,
    sample_size: int,
    n_draws: int,
    random: np.random.Generator,
    progress: Progress,
) -> list[Candidate]:
    """Score the clusterings into 2, 3, ... clusters."""
    most, scored = len(cuts) + 1, clusterer.sample(sample_size, random)
    silhouettes = clusterer.take(scored).silhouettes([labels[scored] for labels in cuts])
    body = clusterer.take(without_outliers(scored, cuts, min_size))
    least_share = (min_size - 0.5) / len(clusterer)

    def half(start: int) -> Progress:
        return lambda done, total: progress(start * total + done, 2 * total)

    chance = null_references.chance_silhouettes(
        body, null_references.MOST_ROWS, most, least_share, n_draws, random, half(0)
    )
    overlaps = mean_overlaps(clusterer, cuts, 2, n_draws, DRAWS_PER_RESAMPLE, random, half(1))
    return candidates(clusterer, cuts, min_size, silhouettes, chance, overlaps)


def adds_large_cluster(n_large: HostArray) -> HostArray:
    return n_large > np.maximum.accumulate(np.append(1, n_large[:-1]))


def without_outliers(rows: HostArray, cuts: list[HostArray], min_size: int) -> HostArray:
    """Outliers would stretch the null references, and their clusters have no match there."""
    adds_one = adds_large_cluster(null_references.count_large(cuts, min_size))
    labels = cuts[adds_one.argmax()]
    inliers = rows[np.bincount(labels)[labels[rows]] >= min_size]
    return inliers if adds_one.any() and len(inliers) > len(cuts) + 1 else rows


def candidates(
    clusterer: Clusterer,
    cuts: list[HostArray],
    min_size: int,
    silhouettes: HostArray,
    chance: null_references.Chance,
    overlaps: list[HostArray],
) -> list[Candidate]:
    """Gather the scores of the clusterings into 2, 3, ... clusters."""
    n_large = null_references.count_large(cuts, min_size)
    adds_one, X, table = adds_large_cluster(n_large), euclidean_rows(clusterer.source), []
    for index, (labels, overlap) in enumerate(zip(cuts, overlaps, strict=True)):
        sizes, scatter = np.bincount(labels), scatter_scores(X, labels)
        typical, limit = (float(curve[max(n_large[index] - 2, 0)]) for curve in chance)
        weakest = np.fmin.reduce(overlap, where=sizes >= min_size, initial=np.nan)
        stability = np.nansum(overlap * sizes) / len(clusterer)
        scores = float(silhouettes[index]), typical, limit, float(stability), float(weakest)
        table.append(Candidate(index + 2, *scores, *scatter, int(sizes.min()), not adds_one[index]))
    return table


def euclidean_rows(source: Source) -> HostArray | None:
    """The points between which the metric is Euclidean, up to a square, if there are any."""
    if not (isinstance(source, Rows) and source.measure.metric.geometry):
        return None
    if source.is_sparse:
        X, weights = source.blocks[0], source.measure.values.get("w")
        return X if weights is None else with_values(X, X.data * np.sqrt(weights)[X.indices])
    X, weights = source.blocks[0], source.column_weights()
    return X if np.ptp(weights) == 0 else (X - X[0]) * np.sqrt(weights)


def scatter_scores(X: HostArray | None, labels: HostArray) -> tuple[float, float, float]:
    if X is None:
        return np.nan, np.nan, np.nan
    scatter = scatter_of(X, as_grouping(labels))
    return scatter.calinski_harabasz(), scatter.davies_bouldin(), scatter.variance_explained()


class Suggestion(NamedTuple):
    k: int
    has_structure: bool
    reason: str
    by_islands: bool = False


def suggest(
    table: list[Candidate],
    min_size: int,
    n_rows: int,
    links: Links | None,
    cuts_at: Callable[[int], Iterable[HostArray]],
) -> Suggestion:
    """Go by the silhouettes, unless the rows lie in islands that a clustering follows.

    `cuts_at(k)` gives the linked rows' clusters: those that the table scores, and then any others.
    """
    found = by_silhouettes(table, min_size, n_rows)
    chosen = next(iter(cuts_at(found.k))) if found.has_structure else None
    if links is None or not links.outweighs(chosen):
        return found
    k = links.n_islands
    if k not in (row.k for row in table) or not any(map(links.are_islands, cuts_at(k))):
        remark = "Empty space parts some of the rows in a way that no clustering here follows."
        is_followed = chosen is not None and chosen.max() + 1 >= k and not links.share_cut(chosen)
        return found if is_followed else found._replace(reason=f"{found.reason} {remark}")
    reason = f"Empty space parts the rows into {k} groups, unlike in similar tables without groups."
    if found.has_structure and found.k != k:
        reason += f" The runner-up is {found.k} clusters, which the silhouettes favour."
    return Suggestion(k, True, reason, True)


def by_silhouettes(table: list[Candidate], min_size: int, n_rows: int) -> Suggestion:
    eligible = [row for row in table if not row.only_outliers]
    if not eligible:
        reason = (
            "There is no evidence of groups: each number of clusters only splits off fewer than "
            f"{min_size:,} rows. Look at those outliers, or try another method."
        )
        return Suggestion(1, False, reason)
    if clear := [row for row in eligible if row.silhouette > row.chance_limit]:
        best, *others = sorted(clear, key=lambda row: -row.merit)
        return Suggestion(best.k, True, " ".join(praise(best, others, table, min_size)))
    enough = max(row.stability for row in eligible) - SIMILAR_STABILITY
    best = next(row for row in eligible if row.stability >= enough)
    finding = "are too few rows to tell" if n_rows < FEW_ROWS else "is no evidence of groups"
    reason = (
        f"There {finding}: no number of clusters is clearly better separated than in similar "
        f"tables without groups. {best.k} clusters are the simplest stable way to divide the rows, "
        f"with a silhouette of {best.silhouette:z.2f} where chance reaches up to "
        f"{best.chance_limit:z.2f}."
    )
    if best.silhouette > (best.chance + best.chance_limit) / 2:
        reason += " It is a close call: clusters that overlap can look like this too."
    return Suggestion(best.k, False, reason)


def praise(
    best: Candidate, others: list[Candidate], table: list[Candidate], min_size: int
) -> list[str]:
    sentences = [
        f"k = {best.k} stands out most: its silhouette is {best.silhouette:z.2f}, where similar "
        f"tables without groups give {best.chance:z.2f}, and its stability is {best.stability:.2f}."
    ]
    if others and best.merit > 0:
        share = others[0].merit / best.merit
        sentences.append(f"The runner-up is {others[0].k} clusters, with {share:.0%} of its merit.")
        merits = {row.k: row.merit for row in table}
        rising = (r for r in others if r.k > best.k and r.merit > merits.get(r.k - 1, np.inf))
        finer = next(rising, others[0])
        if finer is not others[0] and finer.merit > NEARLY_AS_GOOD * best.merit:
            sentences.append(f"For a finer view, the merit peaks again at {finer.k} clusters.")
    if best.silhouette < WEAK_SILHOUETTE:
        sentences.append("So low a silhouette comes from overlap, or from many columns.")
    if best.least_stability < STABLE_OVERLAP:
        sentences.append("Not every cluster is found again in resamples.")
    if best.smallest < min_size:
        sentences.append(f"The smallest cluster is just {counted(best.smallest, 'outlying row')}.")
    if best is table[-1] and len(table) > 1:
        sentences.append("It is the largest number tried, so more clusters may be better still.")
    return sentences


def describe_sampling(n_rows: int, sample_size: int) -> str:
    sizes = {
        "silhouettes": sample_size,
        "the null references": min(sample_size, null_references.MOST_ROWS),
        "the links between neighbours": MOST_LINKED_ROWS,
        "each resample": DRAWS_PER_RESAMPLE,
    }
    parts = [f"{size:,} for {use}" for use, size in sizes.items() if size < n_rows]
    return f"Seeded samples stand in for the {n_rows:,} rows: {', '.join(parts)}." if parts else ""
