import pytest

from gpuclust._tables.features import select_features
from gpuclust._tables.reading import read_table

ROWS = "a,1.5,1200\nb,-2.25,30\nc,4,5000\n"
CLEAN = "name,x,y\n" + ROWS
VALUES = [[1.5, 1200], [-2.25, 30], [4, 5000]]


@pytest.fixture
def read(tmp_path):
    def features_of(text, columns=(), decimal=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return select_features(read_table(path, **options), columns, decimal=decimal)

    return features_of


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": '\ufeff"x",y\n1.5,1200\n-2.25,30\n4,5000',
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'x,y\n"1,5",1200\n"-2,25",30\n4,5000\n',
    "thousands points": "x;y\n1,5;1.200\n-2,25;30\n4;5.000\n",
    "thousands commas": 'x,y\n1.5,"1,200"\n-2.25,30\n4,"5,000"\n',
    "thousands spaces": "x;y\n1,5;1\xa0200\n\N{MINUS SIGN}2,25;30\n4;5 000\n",
    "semicolons in text": "name,x,y\na;b;c;d,1.5,1200\ne;f;g;h,-2.25,30\ni;j;k;l,4,5000\n",
    "title": "Sales, by shop\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "group names": "Shop,Sales,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nb", "\n\n,,\n  \nb") + ",,\n\n",
    "trailing delimiters": "name,x,y\n" + ROWS.replace("\n", ",\n"),
    "gaps in the first row": "name,x,y\nz,NA,\n" + ROWS,
    "identifiers": "shop_id,zip,x,y\n7,01234,1.5,1200\n3,99999,-2.25,30\n9,12345,4,5000\n",
    "dates": "day,x,y\n1.2.2024,1.5,1200\n2024-02-02,-2.25,30\n3/2/24,4,5000\n",
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_reads_like_the_clean_file(read, form):
    features = read(SAME_TABLE[form])
    assert (features.names, features.values.tolist()) == (["x", "y"], VALUES)


@pytest.mark.parametrize("text", [ROWS, ROWS.replace(",", ";").replace(".", ",")])
def test_without_a_header_no_row_is_lost(read, text):
    features = read(text)
    assert (features.names, features.values.tolist()) == (["column 2", "column 3"], VALUES)


def test_an_unnamed_index_is_left_out_unless_asked_for(read):
    text = ",x\n" + "".join(f"{row},{row % 4}\n" for row in range(12))
    assert read(text).left_out == {"identifiers": ["column 1"]}
    assert read(text, ["1", "x"]).names == ["column 1", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows of data"),
        ("x,y\n1,2\n", "no two rows differ"),
        ("name\nAnn\nBob\n", "No column holds measurements"),
        (CLEAN + "d,about 3,7\n", "Line 5 has 'about 3' in the column 'x'"),
        (CLEAN + "d,inf,7\n", "Line 5 has 'inf'"),
        (CLEAN + "d,1e999,7\n", "too large"),
        (CLEAN + 'd,"3,5",7\n', "Use one mark throughout"),
        ("x,y\n1 kg,5\n2 kg,6\n4 kg,9\n", "Line 2 has '1 kg'"),
        ("name,x,y\n,cm,kg\n" + ROWS, "Line 2 has 'cm'"),
        (CLEAN + "d,3\n", "Line 5 has 2 cells, but line 1 has 3"),
        (CLEAN + "d,3,5,7\n", "Line 5 has 4 cells"),
        ("x\n1,5\n2,5\n7,5\n", "--header"),
        ('x,y,note\n1,2,a\n3,5,"b\n4,9,c\n', "Line 3 cannot be read"),
        (CLEAN + "Total,3.25,6230\n", "Line 5 looks like a total"),
        ("x\n3\n2\n4\n5\n6\n20\n", "Line 7 looks like a total"),
        ("x,y\n1,\n2,\n4,5\n", "'y' has 2 gaps"),
        ("Sales\n" + ROWS, "--header"),
        ("a,oops,7\n" + ROWS, "--header"),
    ],
)
def test_refuses_what_it_might_misread(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "option", "value", "expected"),
    [
        ("x;y\n1.200;1\n3.400;5\n", "decimal", ",", [[1200, 1], [3400, 5]]),
        ("x;y\n1,200;1\n3,400;5\n", "decimal", ",", [[1.2, 1], [3.4, 5]]),
        ("land,2019,2020\na,3,5\nb,4,9\n", "header", 1, [[3, 5], [4, 9]]),
        ("0,1\n3,5\n", "header", 0, [[0, 1], [3, 5]]),
        ("x:y\n3:5\n4:9\n", "delimiter", ":", [[3, 5], [4, 9]]),
        ("é,y\n3,5\n4,9\n".encode("cp1252"), "encoding", "cp1252", [[3, 5], [4, 9]]),
    ],
)
def test_the_option_that_a_message_names_settles_it(read, text, option, value, expected):
    with pytest.raises(ValueError, match=f"--{option}"):
        read(text)
    assert read(text, **{option: value}).values.tolist() == expected
