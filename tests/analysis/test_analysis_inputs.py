"""Tables as they really come give the clusters of their clean forms."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuclust
from gpuclust.analysis.findings import Log
from gpuclust.analysis.input.columns import choose_columns
from gpuclust.analysis.input.sheets import read_sheet
from gpuclust.analysis.model import checking
from gpuclust.analysis.options import Options
from gpuclust.cli import main

N = 90
rng = np.random.default_rng(0)
X = (rng.normal(size=(N, 2)) + 6 * np.eye(3, 2)[np.arange(N) % 3]).round(3)
BLOBS = pd.DataFrame(X, columns=["a", "b"])
VECTORS = np.column_stack([X, 0.01 * rng.normal(size=N)]).astype(np.float32).astype(float)
NOISE = rng.normal(size=N).tolist()


@pytest.fixture(autouse=True)
def brief_checks(monkeypatch):
    monkeypatch.setattr(checking, "N_REFERENCES", 4)
    monkeypatch.setattr(checking, "N_RESAMPLES", 2)


def analyze(table, k=3, **options):
    return gpuclust.analyze(table, k, max_clusters=2, **options)


def used(table, **options):
    return choose_columns(read_sheet(table), Options(**options).checked(), Log()).used


@pytest.mark.parametrize("index", [range(0, 3 * N, 3), np.arange(N) % 40, np.linspace(0, 9, N)])
def test_a_saved_index_is_no_feature(tmp_path, index):
    frame = BLOBS.set_axis(list(index))
    frame.to_csv(csv := tmp_path / "t.csv")
    frame.to_excel(tmp_path / "t.xlsx")
    frame.rename_axis("dose").set_index(frame.a.rename("c"), append=True).to_parquet(
        tmp_path / "t.pq"
    )
    pd.read_csv(csv).to_csv(tmp_path / "twice.csv")
    for table in *map(gpuclust.tables.read, tmp_path.iterdir()), pd.read_csv(csv), pl.read_csv(csv):
        assert [each.name for each in used(table)] == ["a", "b"]


def test_row_numbers_are_known_under_other_names():
    for name, numbers in ("X", np.arange(N) * 3), ("case", np.delete(np.arange(N + 1), 7)):
        assert len(used(pd.concat([pd.Series(numbers, name=name), BLOBS], axis=1))) == 2
    assert (
        len(used(pd.concat([pd.Series(rng.choice(9000, N, False), name="X"), BLOBS], axis=1))) == 3
    )


@pytest.mark.parametrize("names", [["level_0", "level_1"], ["level_1", "level_2"], ["X", "Y"]])
def test_first_columns_that_are_only_named_like_an_index_stay(names):
    cells = np.column_stack([np.arange(N) * 3, NOISE]) if "X" in names else X
    assert len(used(pd.DataFrame(cells, columns=names).join(BLOBS))) == 4


def with_vectors(form, path):
    frame = pd.DataFrame({"id": range(N), "stars": NOISE, "v": VECTORS.tolist()})
    arrow = pa.table(frame)
    match form:
        case "arrays" | "tuples":
            return frame.assign(v=list(map(np.array if form == "arrays" else tuple, VECTORS)))
        case "polars":
            return pl.from_arrow(arrow)
        case "polars array":
            return pl.from_arrow(arrow).with_columns(pl.col("v").list.to_array(3))
        case "arrow":
            return arrow.to_pandas(types_mapper=pd.ArrowDtype)
        case "csv":
            frame.to_csv(path, index=False)
        case "fixed":
            pq.write_table(
                arrow.set_column(2, "v", arrow["v"].cast(pa.list_(pa.float32(), 3))), path
            )
        case "spark":
            cells = [{"type": 0, "size": 3, "indices": [0, 1, 2], "values": v} for v in frame.v]
            pq.write_table(arrow.set_column(2, "v", pa.array(cells)), path)
        case "parquet":
            frame.to_parquet(path)
    return path if path.exists() else frame


@pytest.mark.parametrize(
    "form",
    [
        "lists",
        "arrays",
        "tuples",
        "polars",
        "polars array",
        "arrow",
        "csv",
        "fixed",
        "spark",
        "parquet",
    ],
)
def test_vectors_are_the_features_in_one_unit(tmp_path, form):
    table = with_vectors(form, tmp_path / "table")
    found = analyze(table)
    assert_array_equal(found.values, VECTORS)
    assert (found.described, found.left_out) == (["stars"], {"id": "identifier"})
    assert_array_equal(found.predict(table), found.labels)


def test_vectors_go_by_their_columns_name_and_may_be_absent():
    frame = pd.DataFrame({"v": [None, [], *VECTORS[2:]], "stars": NOISE})
    assert analyze(frame["v"]).labels[:3].tolist()[:2] == [-1, -1]
    assert analyze(frame, ignore="V").left_out == {"v": "ignored"}
    assert [each.name for each in used(frame, columns=["v", 1])] == [
        "v[0]",
        "v[1]",
        "v[2]",
        "stars",
    ]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1.5, 2], [3.5], [1, 2]], "2 numbers in row 0, but 1 in row 1"),
        (["[1. 2. ... 9.]"] * 3, "cut"),
    ],
)
def test_broken_vectors_are_refused(cells, message):
    with pytest.raises(TypeError, match=message):
        analyze(pd.DataFrame({"x": [1, 5, 2], "v": cells}), 2)


@pytest.mark.parametrize(
    "cells", [["[0, 10]", "[10, 20]", "[20, 90]"], ["[1, 2, 3]", "[1, 2, 4]", "[2, 3, 5]"]]
)
def test_intervals_and_sets_of_answers_stay_categories(cells):
    assert used(BLOBS.assign(kind=cells * 30))[2].type == "nominal"


def test_short_vectors_do_not_displace_the_other_columns():
    table = BLOBS.assign(place=[f"({x}, {y})" for x, y in X])
    assert [each.name for each in used(table)] == ["a", "b", "place[0]", "place[1]"]


def test_negative_amounts_are_no_vectors():
    with pytest.raises(ValueError, match="not a plain number"):
        used(BLOBS.assign(loss=[f"(1,{100 + row})" for row in range(N)]))


def test_written_vectors_may_have_gaps_and_numpys_scalars():
    cells = ["", "[null, 1.5, 2]", *(str(list(row)) for row in VECTORS[2:])]
    found = analyze(pd.DataFrame({"v": cells}))
    assert (found.labels[:2] >= 0).tolist() == [False, True]
    assert_array_equal(found.values[2:], VECTORS[2:])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "codes", [[-999, -999, -998], [-9999.9], [9999, -99], [1e20], [-32768], [-999.25], [-6999]]
)
def test_far_codes_are_gaps(codes, dtype):
    coded, clean = BLOBS.astype(dtype), BLOBS.astype(dtype)
    coded.loc[:5, "a"], clean.loc[:5, "a"] = np.resize(codes, 6).astype(dtype), np.nan
    found, expected = analyze(coded), analyze(clean)
    assert_array_equal(found.values, expected.values)
    assert f"{codes[0]:g}" in next(each.choice for each in found.choices if each.step == "gaps")
    assert_array_equal(expected.predict(coded), expected.labels)
    assert analyze(coded, verbatim=True).columns[0].gaps == 0
    assert analyze(coded, verbatim=True, missing_values=codes).columns[0].gaps == 6
    assert analyze(coded.astype(float), verbatim=True, missing_values=codes).columns[0].gaps == 6


@pytest.mark.parametrize(
    ("cells", "codes"),
    [
        ([1, 2, 3, 4, 5] * 8 + [97, 98, 99], (97, 98, 99)),
        ([*range(18, 100), 999], (999,)),
        ([*range(0, 90_000, 1100), -999], (-999,)),
        ([*range(150, 190, 2), -1], (-1,)),
        ([*range(-600, 600, 14), -999, -999, -999], (-999,)),
        (["yes", "no"] * 9 + ["-99"], (-99,)),
        ([*NOISE, *[-1000, 1e9] * 3], (-1000, 1e9)),
        ([*NOISE, -(2.0**63), 998], (-(2**63), 998)),
        ([*range(-25, 45), -99, -99, -99], (-99,)),
        ([-1, 1] * 9 + [-999], (-999,)),
        ([-3, -2, -1] * 9 + [-999], (-999,)),
        ([*NOISE, 1000, 1000, -523.7], ()),
        ([*NOISE, -1000, *[30_000] * 5], ()),
        ([*NOISE, *range(990, 1000)], ()),
        ([*NOISE, 1.2e24, 1.5e24, 1.9e24], ()),
        ([5, 15] * 20 + [99] * 9, ()),
        ([1, 2, 1, 2, 1.5, -5, -6, -5], ()),
        ([10, 11, 12, -1, -2, -3] * 9, ()),
        ([*NOISE, 555], ()),
        ([*NOISE, *range(990, 1010)], ()),
        ([*NOISE, *(np.array(NOISE) - 999)], ()),
        ([1, 2, 3, 97, 98, 99] * 9, ()),
        ([0, 999] * 9, ()),
        ([-1, 0, 1] * 9, ()),
        ([4.99, 9.99, 19.99] * 9 + [999.99], ()),
        ([0] * 30 + [1000, 1001, 1002] * 9, ()),
    ],
)
def test_what_counts_as_a_code(cells, codes):
    assert used(pd.DataFrame({"x": cells}), columns="x")[0].missing_codes == codes


def test_a_constant_whose_name_ends_in_a_digit_is_no_coordinate():
    assert len(used(BLOBS.assign(wave2=2020), metric="correlation")) == 2


def test_a_bright_pixel_is_no_code():
    pixels = rng.integers(256, size=(N, 20))
    pixels[:, 0] = [222, 222, 3, *[0] * (N - 3)]
    assert_array_equal(analyze(pixels).values, pixels)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_spellings_are_one_category(dtype):
    answers = np.array(["yes", "no"] * (N // 2), object)
    expected = analyze(BLOBS.assign(member=answers), weights={})
    answers[:4] = "Yes", "NO", "yes.", " \N{FULLWIDTH LATIN CAPITAL LETTER N}o"
    table = BLOBS.assign(member=pd.Series(answers, dtype=dtype))
    found = analyze(table, weights={})
    assert_array_equal(found.values, expected.values)
    assert "'Yes' as 'yes'" in str(found.choices)
    assert_array_equal(expected.predict(table), expected.labels)
    assert analyze(table, verbatim=True, weights={}).columns[2].type == "nominal"


def categories_of(labels):
    return set(used(BLOBS.assign(kind=np.resize(labels, N)))[2].feature.labels)


@pytest.mark.parametrize("labels", ["AA Aa aa", "A+ A- A", "M m M", "a A b B", "mW MW kW"])
def test_labels_whose_case_or_sign_is_their_meaning_stay_apart(labels):
    assert categories_of(labels.split()) == set(labels.split())


@pytest.mark.parametrize(
    "labels",
    [
        ["m", "M", "f", "F"],
        ["yes", "no", "No"],
        ["us", "US", "uk", "UK"],
        ["A", "B"] * 10 + ["a"],
        ["18-24", "18 - 24", "18\N{EN DASH}24", "25-34"],
        ["don't", "don\N{RIGHT SINGLE QUOTATION MARK}t", "do", "do\N{ZERO WIDTH SPACE}"],
        ["Type 1", "type1", "type_1", "Type 2"],
    ],
)
def test_other_slips_leave_two_categories(labels):
    assert len(categories_of(labels)) == 2


def test_messages_quote_little():
    table = BLOBS.assign(kind=["a" * 5000, "b", "c"] * 30)
    for options in {"types": {"kind": "binary"}}, {"describe": [table.kind]}, {"types": X}:
        with pytest.raises((TypeError, ValueError)) as caught:
            analyze(table, **options)
        assert len(str(caught.value)) < 200


LINE = {
    "PHYLIP": "  4\na 0 1 3 7\nb 1 0 2 6\nc 3 2 0 4\nd 7 6 4 0\n",
    "PHYLIP, lower": "4\na\nb 1.0\nc 3.0 2.0\nd 7.0 6.0 4.0\n",
    "PHYLIP, upper": "4\na 1 3 7\nb 2 6\nc 4\nd\n",
    "PHYLIP, wrapped": "4\r\na 0 1\r\n 3 7\r\nb 1 0\r\n 2 6\r\nc 3 2\r\n 0 4\r\nd 7 6\r\n 4 0\r\n",
    "lower": ",a,b,c,d\na,0,,,\nb,1,0,,\nc,3,2,0,\nd,7,6,4,0\n",
    "lower, no diagonal": "town,a,b,c,d\na,,,,\nb,1,,,\nc,3,2,,\nd,7,6,4,\n",
    "upper, dashes": ",a,b,c,d\na,-,1,3,7\nb,,-,2,6\nc,,,-,4\nd,,,,-\n",
    "zeros": ",a,b,c,d\na,0,0,0,0\nb,1,0,0,0\nc,3,2,0,0\nd,7,6,4,0\n",
    "short rows": ",a,b,c,d\na,0\nb,1,0\nc,3,2,0\nd,7,6,4,0\n",
    "short rows, no header": "a\t0\nb\t1\t0\nc\t3\t2\t0\nd\t7\t6\t4\t0\n",
    "no names of rows": "a,b,c,d\n,,,\n1,,,\n3,2,,\n7,6,4,\n",
    "moved columns": ",d,a,c,b\na,7,0,3,1\nb,6,1,2,0\nc,4,3,0,2\nd,0,7,4,6\n",
    "an empty row": ",a,b,c,d\na,0,1,3,7\nb,1,0,2,6\nc,3,2,0,4\nd,7,6,4,0\n,,,,\n",
    "pairs": "from,to,km\na,b,1\nc,a,3\nb,c,2\nd,c,4\na,d,7\nb,d,6\nb,a,1\na,a,0\n",
    "pairs, no header": "a b 1\na c 3\nb c 2\nd c 4\na d 7\nb d 6\n",
    "stacked by pandas": ",,0\na,b,1\na,c,3\nb,c,2\nd,c,4\na,d,7\nb,d,6\n",
    "pairs with an index": ",i,j,d\n0,a,b,1\n1,a,c,3\n2,b,c,2\n3,d,c,4\n4,a,d,7\n5,b,d,6\n",
}


@pytest.mark.parametrize("form", LINE)
def test_distances_in_any_form(tmp_path, capsys, form):
    (path := tmp_path / "line.txt").write_bytes(LINE[form].encode())
    found = analyze(path, 2, metric="precomputed", method="single")
    assert_allclose(found.tree, [[0, 1, 1, 2], [2, 4, 2, 3], [3, 5, 4, 4]])
    assert found.row_names.tolist() == list("abcd")
    assert_array_equal(found.predict(path), found.labels)
    options = "--metric", "precomputed", "-k", "2", "--json", "-o", str(tmp_path / "out.csv")
    assert main(["cluster", str(path), *options]) == 0
    assert json.loads(capsys.readouterr().out)["labels"] == [0, 0, 0, 1]
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert "".join(line[-1] for line in lines if line.strip(",")).endswith("0001")


def test_numbered_pairs_in_memory_follow_their_numbers():
    pairs = [[3, 2, 4], [0, 1, 1], [0, 2, 3], [0, 3, 7], [1, 2, 2], [1, 3, 6]]
    assert analyze(pairs, 2, metric="precomputed").labels.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LINE["pairs"].replace("b,d,6\n", ""), "lacks 'b' and 'd'"),
        (LINE["pairs"] + "a,b,5\n", "line 2 comes again"),
        (LINE["lower"].replace("c,3", "c,"), "no distance in line"),
    ],
)
def test_distances_that_are_lacking_or_conflict_are_named(tmp_path, text, message):
    (tmp_path / "line.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        analyze(tmp_path / "line.csv", metric="precomputed")


@pytest.mark.parametrize("form", ["PHYLIP, lower", "lower", "zeros"])
def test_a_triangle_is_not_taken_for_observations(tmp_path, form):
    (tmp_path / "line.csv").write_text(LINE[form])
    with pytest.raises(ValueError, match="metric='precomputed'"):
        analyze(tmp_path / "line.csv")


def test_a_frame_of_distances_goes_by_its_index():
    D = pd.DataFrame([[0, 1, 7], [1, 0, 6], [7, 6, 0]], [10, 20, 30], [10, 20, 30])
    for table in D.iloc[:, ::-1], D.stack():
        assert analyze(table, 2, metric="precomputed").labels.tolist() == [0, 0, 1]


def test_other_nested_columns_give_way_to_vectors():
    found = analyze(pd.DataFrame({"v": list(VECTORS), "about": [{"page": 1}] * N}))
    assert found.left_out == {"about": "nested"}


def test_ordered_categories_lose_their_stray_spellings():
    kinds = pd.Categorical(["low", "low", "Low", "high", "high"] * 18, ["Low", "low", "high"], True)
    assert used(BLOBS.assign(kind=kinds))[2].feature.labels == ("low", "high")


def test_recurring_tuples_are_categories():
    assert analyze(BLOBS.assign(cell=[(1, 2), (3, 4)] * 45), weights={}).columns[2].type == "binary"


def test_similarities_are_refused_with_a_remedy_that_works():
    line = np.abs(np.subtract.outer([0, 1, 3, 7], [0, 1, 3, 7]))
    for S in 100 - line, np.tril(100 - line):
        with pytest.raises(ValueError, match=r"similarities.*subtract each cell from 100"):
            analyze(S)
    found = analyze(100 - (100 - line), 2, metric="precomputed", method="single")
    assert found.tree[:, 2].tolist() == [1, 2, 4]


def test_text_in_place_of_a_path_is_not_quoted():
    with pytest.raises(ValueError, match=r"^A table's text was given[^\n]*$"):
        analyze(BLOBS.to_csv())
