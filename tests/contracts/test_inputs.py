"""Odd, bad and too-large input gets the obvious answer or an error that says what to do."""

import array_api_strict
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import distance as scipy

from gpuclust import cdist, linkage, pdist, squareform
from gpuclust._measuring.matrices import rows_of_condensed
from gpuclust_kernels.sources import condensed_starts, count_pairs

X = np.array([[0.0, 1], [3, 5], [6, 9], [1, 1]])
SQUARE = scipy.squareform(scipy.pdist(np.c_[[0, 1, 3, 7]]))

every_function = pytest.mark.parametrize(
    "function", [pdist, linkage, lambda y, **options: cdist(X, y, **options)]
)


def changed(array, cell, value):
    array = np.array(array, float)
    array[cell] = value
    return array


@pytest.mark.parametrize(
    "data",
    [
        X.tolist(),
        X.astype(np.uint8),
        X.astype(">f8"),
        X.astype(object),
        np.asfortranarray(X),
        np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
        np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        np.ma.masked_array(X),
        pd.DataFrame({"a": X[:, 0], "b": pd.array(X[:, 1], "Int64")}),
    ],
)
def test_any_table_of_numbers_is_read_as_float64(backend, data):
    assert_allclose(pdist(data, backend=backend), scipy.pdist(X), rtol=1e-14, strict=True)
    assert_allclose(cdist(data, data, backend=backend), scipy.cdist(X, X), rtol=1e-14, strict=True)
    assert_array_equal(linkage(data, "ward", backend=backend), linkage(X, "ward", backend=backend))


def test_booleans_count_as_zero_and_one(backend):
    assert pdist([[True, False], [True, True]], "hamming", backend=backend).tolist() == [0.5]


def test_float32_beside_float64_becomes_float64(backend):
    assert cdist(X.astype(np.float32), X, backend=backend).dtype == np.float64


@pytest.mark.parametrize("choice", ["numpy", "numba"])
def test_results_come_back_in_the_callers_library_and_device(choice):
    given = array_api_strict.asarray(X, device=array_api_strict.Device("device1"))
    condensed = pdist(given, backend=choice)
    for result in (condensed, cdist(given, X, backend=choice), squareform(condensed)):
        assert result.device == given.device
    assert_array_equal(linkage(condensed, backend=choice), linkage(X, backend=choice), strict=True)


def test_no_rows_or_one_row_have_no_pairs(backend):
    for n_rows in (0, 1):
        assert pdist(X[:n_rows], backend=backend).shape == (0,)
        assert cdist(X[:n_rows], X, backend=backend).shape == (n_rows, 4)
        assert cdist(X, X[:n_rows], "cosine", backend=backend).shape == (4, n_rows)
    assert linkage(X[:1], backend=backend).shape == (0, 4)
    for empty in (X[:0], []):
        with pytest.raises(ValueError, match="nothing to cluster"):
            linkage(empty, backend=backend)


@every_function
@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (changed(X, (2, 1), np.nan), ValueError, "nan at row 2, column 1"),
        (changed(X, (3, 0), -np.inf), ValueError, "-inf at row 3, column 0"),
        (np.ma.masked_equal(X, 9), ValueError, "row 2, column 1"),
        ([[1, None], [2, 3]], ValueError, "row 0, column 1"),
        (np.ones((2, 2, 2)), ValueError, "2-D"),
        (5.0, ValueError, "2-D"),
        ([1, 2, 3, 4], ValueError, r"reshape.*\(-1, 1\)"),
        (np.ones((3, 0)), ValueError, "at least one column"),
        ([[1, 2], [3]], ValueError, "same number of values"),
        (X + 1j, TypeError, "real numbers"),
        (pd.DataFrame({"a": [1, 2], "b": ["1", "x"]}), TypeError, r"\[0, 1\] is '1'"),
        (sparse.csr_array(X + 1j), TypeError, "real numbers"),
    ],
)
def test_bad_observations_are_named(function, data, error, message):
    with pytest.raises(error, match=message):
        function(data)


@every_function
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metric": "euclidian"}, ValueError, "Choose from.*euclidean"),
        ({"metric": 2}, TypeError, "metric"),
        ({"p": 3}, TypeError, "'p'"),
        ({"metric": "minkowski", "p": 0}, ValueError, "greater than 0"),
        ({"metric": "minkowski", "p": np.nan}, ValueError, "greater than 0"),
        ({"metric": "minkowski", "p": "3"}, TypeError, "number"),
        ({"w": [1, 2, 3]}, ValueError, "shape"),
        ({"w": [1, -1]}, ValueError, "at least 0"),
        ({"w": [0, 0]}, ValueError, "not all 0"),
        ({"w": [1, np.nan]}, ValueError, r"w\[1\]"),
        ({"metric": "seuclidean", "V": [1, 0]}, ValueError, "column 1"),
        ({"metric": "mahalanobis", "VI": -np.eye(2)}, ValueError, "semi-definite"),
        ({"backend": "cuda"}, ValueError, "numba or cupy"),
    ],
)
def test_bad_options_are_named(function, options, error, message):
    with pytest.raises(error, match=message):
        function(X, **options)


@every_function
@pytest.mark.parametrize(
    ("metric", "row"),
    [("cosine", 0), ("correlation", 2), ("jensenshannon", 0), ("jensenshannon", [1, -1])],
)
def test_a_row_without_a_distance_is_named(function, metric, row):
    data = changed(X[:3], 2, row)
    with pytest.raises(ValueError, match=r"Row (2 of (X|XB|y)|3 of XA)"):
        function(data, metric=metric)


@pytest.mark.parametrize(
    ("metric", "data", "message"),
    [
        ("seuclidean", changed(X, np.s_[:, 1], 7), "column 1"),
        ("mahalanobis", X[:2], "more rows than features"),
        ("mahalanobis", X[:3], "combinations"),
    ],
)
def test_scales_that_cannot_be_estimated_are_refused(metric, data, message):
    with pytest.raises(ValueError, match=message):
        pdist(data, metric)


@pytest.mark.parametrize(("dtype", "large"), [(np.float64, 1e200), (np.float32, 1e30)])
def test_overflow_names_the_rows(backend, dtype, large):
    data = changed(X, (2, 0), large).astype(dtype)
    with pytest.raises(ValueError, match=r"rows 0 and 2.*overflows"):
        pdist(data, backend=backend)
    with pytest.raises(ValueError, match="row 0 of XA and row 2 of XB"):
        cdist(data, data, backend=backend)
    for method in ("single", "average", "centroid", "ward"):
        with pytest.raises(ValueError, match="overflows"):
            linkage(data, method, backend=backend)


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        (SQUARE, {}, ValueError, "precomputed"),
        (X, {"metric": "precomputed"}, ValueError, "square"),
        (changed(SQUARE, (1, 3), 5), {"metric": "precomputed"}, ValueError, r"\(1, 3\)"),
        (changed(SQUARE, (2, 2), 1), {"metric": "precomputed"}, ValueError, r"\(2, 2\)"),
        (changed(SQUARE, (1, 2), np.nan), {"metric": "precomputed"}, ValueError, "rows 1 and 2"),
        ([1, 2, -3], {}, ValueError, "rows 1 and 2"),
        ([1, -np.inf, 3], {}, ValueError, "rows 0 and 2"),
        ([1, 2, 3], {"w": [1]}, TypeError, "'w'"),
        (X, {"method": "wards"}, ValueError, "Choose from"),
        (X, {"method": "ward", "metric": "cityblock"}, ValueError, "Euclidean"),
        (X, {"method": "centroid", "metric": "sqeuclidean"}, ValueError, "Euclidean"),
        ([1, 2, 3], {"method": "median", "metric": "cosine"}, ValueError, "Euclidean"),
        (X, {"sample_weight": [1, 2]}, ValueError, "shape"),
        (X, {"sample_weight": [1, 1, 0, 1]}, ValueError, "row 2"),
        (X, {"sample_weight": [1, np.nan, 1, 1]}, ValueError, r"sample_weight\[1\]"),
        (X, {"memory_limit": "plenty"}, ValueError, "4GB"),
        (X, {"memory_limit": 0}, ValueError, "memory_limit"),
        (X, {"progress": "yes"}, TypeError, "progress"),
    ],
)
def test_bad_input_to_linkage_is_named(y, options, error, message):
    with pytest.raises(error, match=message):
        linkage(y, **options)


@pytest.mark.parametrize("rounding", [2e-16, -2e-16])
def test_rounding_on_the_diagonal_is_allowed(backend, rounding):
    D = scipy.pdist(np.random.default_rng(0).normal(size=(257, 2)))  # One row past a tile.
    square = scipy.squareform(D) + rounding * np.eye(257)
    actual = linkage(square, "average", "precomputed", backend=backend)
    assert_array_equal(actual, linkage(D, "average", backend=backend))
    with pytest.raises(ValueError, match=r"zeros on its diagonal, but cell \(2, 2\)"):
        linkage(changed(square, (2, 2), 1e13 * rounding), "average", "precomputed")


def test_linkage_names_an_unusable_row_by_its_own_argument():
    with pytest.raises(ValueError, match="Row 2 of y is all zeros"):
        linkage(changed(X, 2, 0), "average", "cosine")


def test_naming_a_metric_declares_a_square_table_to_be_observations():
    assert_allclose(linkage(SQUARE, metric="euclidean"), linkage(scipy.pdist(SQUARE)))


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros(5), ValueError, "shape"),
        (np.zeros(6, int), ValueError, "float"),
        (np.broadcast_to(0.0, 6), ValueError, "read-only"),
        ([0.0] * 6, TypeError, "array"),
    ],
)
def test_a_bad_out_is_refused(out, error, message):
    with pytest.raises(error, match=message):
        pdist(X, out=out)


def test_cdist_needs_the_same_columns():
    with pytest.raises(ValueError, match="2 and 1"):
        cdist(X, X[:, :1])


def test_a_result_that_cannot_fit_is_refused_with_its_size(backend):
    many = np.zeros((2_000_000, 1))
    with pytest.raises(MemoryError, match=r"16 TB.*blocks of rows"):
        pdist(many, backend=backend)
    with pytest.raises(MemoryError, match="32 TB"):
        cdist(many, many, backend=backend)
    with pytest.raises(MemoryError, match="32 TB"):
        squareform(np.broadcast_to(1.0, count_pairs(len(many))))


def test_a_matrix_beyond_the_memory_limit_is_refused_with_a_route():
    with pytest.raises(MemoryError, match=r"8 MB.*1 MB.*numba"):
        linkage(np.c_[np.arange(1000)], "flexible", backend="numpy", memory_limit="1MB")


@pytest.mark.parametrize(("n_rows", "last"), [(46_342, 1_073_767_310), (65_537, 2_147_516_415)])
def test_condensed_indices_do_not_overflow(n_rows, last):
    assert condensed_starts(n_rows)[n_rows - 2] + n_rows - 1 == last
    assert rows_of_condensed(last + 1) == n_rows
