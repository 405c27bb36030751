"""Tables with known groups: those that the study's rules were made on, and others."""

from functools import partial

import numpy as np
import pandas as pd

from bench.structureless import AGREEMENT, factors, steps

MOST_ROWS = 7500
NOISE = -1
"""Such rows are clustered, but not scored."""


def frame(X, truth):
    return pd.DataFrame(X).add_prefix("x"), np.asarray(truth)


def labelled_files(data):
    def read(path):
        table = pd.read_csv(path)
        return table.drop(columns="truth"), table.truth.to_numpy()

    paths = sorted((data / "labelled").glob("*.csv.gz"))
    return {path.name.split(".")[0]: partial(read, path) for path in paths}


def other_files(data):
    """Each set of clustering-data-v1 that is there and not in `labelled/`, and a few more."""

    def battery(name):
        X, truth = (np.loadtxt(data / f"{name}.{part}.gz") for part in ("data", "labels0"))
        rows = np.sort(np.random.default_rng(0).permutation(len(X))[:MOST_ROWS])
        return frame(X[rows], np.where(truth == 0, NOISE, truth)[rows])

    def penguins(columns):
        table = pd.read_csv(data / "tables/penguins_raw.csv")
        return table.filter(regex=columns), table.Species.to_numpy()

    def digits():
        cells = pd.read_csv(data / "uci/optdigits.tra").to_numpy()
        return frame(cells[:, :-1], cells[:, -1])

    names = (f"{p.parent.name}/{p.name.split('.')[0]}" for p in sorted(data.glob("*/*.data.gz")))
    used = labelled_files(data)
    return {name: partial(battery, name) for name in names if name.split("/")[1] not in used} | {
        "optdigits": digits,
        "penguin sizes": partial(penguins, r"\((mm|g)\)"),
        "penguins, mixed": partial(penguins, r"\(|Island|Sex"),
    }


def generated(seed):
    from sklearn import datasets as sk

    def rng():
        return np.random.default_rng(seed)

    def blobs(n, width, centres, spread=1.0):
        return sk.make_blobs(n, width, centers=centres, cluster_std=spread, random_state=seed)

    def slanted():
        X, truth = blobs(900, 2, [[-9, -5], [-4, 0], [2, 1]])
        return frame(X @ [[0.6, -0.6], [-0.4, 0.8]], truth)

    def among_noise():
        X, truth = blobs(400, 2, [[0, 0], [8, 0], [0, 8]])
        return frame(np.c_[X, rng().normal(size=(400, 8))], truth)

    def nested():
        random = rng()
        centres = 40 * random.normal(size=(4, 1, 3)) + 7 * random.normal(size=(4, 4, 3))
        return frame(*blobs(800, 3, centres.reshape(-1, 3)))

    def classes():
        random, truth = rng(), np.arange(500) % 4
        usual, other = random.integers(3, size=(4, 10))[truth], random.integers(3, size=(500, 10))
        cells = np.where(random.random(usual.shape) < 0.75, usual, other)
        return frame(np.array(list("abc"))[cells], truth)

    def segments():
        random, truth = rng(), np.arange(600) % 3
        leanings = random.choice([-1, 0, 1], (3, 12))[truth]
        return frame(AGREEMENT[steps(leanings + 0.6 * factors(random, 600, 12))], truth)

    return {
        "breast cancer": lambda: frame(*sk.load_breast_cancer(return_X_y=True)),
        "moons": lambda: frame(*sk.make_moons(500, noise=0.06, random_state=seed)),
        "uneven moons": lambda: frame(*sk.make_moons((600, 120), noise=0.06, random_state=seed)),
        "circles": lambda: frame(*sk.make_circles(700, noise=0.05, factor=0.5, random_state=seed)),
        "blobs": lambda: frame(*blobs(600, 6, 5, 2.0)),
        "wide blobs": lambda: frame(*blobs(500, 50, 12, 6.0)),
        "uneven blobs": lambda: frame(*blobs([500, 100, 30], 4, None, [2, 1, 0.5])),
        "slanted blobs": slanted,
        "blobs among noise": among_noise,
        "nested blobs": nested,
        "latent classes": classes,
        "survey segments": segments,
    }
