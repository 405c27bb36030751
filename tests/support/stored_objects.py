"""Results, fitted metrics and estimators that users store, and what each is then asked.

    python -m support.stored_objects FOLDER

writes them, with their answers, as the installed gpuclust stores them. data/version_0.* came from
commit 5bee563 that way. All were written with NumPy 2.2.5, pandas 2.2.2, SciPy 1.13.1,
scikit-learn 1.6.1 and Polars 1.20, so that newer versions of those can read them.
"""

import contextlib
import copy
import dataclasses
import itertools
import json
import lzma
import pickle
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

import gpuclust as g
from gpuclust import estimators, features, hierarchy, partition, prepare, validate
from gpuclust_kernels.formulas.linkages import LINKAGES, Linkage
from gpuclust_kernels.formulas.metric import Metric
from support.public_calls import blobs, labels_for, numbers_in, with_gaps

X, NEW = blobs(45, 3), blobs(45, 3)[::5] + 0.25
GAPPY = np.column_stack([NEW[:, 0], with_gaps(NEW)[:, 1:]])
NAMES = ["a", "b", "c"]
TRANSFORMERS = [
    "Standardiser",
    "Unitariser",
    "QuotientScaler",
    "NearestImputer",
    "RegressionImputer",
]
TRANSFORMERS += ["VariationSelector", "HellwigCapacitySelector", "HellwigParametricSelector"]


def mixed(rows):
    kinds = np.array(["x", "y", "z"], object)[np.arange(len(rows)) % 3]
    return pd.DataFrame(with_gaps(rows), columns=NAMES).assign(kind=kinds)


def dated(rows):
    days = pd.to_timedelta(np.round(rows[:, 0] * 30), "D")
    sizes = pd.Categorical.from_codes(np.arange(len(rows)) % 3, ["S", "M", "L"], ordered=True)
    return mixed(rows).assign(day=pd.Timestamp("2020-01-01") + days, wait=days, size=sizes)


def in_polars(rows):
    return pl.DataFrame(rows, NAMES, orient="row")


def calling(method, rows=NEW):
    return lambda stored: getattr(stored, method)(rows)


def result(make):
    return make, lambda stored: stored


def metric(name, form=np.asarray, **params):
    make = partial(g.distance.fit_metric, form(X), name, **params)
    return make, lambda stored: g.pdist(form(NEW), stored)


def leaders(rows=X, new=NEW, **options):
    fit = partial(g.kleaders, rows, 3, **options)
    return fit, lambda stored: (stored, stored.predict(new))


def estimator(name, method, *arguments, form=np.asarray, **options):
    model = getattr(estimators, name)(*arguments, **options)
    return partial(model.fit, form(X), X.sum(axis=1)), calling(method, form(NEW))


def analysis(form, **options):
    def ask(stored):
        tree = stored.tree, stored.tree_rows, stored.tree_labels
        return stored.labels, tree, stored.predict(form(NEW)), bool(stored._repr_html_())

    return partial(g.analyze, form(X), 3, **options), ask


def variant(name, **params):
    """Under 0 and 1, every metric can measure every pair of these rows."""
    rows = np.array([[1, 0, 1, 1, 0], [1, 0, 0, 1, 1], [1, 0, 1, 0, 0], [1, 0, 1, 1, 1.0]])
    rows[3, 4] = np.nan if params.get("missing") == "pairwise" else 1
    params |= {"minkowski": {"p": 3}, "seuclidean": {"V": [1, 2, 3, 4, 5]}}.get(name, {})
    return partial(g.distance.fit_metric, rows, name, **params), partial(g.pdist, rows)


def scaling_on_dask():
    import dask.dataframe as dd

    fit = prepare.standardise(dd.from_pandas(mixed(X), npartitions=2))
    return dataclasses.replace(fit, values=None)


def table(suffix, write):
    def make():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write(mixed(X[:6]), f"in.{suffix}")
            return g.tables.read(f"in.{suffix}")

    def ask(stored):
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder, f"out.{each}") for each in (suffix, "tsv")]
            for output in outputs:
                stored.write(output, np.arange(6))
            frames = [stored.frame, *(g.tables.read(output).frame for output in outputs)]
        return stored.locate(2), [each.select_dtypes("number").to_numpy() for each in frames]

    return make, ask


def folder_analysis():
    from gpuclust.analysis.options import Options
    from gpuclust.analysis.parquet.study import analyze_folder

    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X, columns=NAMES).to_parquet(Path(folder, "a.parquet"))
        return analyze_folder(Path(folder), Options(n_clusters=3), None, None)


def lazy_leaders():
    import dask.array as da

    return g.kleaders(da.from_array(X, chunks=(20, 3)), 3)


def own_step(xp, total, x, y, p):
    return total + xp.log(1 + xp.abs(x - y))


def own_update(xp, m):
    return xp.sqrt(m.to_a * m.to_b)


WEIGHTED, PAIRWISE = {"w": [1, 2, 3, 4, 5]}, {"missing": "pairwise"}
VARIANTS = [
    *itertools.product(["jaccard", "yule"], [{}, WEIGHTED, PAIRWISE, WEIGHTED | PAIRWISE]),
    *itertools.product(
        ["euclidean", "seuclidean", "minkowski"], [PAIRWISE, PAIRWISE | {"correction": "root"}]
    ),
    *itertools.product(["gower", "block_average", "clark"], [PAIRWISE, {"missing": "raise"}]),
]

OBJECTS = {
    **{f"{name} {params}": variant(name, **params) for name, params in VARIANTS},
    "seuclidean": metric("seuclidean"),
    "mahalanobis": metric("mahalanobis"),
    "weighted cosine": metric("cosine", w=[1, 2, 3]),
    "minkowski": metric("minkowski", p=3),
    "jaccard": metric("jaccard", lambda rows: rows > 9),
    "gower": metric("gower", mixed),
    "euclidean with gaps": metric("euclidean", with_gaps, missing="pairwise"),
    "correlation with gaps": metric("correlation", with_gaps, missing="pairwise"),
    "means": leaders(),
    "directions": leaders(metric="cosine"),
    "medians": leaders(metric="cityblock"),
    "medoids": leaders(metric="seuclidean"),
    "cosine medoids": leaders(metric="cosine", medoids=True),
    "gower medoids": leaders(mixed(X), mixed(NEW), metric="gower"),
    "correlation medoids": leaders(
        with_gaps(X), with_gaps(NEW), metric="correlation", missing="pairwise"
    ),
    "given medoids": leaders(g.pdist(X), g.cdist(NEW, X), metric="precomputed"),
    "fuzzy": (partial(partition.fuzzy_cmeans, X, 3), calling("predict_memberships")),
    "overlapping": (partial(partition.overlapping_kmeans, X, 3), calling("predict_memberships")),
    "relocate": result(partial(partition.relocate, X, 3)),
    "exhaustive": result(partial(partition.exhaustive, X[:7], 2)),
    "two_stage": (partial(hierarchy.two_stage, X, 6), calling("cut", 3)),
    "spanning_tree": result(partial(hierarchy.spanning_tree, X)),
    "pyramid": result(partial(hierarchy.pyramid, X[:9])),
    "choose_k": result(partial(validate.choose_k, X, [2, 3], n_draws=5)),
    "profile": (partial(validate.profile, mixed(X), labels_for(X)), lambda p: (p.sizes, str(p))),
    "cross_table": (partial(validate.cross_table, labels_for(X), X[:, 0] > 9), str),
    "standardise": (partial(prepare.standardise, X), calling("transform")),
    "convert": (partial(g.mixed.convert, mixed(X)), calling("transform", mixed(NEW))),
    "fit_nearest": (partial(prepare.fit_nearest, X), calling("transform", with_gaps(NEW))),
    "fit_regression": (partial(prepare.fit_regression, X), calling("transform", with_gaps(NEW))),
    "representatives": result(partial(features.representatives, X, n_groups=2)),
    "KLeaders": estimator("KLeaders", "transform", 3, random_state=0),
    "KLeaders on gower": estimator("KLeaders", "predict", 3, metric="gower", form=mixed),
    "AgglomerativeClustering": estimator("AgglomerativeClustering", "fit_predict", 3),
    **{name: estimator(name, "transform") for name in TRANSFORMERS},
    "RepresentativeSelector": estimator("RepresentativeSelector", "transform", 2),
    "analysis": analysis(partial(pd.DataFrame, columns=NAMES)),
    "mixed analysis": analysis(mixed),
    "analysis by leaders": analysis(np.asarray, method="kleaders"),
    "analysis by cosine": analysis(np.asarray, method="average", metric="cosine"),
    "analysis by medians": analysis(np.asarray, method="kleaders", metric="cityblock"),
    "analysis with dates": analysis(dated),
    "analysis of Polars": analysis(in_polars),
    "analysis of distances": analysis(lambda rows: g.cdist(rows, X), metric="precomputed"),
    "profile with dates": (partial(validate.profile, dated(X), labels_for(X)), str),
    "means of Polars": leaders(in_polars(X), in_polars(NEW)),
    "sparse means": leaders(csr_array(X), csr_array(NEW)),
    "float32 medoids": leaders(X.astype(np.float32), metric="chebyshev"),
    "binary medoids": leaders(X > 9, NEW > 9, metric="jaccard"),
    "KLeaders on Polars": estimator("KLeaders", "predict", 3, random_state=0, form=in_polars),
    "sparse KLeaders": estimator("KLeaders", "transform", 3, metric="cos", form=csr_array),
    "unfitted KLeaders": (partial(estimators.KLeaders, 3, random_state=0), calling("fit_predict")),
    "TrendImputer": (partial(estimators.TrendImputer(0).fit, X), calling("transform", GAPPY)),
    "fit_trend": (
        partial(prepare.fit_trend, X, np.arange(45)),
        lambda stored: stored.transform(with_gaps(NEW), np.arange(9)),
    ),
    "standardise on Dask": (scaling_on_dask, lambda s: s.transform(mixed(NEW))[NAMES]),
    "feature_distances": result(partial(features.feature_distances, X)),
    "project": result(partial(g.plot.project, X)),
    "compare_backends": (partial(g.compare_backends, X[:9], backends=["numpy"] * 2), str),
}

NEWER = {
    "folder": (folder_analysis, calling("predict")),
    "lazy labels": (lazy_leaders, calling("predict")),
    "given linkage": estimator("AgglomerativeClustering", "fit_predict", linkage=LINKAGES["ward"]),
    "hdbscan": (lambda: g.hdbscan(X), lambda stored: (stored, stored.predict(NEW, True))),
    "hdbscan of distances": (lambda: g.hdbscan(g.pdist(X)), calling("predict", g.cdist(NEW, X))),
    "dbscan": result(lambda: g.dbscan(X, 2)),
    "threshold_leaders": result(lambda: partition.threshold_leaders(X, 2)),
    "HDBSCAN": (
        lambda: estimators.HDBSCAN(metric="gower").fit(mixed(X)),
        calling("predict", mixed(NEW)),
    ),
    "DBSCAN": (lambda: estimators.DBSCAN(2).fit(X), lambda stored: stored.components_),
    "tree that predicts": estimator("AgglomerativeClustering", "predict", 3),
    "KMeans of a stream": (
        lambda: estimators.KMeans(3, random_state=0).partial_fit(X[:20]).partial_fit(X[20:]),
        lambda stored: copy.deepcopy(stored).partial_fit(NEW).cluster_centers_,
    ),
    "analysis with known groups": analysis(mixed, describe=["kind"], method="genie"),
    "transposed analysis": (lambda: g.analyze(X.T, 3, transpose=True), lambda found: found.labels),
    "tiny cells": metric("euclidean", lambda rows: rows * 1e-200),
}
"""What version 0 could not make, or pickles with another library's internals."""

OWN_METRIC, OWN_LINKAGE = Metric("own", own_step), Linkage("own", own_update)

ONLY_PICKLED = {
    "own metric": (lambda: OWN_METRIC, partial(g.pdist, NEW)),
    "own linkage": (lambda: OWN_LINKAGE, partial(g.linkage, NEW)),
    "own medoids": leaders(metric=OWN_METRIC),
    "bare metric": (lambda: g.distance.fit_metric(X, "cosine").metric, partial(g.pdist, NEW)),
    "bare traits": (
        lambda: validate.profile(dated(X), labels_for(X)).traits,
        lambda traits: [trait.show(trait.overall) for trait in traits],
    ),
    "pipeline": (
        partial(make_pipeline(estimators.Standardiser(), estimators.KLeaders(3)).fit, X),
        calling("transform"),
    ),
}

TABLES = {
    "csv": table("csv", partial(pd.DataFrame.to_csv, index=False)),
    "xlsx": table("xlsx", partial(pd.DataFrame.to_excel, index=False)),
    "parquet": table("parquet", pd.DataFrame.to_parquet),
}

EVERYTHING = OBJECTS | NEWER | ONLY_PICKLED | TABLES


def answer(name, stored):
    return numbers_in(EVERYTHING[name][1](stored)).tolist()


def write_version_0(folder):
    made = {name: make() for name, (make, _) in (OBJECTS | ONLY_PICKLED | TABLES).items()}
    stored = {name: (pickle.dumps(each), each) for name, each in made.items()}
    joblib.dump(made, folder / "version_0.joblib.xz", compress=("xz", 9))
    stored = {name: (pickled, answer(name, each)) for name, (pickled, each) in stored.items()}
    (folder / "version_0.pickle.xz").write_bytes(lzma.compress(pickle.dumps(stored)))


def write_saved_files(folder):
    from gpuclust._stored.kinds import VERSION

    with (
        tarfile.open(folder / f"version_{VERSION}.tar.xz", "x:xz") as bundle,
        tempfile.TemporaryDirectory() as scratch,
    ):
        answers = {}
        for number, (name, (make, _)) in enumerate((OBJECTS | NEWER).items()):
            g.save(model := make(), Path(scratch, f"{number}.gpuclust"))
            answers[name] = f"{number}.gpuclust", answer(name, model)
        Path(scratch, "answers.json").write_text(json.dumps(answers))
        bundle.add(scratch, ".")


if __name__ == "__main__":
    from support import stored_objects as by_name  # Pickles must not name __main__.

    write = by_name.write_saved_files if hasattr(g, "save") else by_name.write_version_0
    write(Path(sys.argv[1]))
