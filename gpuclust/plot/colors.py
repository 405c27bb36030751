"""One colour for each cluster, the same in every figure.

The palette grows by the sequential search of Glasbey and others (2007). Unlike theirs, it starts
from colour-blind-safe colours, and measures in Oklab (Ottosson 2020) among colours that suit white.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpuclust._frames.labels import as_grouping, names_clusters
from gpuclust_kernels.runtime import HostArray

COLORBLIND_SAFE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#ddcc22",
)  # fmt: skip
"""Six of Okabe and Ito's colours, then an indigo and a yellow that show on white."""

N_COLORS = 64
NO_CLUSTER = "#b0b0b0"
INK = "#4d5560"
GUIDE: dict[str, Any] = {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 1}


def cluster_colors(labels: ArrayLike) -> dict[object, str]:
    """Map each distinct label, in sorted order, to the colour that all figures give it.

    Whole numbers below 64 keep their colours whichever others are present, and -1 is grey.
    Other labels take the colours in sorted order. After 64 clusters, colours repeat.

    Parameters
    ----------
    labels : array_like
        Each row's cluster, or just the distinct labels.

    Returns
    -------
    dict
        A colour for each label, as matplotlib reads it.

    Examples
    --------
    >>> from gpuclust import plot
    >>> list(plot.cluster_colors([2, 0, 2, -1]))
    [-1, 0, 2]
    """
    names = as_grouping(labels).names
    return dict(zip(names.tolist(), colors_of(names), strict=True))


def colors_of(names: HostArray) -> list[str]:
    """The colours of sorted, distinct labels."""
    is_cluster = names_clusters(names)
    labels = names[is_cluster].tolist()
    are_places = all(label in range(N_COLORS) for label in labels)
    places = list(map(int, labels)) if are_places else range(len(labels))
    palette = COLORBLIND_SAFE if max(places, default=0) < len(COLORBLIND_SAFE) else full_palette()
    colors = (palette[place % N_COLORS] for place in places)
    return [next(colors) if has_color else NO_CLUSTER for has_color in is_cluster]


@cache
def full_palette() -> tuple[str, ...]:
    """Go on from the first colours, each time to the one that looks least like any so far."""
    levels = np.arange(0x11, 0xFF, 0x11)
    choices = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    looks = perceived(choices)
    lightness, vividness = looks[:, 0], np.hypot(looks[:, 1], looks[:, 2])
    is_clear = (lightness > 0.38) & (lightness < 0.84) & (vividness > 0.06) & (vividness < 0.2)
    choices, looks = choices[is_clear], looks[is_clear]
    taken = np.array([list(bytes.fromhex(code[1:])) for code in (*COLORBLIND_SAFE, NO_CLUSTER)])
    distances = np.linalg.norm(looks[:, None] - perceived(taken), axis=2).min(axis=1)
    palette = list(COLORBLIND_SAFE)
    while len(palette) < N_COLORS:
        best = distances.argmax()
        palette.append("#" + bytes(choices[best].tolist()).hex())
        distances = np.minimum(distances, np.linalg.norm(looks - looks[best], axis=1))
    return tuple(palette)


def perceived(rgb: HostArray) -> HostArray:
    """Ottosson's Oklab coordinates, in which distances follow how different colours look."""
    to_cones = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
    to_lab = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    return np.cbrt((rgb / 255) ** 2.2 @ np.transpose(to_cones)) @ np.transpose(to_lab)
