import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from support.analyses import (
    analyze,
    blobs,
    nearest_gower_means,
    survey,
)
from support.analyses import brief_checks as brief_checks

OPTIONS = [
    {},
    {"refine": False},
    {"method": "average"},
    {"method": "kleaders"},
    {"gaps": "nearest", "weights": {"a": 3}},
    {"gaps": "drop", "tree_size": 30},
    {"metric": "euclidean"},
    {"metric": "euclidean", "gaps": "pairwise", "centre_rows": True},
    {"metric": "euclidean", "method": "single", "scale": "unitarise", "tree_size": 30},
    {"metric": "euclidean", "method": "kleaders", "select": 3, "weights": "variability"},
    {"metric": "cosine", "method": "kleaders"},
    {"metric": "minkowski", "metric_params": {"p": 3}, "select": "variation"},
    {"metric": "block_average", "types": {"a": "ordinal", "e": "asymmetric"}},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_row_order_changes_nothing_and_predict_gives_the_labels(options):
    table = survey()
    table.iloc[5, :5] = None
    shuffled = table.sample(frac=1, random_state=1)
    found, again = analyze(table, 4, **options), analyze(shuffled, 4, **options)
    assert (found.labels[5], found.n_clusters) == (-1, 4)
    assert_array_equal(again.labels, found.labels[shuffled.index])
    assert_array_equal(again.stability, found.stability)
    copy = pickle.loads(pickle.dumps(found))
    assert str(copy) == str(found)
    assert_array_equal(copy.predict(table.iloc[:, ::-1]), found.labels)
    assert_array_equal(copy.predict(table.iloc[[7]]), found.labels[[7]])
    assert len(copy.predict(table[:0])) == 0
    new = survey(seed=1, gaps=0.02)
    complete = new.notna().all(axis=1)
    assert set(copy.predict(new)[complete]) <= {0, 1, 2, 3}
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("options", [{"refine": False}, {"metric": "russellrao"}], ids=str)
def test_equal_rows_stay_together(options):
    rows = [[0, 0, 0], [0, 0, 1], [0, 0, None], [0, 0, None], [1, 1, 1], [1, 1, 0], [0, 0, 0]]
    found = analyze(rows, 4, gaps="pairwise", **options)
    assert (found.labels[2], found.labels[0]) == (found.labels[3], found.labels[6])
    assert found.sizes.all()
    assert_array_equal(found.predict(rows), found.labels)


def test_new_numbers_are_scaled_as_the_fit_was():
    table, new = blobs(spread=12)[0], blobs(spread=12, seed=1)[0]
    X, Y = (((rows - table.mean()) / table.std(ddof=0)).to_numpy() for rows in (table, new))
    refined, plain = analyze(table, 3), analyze(table, 3, refine=False)
    means = np.array([X[refined.labels == cluster].mean(axis=0) for cluster in range(3)])
    assert_array_equal(refined.predict(new.to_numpy()), cdist(Y, means).argmin(axis=1))
    assert_array_equal(plain.predict(new), plain.labels[cdist(Y, X).argmin(axis=1)])
    on_three = cdist(Y[:, 1:], means[:, 1:]).argmin(axis=1)
    assert_array_equal(refined.predict(new.assign(a=np.nan)), on_three)
    with pytest.raises(ValueError, match="lacks the columns a"):
        refined.predict(new.drop(columns="a"))


def test_new_mixed_rows_may_have_new_categories_and_numbers():
    table, new = survey(gaps=0), survey(gaps=0, seed=1)
    new = new.assign(a=np.linspace(0, 5, len(new)), colour=new.colour.replace("red", "pink"))
    found = analyze(table, 4, weights={})
    assert_array_equal(found.predict(new), nearest_gower_means(new, table, found.labels))
