"""The controls and data with which explorer.js steps a map through k, and finds rows on it."""

import json
from importlib.resources import files

import numpy as np

from gpuclust._core import members_of
from gpuclust._core.markup import Markup, tag
from gpuclust._core.text import readable
from gpuclust.plot.colors import NO_CLUSTER, full_palette
from gpuclust.plot.plates import Plate
from gpuclust_kernels.runtime import HostArray

MOST_DOTS, FEWEST_DOTS_PER_CLUSTER = 5000, 20
MOST_FINDABLE = 20_000
OFF_THE_MAP = -99


def script() -> str:
    return files(__package__).joinpath("explorer.js").read_text("utf-8")


def thinned(labels: HostArray, is_preferred: HostArray) -> HostArray:
    """A seeded sample in which small clusters do not vanish. Labels count from 0."""
    order = np.argsort(np.random.default_rng(0).random(len(labels)) - is_preferred)
    fewest = min(FEWEST_DOTS_PER_CLUSTER, MOST_DOTS // (labels.max() + 1))
    samples = [
        rows[: max(fewest, len(rows) * MOST_DOTS // len(labels))]
        for rows in members_of(labels[order], labels.max() + 1)
    ]
    return order[np.concatenate(samples)] if fewest else order[:MOST_DOTS]


def controls(
    plate: Plate,
    xy: HostArray,
    dots: HostArray,
    labels: HostArray,
    cuts: dict[int, HostArray],
    names: HostArray | None,
    first_number: int,
) -> Markup:
    """`dots` are the rows that the plate shows, and `cuts` has their labels for other counts.

    In the data the dots come first, places are in half points, and a cut has a letter for each dot.
    """
    rows, figure = dots, plate.figure
    if len(labels) <= MOST_FINDABLE:
        rows = np.append(dots, np.setdiff1d(np.arange(len(labels)), dots))
    x, y = np.nan_to_num(figure.axes[0].transData.transform(xy[rows]), nan=OFF_THE_MAP).T
    data = {
        "k": int(labels.max()) + 1,
        "isWhole": len(rows) == len(labels),
        "numbers": (rows + first_number).tolist(),
        "names": [] if names is None else list(map(readable, names[rows])),
        "labels": labels[rows].tolist(),
        "x": np.rint(2 * x).astype(int).tolist(),
        "y": np.rint(2 * (figure.bbox.height - y)).astype(int).tolist(),
        "cuts": {k: "".join(map(chr, (cut + ord("1")).tolist())) for k, cut in cuts.items()},
        "colors": [NO_CLUSTER, *full_palette()],
    }
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    steps = tag("label", "Try another number of clusters", tag("input", type="range"))
    hint = "Its number" if names is None else "Its name or number"
    search = tag("label", "Find a row", tag("input", type="search", placeholder=hint))
    parts = (tag("div", control, tag("output")) for control in (steps, search))
    stored = tag("script", Markup(text), type="application/json")
    return tag("div", parts, stored, class_="explore", hidden="")
