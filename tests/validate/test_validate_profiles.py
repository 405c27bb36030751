from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust.validate import profile

FIVE_UNITS = np.array([[1, 1], [2, 3], [3, 2], [5, 3], [5, 5]])
CUSTOMERS = {
    "spend": [10.0, 30.0, 20.0, None, 100.0, 200.0],
    "region": ["north", "north", "north", "south", "south", None],
    "member": [True, False, False, True, False, False],
    "since": [date(2020, 1, day) for day in (1, 3, 2, 21, 22, 23)],
}


@pytest.mark.parametrize("offset", [0, 1.7e15])
def test_the_five_units(offset):
    found = profile(FIVE_UNITS + offset, [0, 0, 0, 1, 1])
    assert_array_equal(found.sizes, [3, 2])
    assert_allclose([t.overall for t in found.traits], offset + np.array([3.2, 2.8]), rtol=1e-15)
    assert_allclose([t.means - offset for t in found.traits], [[2, 5], [2, 4]])
    deviations = [t.deviations for t in found.traits]
    assert_allclose(deviations, [[-0.75, 1.125], [-0.6030, 0.9045]], atol=1e-4)
    assert_array_equal(found.typical_rows, [2, 3])


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_with_categories_dates_and_gaps(library):
    found = profile(library.DataFrame(CUSTOMERS), list("aaabbb"))
    assert str(found).splitlines() == [
        "cluster                all           a           b",
        "spend                   72          20         150",
        "region = north         60%        100%          0%",
        "region = south         40%          0%        100%",
        "member = False         67%         67%         67%",
        "member = True          33%         33%         33%",
        "since           2020-01-12  2020-01-02  2020-01-22",
        "rows                     6           3           3",
        "",
        "a: early since (2020-01-02), region is always north, low spend (20). Typical row: 2.",
        "b: region is always south, high spend (150), late since (2020-01-22). Typical row: 4.",
    ]
    assert_array_equal(found.traits[0].gaps, [0, 1])


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (np.array([0, 90], "timedelta64[m]"), "0:45:00"),
        (np.array(["2020-01-01", "2020-01-02"], "datetime64[D]"), "2020-01-01T12:00:00"),
        (np.array([0, 1e13]), "5e+12"),
    ],
)
def test_means_are_shown_in_their_columns_form(cells, shown):
    (trait,) = profile(cells[:, None], [0, 1]).traits
    assert trait.show(trait.overall) == shown


def test_constant_and_empty_columns():
    X = np.array([[0.1, np.nan, 1], [0.1, np.nan, 3], [0.1, np.nan, np.nan]])
    found = profile(X, [0, 0, 1], names=["flat", "empty", "part"])
    assert_array_equal([t.deviations for t in found.traits], [[0, 0], [np.nan] * 2, [0, np.nan]])
    assert found.table().splitlines()[3].split() == ["part", "2.00", "2.00", "-"]
    assert found.descriptions == ["close to the average"] * 2


def test_levels_follow_their_order_and_rare_ones_are_pooled():
    sizes = pd.Categorical(["L", "L", "S"] * 10, ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": sizes, "code": range(30)})
    traits = profile(frame, np.arange(30) % 3, types={"code": "nominal"}).traits
    assert [t.level for t in traits] == ["S", "M", "L", *range(20), "(other)"]
    assert_array_equal(traits[0].means, [0, 0, 1])
    assert_allclose(sum(t.means for t in traits[3:]), 1)


def test_many_clusters_wrap_and_control_codes_stay_text():
    text = str(profile(np.arange(12)[:, None], np.arange(12), names=["a\x1b[2J"]))
    assert text.count("cluster") == 2
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([[1], [np.inf]], {}, "inf at row 1"),
        ([[1], [2], [3]], {}, "each of the 3 rows"),
        ([[1], [2]], {"names": ["a", "b"]}, "each of the 1 columns"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        profile(table, [0, 1], **options)


def test_a_column_that_most_of_a_cluster_lacks_does_not_describe_it():
    table = pd.DataFrame({"note": ["lost", None, None, "fine", "fine", None]})
    found = profile(table, [0, 0, 0, 1, 1, 1])
    assert found.descriptions == ["close to the average", "note is always fine"]


def test_a_column_without_a_name_does_not_read_as_a_value():
    found = profile([[0], [100]], [0, 1])
    assert found.descriptions == ["low column 0 (0)", "high column 0 (100)"]


def test_descriptions_read_as_a_person_would_write_them():
    table = pd.DataFrame({"milk": np.arange(20) < 10, "wild": ["no"] * 9 + ["yes"] * 11})
    assert profile(table, np.arange(20) // 10).descriptions == [
        "always milk, rarely wild (10%)",
        "never milk, always wild",
    ]
