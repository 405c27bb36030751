import datetime
import decimal
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

from gpuclust import tables

DAY = datetime.datetime(2024, 2, 1)
CLEAN = [["name", "x", "y"], ["a", 1.5, 1200], ["b", -2.25, 30], ["c", 4, 5000]]


def cells_of(table):
    return {
        name: column.astype(object).to_numpy(na_value=None).tolist()
        for name, column in table.frame.items()
    }


@pytest.fixture
def workbook(tmp_path):
    def save(merged=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            sheet.sheet_state = "hidden" if name == "Hidden" else "visible"
            for row in rows:
                sheet.append(row)
        for cells in merged:
            book.worksheets[0].merge_cells(cells)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


SAME_SHEET = {
    "clean": {"A": CLEAN},
    "merged title": {"A": [["Sales"], [], *CLEAN], "merged": ["A1:F1"]},
    "away from the corner": {"A": [[], [], *([None, None, *row] for row in CLEAN)]},
    "two tiers": {
        "A": [["name", "Sales"], [None, "x", "y"], *CLEAN[1:]],
        "merged": ["A1:A2", "B1:C1"],
    },
    "empty columns and last rows": {"A": [*([a, None, *b] for a, *b in CLEAN), [" "]]},
    "footnote": {"A": [*CLEAN, [], ["Source: a survey"]]},
    "numbers as text": {"A": [CLEAN[0], ["a", "1,5", "1.200"], ["b", -2.25, " 30"], CLEAN[3]]},
    "other sheets": {"Notes": [["About"], ["Prices"]], "Hidden": CLEAN, "A": CLEAN, "Blank": []},
}


@pytest.mark.parametrize("form", SAME_SHEET)
def test_a_sheet_reads_like_the_clean_one_and_so_does_its_output(workbook, tmp_path, form):
    expected = {"name": ["a", "b", "c"], "x": [1.5, -2.25, 4], "y": [1200, 30, 5000]}
    table = tables.read(workbook(**SAME_SHEET[form]))
    assert cells_of(table) == expected
    for name in "out.xlsx", "out.parquet", "out.csv":
        table.write(tmp_path / name, [1, -1, 0])
        assert cells_of(tables.read(tmp_path / name)) == expected | {"cluster": [1, None, 0]}


def test_the_types_of_a_sheet(workbook):
    rows = [
        ["day", None, "ratio", "paid", "region", 2024],
        [DAY, "007", 1, True, "north", 1],
        ["NA", "120", "#DIV/0!", False, None, 2],
        [DAY, None, "#N/A", True, "south", 4],
        [DAY, "008", 3, True, "south", 8],
    ]
    table = tables.read(workbook(A=rows, merged=["E2:E3"]), header=1)
    assert cells_of(table) == {
        "day": [DAY, None, DAY, DAY],
        "column 2": ["007", "120", None, "008"],
        "ratio": [1, "#DIV/0!", None, 3],
        "paid": ["True", "False", "True", "True"],
        "region": ["north", "north", "south", "south"],
        "2024": [1, 2, 4, 8],
    }
    assert table.frame["day"].dtype.kind == "M"
    assert table.locate(1) == "row 3 of sheet 'A'"


def test_choosing_a_sheet(workbook):
    path = workbook(First=CLEAN, Second=CLEAN[:3])
    for wanted in None, "Third":
        with pytest.raises(ValueError, match=r"(?=.*sheet=).*'First', 'Second'"):
            tables.read(path, sheet=wanted)
    assert [len(tables.read(path, sheet=s).frame) for s in ("first", "Second", 2, "1")] == [
        3,
        2,
        2,
        3,
    ]


def test_totals_on_a_sheet_are_refused(workbook):
    with pytest.raises(ValueError, match="Row 5 of sheet 'A' looks like a total"):
        tables.read(workbook(A=[*CLEAN, ["Total", 3.25, 6230]]))


def test_a_workbook_keeps_its_formats_and_other_sheets(workbook, tmp_path):
    book = openpyxl.load_workbook(path := workbook(A=CLEAN, Notes=[["About"]]))
    book["A"]["C3"].number_format = "00000"
    book["A"]["A2"], book["A"]["A2"].data_type = "=1+1", "s"
    book.save(path)
    tables.read(path).write(tmp_path / "out.xlsx", [0, 1, 0])
    book = openpyxl.load_workbook(tmp_path / "out.xlsx")
    assert (book["A"]["C3"].number_format, book["Notes"]["A1"].value) == ("00000", "About")
    assert (book["A"]["A2"].value, book["A"]["A2"].data_type) == ("=1+1", "s")


def test_a_format_of_zeros_makes_codes(workbook, tmp_path):
    book = openpyxl.load_workbook(path := workbook(A=[[None, *row] for row in CLEAN]))
    for cell in book["A"]["D"]:
        cell.number_format = "00000"
    book.save(path)
    table = tables.read(path)
    assert table.frame["y"].tolist() == ["01200", "00030", "05000"]
    table.write(tmp_path / "out.csv", [0, 1, 0])
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "a,1.5,01200,0"


def test_parquet(tmp_path):
    stored = pa.table(
        {
            "count": [1, None],
            "key": [2**60 + 1, None],
            "price": [decimal.Decimal("1.50"), None],
            "ratio": [1.5, np.inf],
            "day": [DAY.date(), None],
            "time": [DAY.replace(tzinfo=datetime.UTC), None],
            "paid": [True, None],
            "zip": ["01234", " 99999"],
            "tags": [["a"], None],
            "size": pa.array(pd.Categorical(["L", "S"], ["S", "L"], ordered=True)),
        }
    )
    pq.write_table(stored, tmp_path / "in.parquet")
    table = tables.read(tmp_path / "in.parquet")
    assert cells_of(table) == {
        "count": [1, None],
        "key": [str(2**60 + 1), None],
        "price": [1.5, None],
        "ratio": [1.5, "inf"],
        "day": [DAY, None],
        "time": [DAY, None],
        "paid": ["True", None],
        "zip": ["01234", "99999"],
        "tags": ["['a']", None],
        "size": ["L", "S"],
    }
    assert table.frame["size"].dtype == pd.CategoricalDtype(["S", "L"], ordered=True)
    for name in "out.parquet", "out.csv", "out.xlsx":
        table.write(tmp_path / name, [3, -1])
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.to_pydict() == stored.to_pydict() | {"cluster": [3, None]}
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == (
        f"1,{2**60 + 1},1.50,1.5,2024-02-01,2024-02-01 00:00:00+00:00,True,01234,['a'],L,3"
    )
    row = list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1]
    assert row[:5] == (1, str(2**60 + 1), 1.5, 1.5, DAY)


def test_spss(tmp_path):
    stored = {
        "agree": [1, 3, 9],
        "sex": [2, 1, 2],
        "income": [10.5, -1, 0],
        "town": ["a", "zz", "b"],
        "day": [DAY.date(), None, DAY.date()],
    }
    pyreadstat.write_sav(
        pd.DataFrame(stored),
        tmp_path / "in.sav",
        variable_value_labels={
            "agree": {1: "no", 2: "maybe", 9: "refused"},
            "sex": {1: "m", 2: "f"},
            "income": {0: "nothing"},
        },
        missing_ranges={"agree": [9], "income": [{"lo": -9, "hi": -1}], "town": ["zz"]},
        variable_measure={"agree": "ordinal", "income": "scale", "town": "nominal"},
    )
    table = tables.read(tmp_path / "in.sav")
    expected = {
        "agree": ["no", "3", None],
        "sex": ["f", "m", "f"],
        "income": [10.5, None, 0],
        "town": ["a", None, "b"],
        "day": [DAY, None, DAY],
    }
    assert cells_of(table) == expected
    assert table.frame["agree"].dtype == pd.CategoricalDtype(["no", "maybe", "3"], ordered=True)
    assert table.frame["sex"].dtype == pd.CategoricalDtype(["m", "f"])
    for name in "out.sav", "out.csv", "out.xlsx", "out.parquet":
        table.write(tmp_path / name, [0, -1, 1])
    assert cells_of(tables.read(tmp_path / "out.sav")) == expected | {"cluster": ["0", None, "1"]}
    assert (tmp_path / "out.csv").read_text().splitlines()[3] == "9,2,0.0,b,2024-02-01,1"


@pytest.mark.parametrize(("stored", "read"), [("f4", "f4"), (">f8", "f8"), ("u1", "f8")])
def test_an_array(tmp_path, stored, read):
    np.save(tmp_path / "in.npy", np.array([[1, 2], [3, 5]], stored))
    table = tables.read(tmp_path / "in.npy")
    assert table.same_unit
    assert table.frame.to_numpy().dtype == read
    assert table.frame.to_numpy().flags.c_contiguous  # A copy by pandas would be in columns.
    table.write(tmp_path / "out.csv", [1, 0])
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines == ["column 1,column 2,cluster", "1,2,1", "3,5,0"]


@pytest.mark.parametrize(
    "array", [np.ones((2, 2, 2)), np.ones((0, 2)), np.array(["a"]), np.array([None])]
)
def test_an_array_that_is_no_table_is_refused(tmp_path, array):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(ValueError, match=r"in\.npy"):
        tables.read(tmp_path / "in.npy")


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".parquet", ".sav", ".npy", ".gz"])
def test_a_missing_or_broken_file_is_named_in_one_line(tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    with pytest.raises(FileNotFoundError):
        tables.read(path)
    for content in "", "x,y\n1,2\n" * 100:
        path.write_text(content)
        with pytest.raises(ValueError, match=rf"^.*table\{suffix} .*\Z"):
            tables.read(path)


@pytest.mark.parametrize(
    ("suffix", "module"),
    [("xlsx", "python_calamine"), ("sav", "pyreadstat")],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, suffix, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=f"pip install {module.replace('_', '-')}"):
        tables.read(tmp_path / f"table.{suffix}")
