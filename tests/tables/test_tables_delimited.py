import csv
import gzip
import io
import random
import subprocess
import sys

import numpy as np
import pytest

from gpuclust import tables
from gpuclust.tables import _parsing, _records

ROWS = "a,1.5,1200\nb,-2.25,30\nc,4,5000\n"
CLEAN = "name,x,y\n" + ROWS
VALUES = [[1.5, 1200], [-2.25, 30], [4, 5000]]


@pytest.fixture
def read(tmp_path):
    def table_of(text, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tables.read(path, **options)

    return table_of


@pytest.fixture
def column(read):
    """Read cells as one column of a table, and give them with None for gaps."""

    def cells_of(cells):
        rows = "".join(f'{row % 3}.5,"{cell}"\n' for row, cell in enumerate(cells))
        table = read("other,x\n" + rows)
        assert not table.problems
        return table.frame["x"].to_numpy(object, na_value=None).tolist()

    return cells_of


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_records, "BLOCK_BYTES", 3)
    monkeypatch.setattr(_parsing, "BLOCK_BYTES", 3)
    monkeypatch.setattr(_parsing, "FEWEST_BLOCK_ROWS", 1)


def numbers_in(table):
    numeric = table.frame.select_dtypes("float64").dropna(axis=1, how="all")
    return numeric.columns.tolist(), numeric.to_numpy().tolist()


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": '\ufeff"x",y\n1.5,1200\n-2.25,30\n4,5000',
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "aligned spaces": "    x     y\n  1.5  1200 \n-2.25    30\n    4  5000\n",
    "aligned on an old Mac": "    x     y\r  1.5  1200 \r-2.25    30\r    4  5000\r",
    "indented on an old Mac": "x\ty\r 1.5\t1200\t\r -2.25\t30\r  4\t 5000\r",
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'x,y\n"1,5",1200\n"-2,25",30\n4,5000\n',
    "thousands points": "x;y\n1,5;1.200\n-2,25;30\n4;5.000\n",
    "thousands commas": 'x,y\n1.5,"1,200"\n-2.25,30\n4,"5,000"\n',
    "thousands spaces": "x;y\n1,5;1\xa0200\n\N{MINUS SIGN}2,25;30\n4;5 000\n",
    "semicolons in text": "name,x,y\na;b;c;d,1.5,1200\ne;f;g;h,-2.25,30\ni;j;k;l,4,5000\n",
    "quotes in text": 'name,x,y\n5\'11",1.5,1200\n"a ""b"",\nc",-2.25,30\n "d,e",4,5000\n',
    "title": "Sales, by shop\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "group names": "Shop,Sales,\n" + CLEAN,
    "footnotes": CLEAN + "\nSource: a survey\nPrices of 2020,,\n",
    "empty rows": CLEAN.replace("\nb", "\n\n  \nb") + ',,\n\n"","",""\n',
    "trailing delimiters": "name,x,y\n" + ROWS.replace("\n", ",\n"),
    "codes": "zip,x,y\n01234,1.5,1200\n99999,-2.25,30\n12345,4,5000\n",
    "dates": "day,x,y\n1.2.2024,1.5,1200\n2024-02-02,-2.25,30\n3/2/24,4,5000\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_reads_like_the_clean_file_and_so_does_its_output(read, tmp_path, form):
    table = read(SAME_TABLE[form])
    assert numbers_in(table) == (["x", "y"], VALUES)
    for name in "out.csv", "out.tsv":
        table.write(tmp_path / name, [2, 0, 1])
        names, values = numbers_in(tables.read(tmp_path / name))
        assert names == ["x", "y", "cluster"]
        assert values == [[*row, label] for row, label in zip(VALUES, [2, 0, 1], strict=True)]


@pytest.mark.parametrize("form", SAME_TABLE)
def test_blocks_can_end_anywhere(read, small_blocks, form):
    assert numbers_in(read(SAME_TABLE[form])) == (["x", "y"], VALUES)


def test_a_type_is_that_of_the_whole_column(read, small_blocks):
    frame = read("x,y,z,\n1,1,9007199254740993\n2,NA,NA\n3.5,True,1,\n4,2,1\n", header=1).frame
    assert frame["x"].tolist() == [1, 2, 3.5, 4]
    assert frame["y"].dropna().tolist() == [1, "True", 2]
    assert frame["z"].dropna().tolist() == ["9007199254740993", "1", "1"]


def test_packed_text(read):
    assert numbers_in(read(gzip.compress(CLEAN.encode()), "table.csv.gz")) == (["x", "y"], VALUES)


@pytest.mark.parametrize("text", [ROWS, ROWS.replace(",", ";").replace(".", ",")])
def test_without_a_header_no_row_is_lost(read, text):
    table = read(text)
    assert numbers_in(table) == (["column 2", "column 3"], VALUES)
    assert table.notes == ["No header: the first row is read as data."]


@pytest.mark.parametrize("title", ["", "Votes of 1984\n\n"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_table_of_words(read, title, delimiter):
    rows = "left wing,y,n\nright wing,n,?\nleft wing,y,n\n".replace(",", delimiter)
    frame = read(title + delimiter.join(["party", "tax", "aid"]) + "\n" + rows).frame
    assert (frame.columns.tolist(), len(frame)) == (["party", "tax", "aid"], 3)
    assert read(rows).frame.to_numpy().tolist()[0] == ["left wing", "y", "n"]


def test_names_are_unique_and_stripped(read):
    names = read(",x, x ,x (2)\n1,2,4,3\n").frame.columns.tolist()
    assert names == ["column 1", "x", "x (3)", "x (2)"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "None", "-", "?", " n/a ", "2"], [1, None, None, None, None, None, 2]),
        (["1", "about 3", "2.5", "inf", ""], [1, "about 3", 2.5, "inf", None]),
        (["007", "120", "NA"], ["007", "120", None]),
        (["01", "12"], [1, 12]),
        (["9007199254740993", "", "1"], ["9007199254740993", None, "1"]),
        (["1e20", "1"], [1e20, 1]),
        (["True", "False"], ["True", "False"]),
        ([" mild ", "None", "NA", "?", "-"], ["mild", "None", None, None, None]),
        (["DE", "NA", "FR", ""], ["DE", "NA", "FR", None]),
        (["MALE", "NA", "FEMALE"], ["MALE", None, "FEMALE"]),
        (["e\u0301", "a\xa0b"], ["é", "a b"]),
        (["+", "-", "o"], ["+", "-", "o"]),
        (["1st", "2nd", "3rd", "4th"], ["1st", "2nd", "3rd", "4th"]),
    ],
)
def test_what_a_column_holds(column, cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(("last", "expected"), [("oops", "oops"), ("1 200", 1200), ("007", "007")])
def test_a_cell_far_below_the_sample_counts(column, last, expected):
    assert column([*map(str, range(3000)), last])[-1] == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "5"], "Line 2 has '1,234' in the column 'x'.*decimal="),
        (["1.5", "3,5"], "Line 3 has '3,5'.*Use one mark throughout"),
        (["1", "1e999"], "too large"),
        (["1 kg", "2 kg", "4 kg"], "Line 2 has '1 kg'"),
        (["$5", "$7", "$8"], "not a plain number"),
    ],
)
def test_a_problem_of_one_column_leaves_the_others_usable(read, cells, message):
    table = read("x,y\n" + "".join(f'"{cell}",7\n' for cell in cells))
    assert table.frame.to_numpy().tolist() == [[cell, 7] for cell in cells]
    with pytest.raises(ValueError, match=message):
        raise ValueError(table.problems["x"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [("x;y\n1.200;1\n3.400;5\n", [1200, 3400]), ("x;y\n1,200;1\n3,400;5\n", [1.2, 3.4])],
)
def test_decimal_settles_a_doubtful_mark(read, text, expected):
    assert "decimal=" in read(text).problems["x"]
    assert read(text, decimal="comma").frame["x"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows of data"),
        (CLEAN + "d,3\n", "Line 5 has 2 cells, but line 1 has 3"),
        (CLEAN + "d,3,5,7\n", "Line 5 has 4 cells"),
        ("x\n1,5\n2,5\n7,5\n", "header="),
        ('x,y,note\n1,2,a\n3,5,"b\n4,9,c\n', "Line 3 cannot be read"),
        ('x,y,note\n1,2,a\n3,5,"b\n4,9,"c"\n', "Line 3 cannot be read"),
        (CLEAN + "Total,3.25,6230\n", "Line 5 looks like a total"),
        (CLEAN + "Total,3.25,6230\n\nSource: a survey\n", "Line 5 looks like a total"),
        ("x\n3\n2\n4\n5\n6\n20\n", "Line 7 looks like a total"),
        ("x\n20\n3\n2\n4\n5\n6\n", "Line 2 looks like a total"),
        ("Sales\n" + ROWS, "header="),
        ("a,oops,7\n" + ROWS, "header="),
    ],
)
def test_refuses_what_it_might_misread(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "option", "value"),
    [
        ("land,2019,2020\na,3,5\nb,4,9\n", "header", 1),
        ("é,y\n3,5\n4,9\n".encode("cp1252"), "encoding", "cp1252"),
        ("x,y\n3,5\n4,9\n".encode("utf-16-le"), "encoding", "utf-16-le"),
    ],
)
def test_the_option_that_a_message_names_settles_it(read, text, option, value):
    with pytest.raises(ValueError, match=f"{option}="):
        read(text)
    assert numbers_in(read(text, **{option: value}))[1] == [[3, 5], [4, 9]]


@pytest.mark.parametrize("delimiter", ":§")
def test_any_character_can_be_the_delimiter(read, tmp_path, delimiter):
    table = read('x:y\n3:"a:b"\n4:c\n'.replace(":", delimiter), delimiter=delimiter)
    assert table.frame.to_numpy().tolist() == [[3, f"a{delimiter}b"], [4, "c"]]
    table.write(tmp_path / "out.csv", [0, 1])
    expected = 'x:y:cluster\n3:"a:b":0\n4:c:1\n'.replace(":", delimiter)
    assert (tmp_path / "out.csv").read_text("utf-8") == expected


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("header", -1),
        ("header", 9),
        ("delimiter", "::"),
        ("decimal", "dot"),
        ("encoding", "klingon"),
        ("sheet", "A"),
    ],
)
def test_a_bad_option_is_named(read, option, value):
    with pytest.raises(ValueError, match=f"{option}="):
        read(CLEAN, **{option: value})


@pytest.mark.parametrize("seed", range(12))
def test_rows_and_their_lines_are_those_of_the_csv_module(read, small_blocks, seed):
    chance = random.Random(seed)
    cells = [
        "a",
        'b"',
        'c""d',
        '"e,f"',
        '"g\nh"',
        '"i""\r\n,j"',
        ' "k,"',
        '"""l"""',
        '"m"n"',
        "o p",
    ]
    ending = chance.choice(["\n", "\r\n", "\r"])
    lines = [",".join(chance.choices(cells, k=3)) * (chance.random() > 0.2) for _ in range(20)]
    text = ending.join(["x,y,z", *lines])
    reader, expected, start = csv.reader(io.StringIO(text, ""), skipinitialspace=True), [], 1
    for row in reader:
        expected += [(f"line {start}", row)] * bool(row)
        start = reader.line_num + 1
    table = read(text, header=1, delimiter=",")
    rows = table.frame.to_numpy().tolist()
    assert [(table.locate(index), row) for index, row in enumerate(rows)] == expected[1:]


def test_numbers_are_the_nearest_floats(read):
    values = np.random.default_rng(0).normal(size=300) * np.logspace(-20, 10, 300)
    frame = read("x\n" + "\n".join(map(repr, values.tolist()))).frame
    assert frame["x"].tolist() == values.tolist()


def test_importing_loads_no_pandas():
    code = "import sys, gpuclust.tables; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_repeated_cells_are_read_as_typed(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("zip;sales;member\n" + "01234;1.200;true\n20095;2.500;false\n" * 20)
    table = tables.read(path)
    assert table.frame.iloc[0].tolist() == ["01234", "1.200", "true"]
    assert "decimal=" in table.problems["sales"]


def test_words_in_one_block_and_digits_in_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuclust.tables._parsing.FEWEST_BLOCK_ROWS", 300)
    monkeypatch.setattr("gpuclust.tables._parsing.BLOCK_BYTES", 1)
    path = tmp_path / "in.csv"
    path.write_text("code,x\n" + "a,1\nb,2\n" * 300 + "01,3\n" * 300)
    assert tables.read(path).frame["code"].tolist() == ["a", "b"] * 300 + ["01"] * 300


@pytest.mark.parametrize("names", [[10, 20, 30, 40, 50], [900 - i**1.5 for i in range(12)]])
def test_doses_or_wavelengths_as_names_are_not_taken_for_a_row(tmp_path, names):
    rows = [names, *np.random.default_rng(0).random((4, len(names))).tolist()]
    path = tmp_path / "in.csv"
    path.write_text("".join(f"s{i},{','.join(map(str, row))}\n" for i, row in enumerate(rows)))
    with pytest.raises(ValueError, match="Line 1 could be names or data"):
        tables.read(path)
    assert len(tables.read(path, header=1).frame) == 4
