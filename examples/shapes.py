"""Cluster five shapes with each linkage, and draw how well each finds them.

Run `python examples/shapes.py shapes.png`.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import gpuclust

METHODS = "single", "complete", "average", "weighted", "centroid", "median", "ward"
rng = np.random.default_rng(0)


def blob(n_rows, centre, spread):
    return rng.normal(centre, spread, (n_rows, 2))


def ring(n_rows, radius):
    angles = rng.uniform(0, 2 * np.pi, n_rows)
    return radius * np.column_stack([np.cos(angles), np.sin(angles)]) + blob(n_rows, 0, 0.12)


SHAPES = {
    "touching": [blob(150, centre, 1) for centre in ([0, 0], [4.5, 0], [2.2, 4])],
    "unequal": [blob(400, [0, 0], 1.3), blob(25, [6, 2], 0.4), blob(25, [6, -2], 0.4)],
    "long": [blob(150, [0, height], [3, 0.15]) for height in (0, 2.5, 5)],
    "rings": [ring(300, 3), ring(150, 1)],
    "outliers": [blob(220, [0, 0], 0.7), blob(220, [5, 0], 0.7)],
}
SHAPES["outliers"][0][:3] = [[-3, 9], [2, -9], [9, 9]]

figure = Figure(figsize=(10.5, 7.5), layout="constrained")
for axes, (shape, groups) in zip(figure.subplots(5, 7), SHAPES.items(), strict=True):
    X = np.concatenate(groups)
    truth = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    axes[0].set_ylabel(shape)
    for ax, method in zip(axes, METHODS, strict=True):
        labels = gpuclust.cut(gpuclust.linkage(X, method), len(groups))
        ax.scatter(*X.T, c=np.take(["#0072b2", "#e69f00", "#009e73"], labels), s=5, linewidths=0)
        agreement = gpuclust.validate.adjusted_rand(labels, truth)
        ax.set_title(f"{method} {agreement:z.2f}", fontsize=10)
        ax.set(xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=80)
