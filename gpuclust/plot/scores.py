"""Draw the scores by which clusters are chosen and judged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._core import as_count, as_floats, counted, members_of, off_gpu
from gpuclust._frames.labels import as_grouping
from gpuclust.plot import _drawing
from gpuclust.plot.colors import GUIDE, INK, NO_CLUSTER, colors_of
from gpuclust.validate.choosing import STABLE_OVERLAP, Candidate, ClusterCount
from gpuclust_kernels.runtime import HostArray, to_host

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCORE_NAMES = {
    "silhouette": "mean silhouette",
    "stability": "stability",
    "merit": "merit",
    "calinski_harabasz": "Calinski-Harabasz index",
    "davies_bouldin": "Davies-Bouldin index",
    "variance_explained": "variance explained",
}
STEPS_PER_SILHOUETTE = 120


def k_curve(
    count: ClusterCount | Sequence[Candidate],
    score: str = "silhouette",
    *,
    chosen: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one score against the number of clusters. Call `ax.legend()` for a key.

    Parameters
    ----------
    count : ClusterCount, or sequence of Candidate
        What `validate.choose_k` returned, its `table`, or the `candidates` of an analysis.
    score : str, default "silhouette"
        "silhouette", over the band that chance reaches; "stability", with that of
        the weakest cluster; "merit", which chooses among the numbers that beat chance;
        "calinski_harabasz", "davies_bouldin" or "variance_explained".
    chosen : int, optional
        The number to mark. By default the one that a `ClusterCount` suggests.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from gpuclust import plot, validate
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> ax = plot.k_curve(validate.choose_k(X, range(2, 5), n_draws=5))
    """
    table, suggested = (count.table, count.k) if isinstance(count, ClusterCount) else (count, 0)
    if not (isinstance(table, Sequence) and table and isinstance(table[0], Candidate)):
        raise TypeError("count must be what choose_k returned, or a list of its candidates.")
    if score not in SCORE_NAMES:
        raise ValueError(f"Unknown score {score!r}. Choose from {', '.join(SCORE_NAMES)}.")
    chosen = suggested if chosen is None else as_count(chosen, "chosen")

    def curve(field: str) -> HostArray:
        return np.array([getattr(row, field) for row in table])

    ks, values = curve("k"), curve(score)
    if np.isnan(values).all():
        raise ValueError(f"count has no {score}, which needs a Euclidean metric on observations.")
    ax = _drawing.open_axes(ax)
    if score == "silhouette":
        band = np.append(ks, ks[::-1]), np.append(curve("chance"), curve("chance_limit")[::-1])
        ax.fill(*band, color=NO_CLUSTER, alpha=0.45, linewidth=0, label="chance")
    if score == "stability":
        ax.plot(ks, curve("least_stability"), color=NO_CLUSTER, label="weakest cluster")
        ax.set_ylim(0, 1.04)
    ax.plot(ks, values, "o-", color=INK, linewidth=1.5, markersize=4, label=SCORE_NAMES[score])
    if score == "merit":
        is_out = (curve("silhouette") <= curve("chance_limit")) | curve("only_outliers")
        hollow: dict[str, Any] = {"color": "white", "markersize": 2.4, "markeredgewidth": 0}
        ax.plot(ks[is_out], values[is_out], "o", zorder=3, **hollow)
    if chosen in ks:
        ax.axvline(chosen, **GUIDE)
        ax.plot([chosen], values[ks == chosen], "o", color=INK, markersize=9, label=f"k = {chosen}")
    ax.set_xticks(ks[:: -(-len(ks) // 12)])
    ax.set(xlabel="number of clusters", ylabel=SCORE_NAMES[score])
    _drawing.keep_spines(ax, "left", "bottom")
    return ax


def silhouettes(widths: ArrayLike, labels: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's silhouettes from best to worst, and their overall mean as a line.

    Parameters
    ----------
    widths : array_like of shape (n_rows,)
        What `silhouette_samples` returned.
    labels : array_like of shape (n_rows,)
        Each row's cluster. Very small clusters are drawn thicker than their share, and rows
        labelled -1 are left out.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    References
    ----------
    Rousseeuw (1987), Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis, Journal of Computational and Applied Mathematics 20.

    Examples
    --------
    >>> from gpuclust import plot, silhouette_samples
    >>> X, labels = [[0], [1], [10], [12]], [0, 0, 1, 1]
    >>> ax = plot.silhouettes(silhouette_samples(X, labels), labels)
    """
    values = read_scores(widths, "widths", lowest=-1)
    grouping = as_grouping(labels, len(values))
    if (lacks_value := np.isnan(values) & grouping.in_cluster).any():
        raise ValueError(f"widths has no value for row {lacks_value.argmax()}. Drop that row.")
    values, grouping = values[grouping.in_cluster], grouping.clustered()[1]
    ax, k = _drawing.open_axes(ax), len(grouping.sizes)
    thinnest = min(1.5 / _drawing.size_in_letters(ax)[1], 1.5 / k)  # Room for the cluster's name.
    spacing, shares = min(0.02, 0.2 / k), np.maximum(grouping.sizes / len(values), thinnest)
    tops, bars = np.cumsum(shares + spacing) - shares, []
    for top, share, rows in zip(tops, shares, members_of(grouping.codes, k), strict=True):
        n_steps = min(len(rows), 2 + int(STEPS_PER_SILHOUETTE * share))
        # Evenly spaced ranks, the first and last included.
        ranks = np.linspace(len(rows) - 1, 0, n_steps).round().astype(np.int64)
        edges = np.linspace(top, top + share, n_steps + 1)
        lengths = np.sort(values[rows])[ranks]
        bars.append(_drawing.rectangles(np.zeros(n_steps), lengths, edges[:-1], edges[1:]))
    colors = np.repeat(colors_of(grouping.names), [len(each) for each in bars])
    _drawing.draw_shapes(ax, np.concatenate(bars), colors)
    ax.axvline(values.mean(), **GUIDE, label="mean")
    ax.set(xlim=(min(0, 1.05 * values.min()), 1), ylim=(tops[-1] + shares[-1] + spacing, 0))
    ax.set(xlabel="silhouette", ylabel="cluster")
    name_bars(ax, tops + shares / 2, grouping.names)
    return ax


def stability(
    overlaps: ArrayLike, labels: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each cluster's stability, and a line at 0.75, from where it counts as stable.

    Parameters
    ----------
    overlaps : array_like of shape (n_clusters,)
        What `validate.stability` returned.
    labels : array_like, optional
        The labels that it was given, or just the distinct ones. By default 0, 1, ..., with -1
        before them if `overlaps` begins with NaN. It gets no bar.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    Examples
    --------
    >>> from gpuclust import plot
    >>> ax = plot.stability([0.95, 0.8, 0.55])
    """
    values = read_scores(overlaps, "overlaps")
    usual = np.arange(len(values)) - np.isnan(values[0])
    grouping = as_grouping(usual if labels is None else labels)
    names = grouping.names
    if len(names) != len(values):
        raise ValueError(
            f"labels has {counted(len(names), 'cluster')}, but overlaps has {len(values):,}."
        )
    values, names = values[grouping.is_cluster], grouping.clustered()[1].names
    ax = draw_bars(_drawing.open_axes(ax), values, names, colors_of(names))
    ax.axvline(STABLE_OVERLAP, **GUIDE, label="stable")
    ax.set(xlim=(0, 1), xlabel="how much comes back in resamples", ylabel="cluster")
    return ax


def column_shares(
    shares: Mapping[Any, float] | ArrayLike,
    names: Sequence[object] | None = None,
    *,
    max_columns: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw each column's share of the distance, or its weight, from the largest down.

    Parameters
    ----------
    shares : mapping, pandas.Series or array_like
        Shares from 0 to 1, by column name or position.
    names : sequence, optional
        Names for the columns, in place of those.
    max_columns : int, default 20
        Columns beyond this many share one bar.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        Those that were drawn on.

    Examples
    --------
    >>> from gpuclust import plot
    >>> ax = plot.column_shares({"age": 0.7, "income": 0.3})
    """
    from matplotlib.ticker import PercentFormatter

    given: Any = shares
    if hasattr(given, "items"):
        names = list(given.keys()) if names is None else names
        given = [share for _, share in given.items()]
    values = np.nan_to_num(read_scores(given, "shares"))
    if names is None:
        names = [f"column {position}" for position in range(len(values))]
    columns = _drawing.read_names(names, len(values), "names")
    order = np.argsort(-values, kind="stable")
    largest, rest = np.split(order, [as_count(max_columns, "max_columns")])
    bars = [(values[column], columns[column], INK) for column in largest]
    if len(rest):
        bars.append((values[rest].sum(), counted(len(rest), "other column"), NO_CLUSTER))
    lengths, bar_names, colors = zip(*bars, strict=True)
    ax = draw_bars(_drawing.open_axes(ax), np.array(lengths), bar_names, colors)
    ax.set(xlim=(0, 1.05 * max(lengths) or 1), xlabel="share")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


def read_scores(scores: Any, name: str, lowest: float = 0) -> HostArray:
    values = to_host(as_floats(off_gpu(scores, name), name))
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a list of numbers, but has shape {values.shape}.")
    if (is_outside := (values < lowest - 1e-6) | (values > 1 + 1e-6)).any():
        place = is_outside.argmax()
        raise ValueError(f"{name} must be from {lowest} to 1, but has {values[place]} at {place}.")
    return values


def draw_bars(ax: Axes, lengths: HostArray, names: Any, colors: Sequence[str]) -> Axes:
    places = np.arange(len(lengths))
    bars = _drawing.rectangles(
        np.zeros(len(places)), np.nan_to_num(lengths), places - 0.35, places + 0.35
    )
    _drawing.draw_shapes(ax, bars, np.array(colors))
    ax.set_ylim(len(places) - 0.4, -0.6)
    name_bars(ax, places, names)
    return ax


def name_bars(ax: Axes, places: HostArray, names: Any) -> None:
    step = -(-len(places) // _drawing.MOST_NAMES)
    _drawing.name_ticks(ax.yaxis, places[::step], names[::step])
    _drawing.keep_spines(ax, "bottom")
