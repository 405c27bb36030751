import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from matplotlib.patheffects import withStroke

import gpuclust
from gpuclust import plot, validate
from gpuclust.analysis import Choice, ColumnUse
from gpuclust.report import render

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = ['<b>x</b> & "y"', "$\\bad{$", "_数量 سعر", "long" * 60]
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
IS_UNDER = """(dots, ring) =>
    dots.isPointInStroke(new DOMPoint(ring.cx.baseVal.value, ring.cy.baseVal.value))"""


class Page(HTMLParser):
    """The elements as (name, attributes), and the text outside the style sheet and scripts."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)
        self.text = "".join(self.texts)

    def handle_starttag(self, name, attributes):
        self.elements.append((name, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("style", "script"):
            self.texts.append(data)

    def all(self, wanted):
        return [attributes for name, attributes in self.elements if name == wanted]


@pytest.fixture(scope="module")
def frame():
    groups = np.repeat([0, 1, 2], [40, 30, 20])
    X = (
        np.random.default_rng(0).normal(size=(90, 4))
        + 9 * np.array([[0, 0, 1, 1], [1, 0, 0, 0], [0, 1, 0, 1]])[groups]
    )
    return pd.DataFrame(X.round(2), columns=AWKWARD)


@pytest.fixture(scope="module")
def analysis(frame):
    return gpuclust.analyze(frame, 3, backend="numpy")


def enlarged(analysis, n_rows, n_columns, k):
    """A result of any size, with the deepest tree and the least regular labels."""
    random = np.random.default_rng(0)
    labels, sizes = (
        np.append(np.arange(k), random.integers(k, size=n_rows - k)),
        np.arange(2, n_rows + 1),
    )
    tree = np.c_[np.r_[0, n_rows : 2 * n_rows - 2], sizes - 1, sizes, sizes].astype(float)
    return replace(
        analysis,
        labels=labels,
        tree=tree,
        tree_rows=np.arange(n_rows),
        tree_labels=gpuclust.cut(tree, k),
        cut_height=n_rows - k + 1.5,
        columns=[ColumnUse(f"x{j}", "numeric", 1 / n_columns, 0.5, 0) for j in range(n_columns)],
        silhouettes=random.uniform(-1, 1, n_rows),
        stability=random.uniform(size=k),
        profile=validate.profile(random.normal(size=(2 * k, n_columns)), np.arange(2 * k) % k),
        coordinates=random.normal(size=(n_rows, 2)),
        values=np.broadcast_to(random.normal(size=(n_rows, 1)), (n_rows, n_columns)),
        links_cut={},
        candidate_rows=np.arange(5000),
        candidate_labels=np.arange(5000) % np.arange(2, 11)[:, None],
        _classifier=gpuclust.analyze(
            random.normal(size=(3, n_columns)), 2, backend="numpy"
        )._classifier,
    )


def test_the_page_leads_with_the_answer_and_has_every_part(analysis, frame):
    page = Page(render(analysis))
    parts = ["3 clusters in", "These are distinct groups", "40 rows (44%)", "30 rows (33%)"]
    parts += ["Map", "Profile", "tell the clusters apart", "Tree", "How many", "Merit.", "Methods."]
    parts += ["Silhouettes", "Choices made", analysis.command]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert len(page.all("svg")) == 8 + len(AWKWARD)
    assert all(
        choice.choice in page.text and choice.reason in page.text for choice in analysis.choices
    )
    means = frame[AWKWARD[0]].groupby(analysis.labels).mean()
    assert "".join(f"{mean:z.1f}" for mean in means) in page.text


def test_the_page_is_self_contained_and_keeps_text_as_text(analysis):
    text = "</style></title><i>\x07"
    html = render(
        replace(
            analysis,
            source=text,
            command=text,
            warnings=[text],
            notes=[text],
            left_out={text: text},
            choices=[Choice("units", text, text)],
        )
    )
    page = Page(html)
    assert page.text.count("</style></title><i>\\x07") == 9
    assert all(name in page.texts for name in AWKWARD)
    assert page.all("script") == [{"type": "application/json"}, {}]
    assert not {"src", "href", "id"} & {
        key for _, attributes in page.elements for key in attributes
    }
    assert not re.search(r"https?:|url\(|@import", html)


def test_each_cluster_has_one_color_in_figures_and_tables(analysis):
    html = render(analysis)
    drawings = [svg for svg in re.findall("<svg.*?</svg>", html) if "number of clusters" not in svg]
    assert len(drawings) == 4 + len(AWKWARD)
    for cluster, color in plot.cluster_colors(analysis.labels).items():
        assert all(color in svg for svg in drawings)
        assert f".c{cluster}{{--c:{color}}}" in html


def test_moved_rows_are_counted(analysis):
    assert "exactly the tree's branches" in Page(render(analysis)).text
    moved = analysis.labels.copy()
    moved[:9] = 1
    assert "moved 9 rows (10.0%)" in Page(render(replace(analysis, labels=moved))).text


@pytest.mark.parametrize(
    ("limit", "silhouette", "stability", "words"),
    [
        (
            0.3,
            0.4,
            [0.9, 0.9, 0.6],
            ["touch at their borders", "Some would", "Cluster 2 comes"],
        ),
        (0.3, 0.1, [0.9, 0.9, 0.9], ["overlap widely", "much the same"]),
        (0.99, 0.6, [0.9, 0.9, 0.9], ["no evidence that these clusters", "No evidence"]),
        (0.3, 0.6, [0.7, 0.6, 0.9], ["Do not rely", "Clusters 0, 1 come back"]),
        (np.nan, np.nan, [np.nan] * 3, ["could not be fully checked"]),
    ],
)
def test_the_verdict_follows_the_scores(analysis, limit, silhouette, stability, words):
    changed = replace(
        analysis,
        candidates=[row._replace(chance_limit=limit) for row in analysis.candidates],
        has_structure=limit < 0.9,
        links_cut={},
        silhouettes=np.full(90, silhouette),
        stability=np.array(stability),
    )
    text = Page(render(changed)).text
    assert [part for part in words if part not in text] == []


def test_a_low_silhouette_is_no_overlap_where_neighbours_stay_together(analysis):
    wide = replace(analysis, silhouettes=np.full(90, 0.15), links_cut={"Ward": [0, 0.003]})
    assert "touch at their borders" in Page(render(wide)).text


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "k", "kilobytes"),
    [(100_000, 10, 5, 400), (100_000, 400, 30, 1200), (20_000, 3, 2_000, 1100)],
)
def test_the_page_stays_small(analysis, n_rows, n_columns, k, kilobytes):
    html = render(enlarged(analysis, n_rows, n_columns, k))
    assert len(html.encode()) < 1000 * kilobytes
    assert "The dots are a sample of" in html
    assert ("leave out 1,960 smaller clusters" in html) == (k == 2_000)


@pytest.mark.parametrize(
    ("make", "options", "absent"),
    [
        (lambda frame: frame, {"n_clusters": 1}, "Silhouettes"),
        (lambda frame: frame[:3], {"n_clusters": 2}, "nothing"),
        (lambda frame: frame.iloc[:, :1], {"method": "kleaders"}, "The tree"),
        (
            lambda frame: frame.mask(frame.index.to_series() < 2, axis=0),
            {"method": "centroid"},
            "nothing",
        ),
        (
            lambda frame: gpuclust.squareform(gpuclust.pdist(frame)),
            {"metric": "precomputed"},
            "Share of",
        ),
    ],
)
def test_other_kinds_of_analysis_render(frame, make, options, absent):
    html = render(gpuclust.analyze(make(frame), backend="numpy", **options))
    assert absent not in Page(html).text
    assert "in two dimensions" in html
    assert not re.search(r"\b(nan|inf|None)\b", html)


def test_the_callers_style_neither_shows_nor_changes(analysis):
    plain = render(analysis)
    style = {"text.usetex": True, "axes.grid": True, "figure.autolayout": True, "figure.dpi": 300}
    style["path.effects"] = [withStroke(linewidth=4)]
    with matplotlib.style.context(["dark_background", style]):
        before = dict(matplotlib.rcParams.items())
        assert render(analysis) == plain
        assert dict(matplotlib.rcParams.items()) == before


def test_a_failed_report_leaves_the_old_file(analysis, tmp_path):
    path = tmp_path / "report.html"
    analysis.to_html(path)
    with pytest.raises(ValueError, match="linkage matrix"):
        replace(analysis, tree=np.ones((2, 2))).to_html(path)
    assert path.read_text("utf-8") == render(analysis)
    assert list(tmp_path.iterdir()) == [path]


def test_a_notebook_gets_the_page_in_a_frame(analysis):
    ((name, attributes),) = Page(analysis._repr_html_()).elements
    assert (name, attributes["srcdoc"]) == ("iframe", render(analysis))
    assert attributes["sandbox"] == "allow-scripts"


def test_the_command_writes_the_report_without_pyplot(frame, tmp_path):
    frame.to_csv(tmp_path / "in.csv", index=False)
    arguments = ["cluster", str(tmp_path / "in.csv"), "--backend", "numpy", "--report"]
    arguments.append(str(tmp_path / "report.html"))
    code = "import sys, gpuclust.cli as c; c.main(sys.argv[1:]); "
    code += "print('matplotlib.pyplot' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True)
    assert done.stdout.split()[-1] == b"False"
    assert "3 clusters in in.csv" in Page((tmp_path / "report.html").read_text("utf-8")).text


@pytest.mark.browser
def test_a_browser_shows_the_page_on_a_desk_and_a_phone(analysis, tmp_path):
    chromium = shutil.which("chromium")
    from playwright.sync_api import sync_playwright

    path, events = tmp_path / "report.html", []
    analysis.to_html(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page()
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(path.as_uri())
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            sizes = page.locator("svg text").evaluate_all(
                "all => all.map(text => text.getBoundingClientRect())"
            )
            assert all(size["left"] >= 0 and size["right"] <= width for size in sizes)
            assert min(max(size["width"], size["height"]) for size in sizes) >= 8
        assert page.locator(".heat tbody th").all_inner_texts() == ["rows", *AWKWARD]
        assert not page.locator(".scores").is_visible()
        page.get_by_text("All scores").click()
        assert page.locator(".scores .chosen td").first.inner_text() == "3"
        page.set_content(f"<h2>Notebook</h2>{analysis._repr_html_()}")
        assert page.frame_locator("iframe").locator("h1").inner_text().startswith("3 clusters")
        assert page.frame_locator("iframe").get_by_label("Find a row").is_visible()
        assert page.locator("h2").evaluate("h => getComputedStyle(h).borderBottomWidth") == "0px"
        browser.close()
    assert events == [path.as_uri()]


def test_small_tables_name_their_rows(frame):
    names = [f"<i>${row}$" for row in range(len(frame))]
    found = gpuclust.analyze(frame.set_axis(names), 3, max_clusters=3, backend="numpy")
    text = Page(render(found)).text
    assert f"typical: {names[found.profile.typical_rows[0]]}" in text
    assert all(text.count(name) >= 2 for name in names)  # In its cluster, and at its leaf.


def map_texts(found):
    return Page(re.search("<svg.*?</svg>", render(found))[0]).texts


def test_the_map_names_its_dots_and_says_what_its_axes_mean():
    random = np.random.default_rng(0)
    size, tint = 3 * random.normal(size=(2, 12))
    table = pd.DataFrame({"length": size, "width": size + random.normal(size=12), "tint": tint})
    names = [f"<i>{letter}" for letter in "abcdefghijkl"]
    found = gpuclust.analyze(table.set_axis(names), 2, backend="numpy")
    texts = map_texts(found)
    assert set(names) <= set(texts)
    across, up = (text for text in texts if text.endswith("→"))
    for label, column, axis in (across, "length", 0), (up, "tint", 1):
        is_rising = np.corrcoef(table[column], found.coordinates[:, axis])[0, 1] > 0
        assert f"{'higher' if is_rising else 'lower'} {column}" in label


def test_a_map_of_two_columns_is_in_their_units():
    table = pd.DataFrame(np.random.default_rng(0).uniform([0, 500], [1, 900], (40, 2)))
    texts = map_texts(gpuclust.analyze(table.set_axis(["share", "price"], axis=1), 2))
    assert {"share", "price", "0.4", "700"} <= set(texts)


def test_the_head_of_the_page_holds_no_flags(frame):
    table = frame.assign(label=np.arange(90) % 3, region=np.arange(90) % 5)
    found = gpuclust.analyze(table, 3, max_clusters=3, backend="numpy")
    head, _, foot = Page(render(found)).text.partition("Choices made")
    assert "'label' helps to form the clusters." in head and "is used as an amount." in head
    assert all(flag in foot and flag not in head for flag in ("describe=", "types="))


@pytest.mark.browser
def test_a_reader_steps_through_k_and_finds_a_row(frame, tmp_path):
    from playwright.sync_api import sync_playwright

    names = [f"</script><!--<b>{row:02}" for row in range(len(frame))]
    found, two = (gpuclust.analyze(frame.set_axis(names), k, backend="numpy") for k in (3, 2))
    found.to_html(path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        page, errors = browser.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(path.as_uri())
        sizes, matches = page.locator("output").all()
        search, slider = page.get_by_label("Find a row"), page.get_by_role("slider")
        search.fill("<B>85")
        assert matches.inner_text() == f"{names[85]} (row 85) is in cluster 2."
        ring, dots = page.locator(".found circle"), page.locator("path.cut[stroke-linecap]").nth(2)
        assert dots.evaluate(IS_UNDER, ring.element_handle())
        slider.press("ArrowLeft")
        shares = ", ".join(f"{size / 90:.0%}" for size in two.sizes)
        assert sizes.inner_text().startswith(f"2 clusters would hold {shares} of the rows")
        assert matches.inner_text().endswith(f"is in cluster {two.labels[85]}.")
        assert page.locator(".other path").count() == 2 and not dots.is_visible()
        slider.press("ArrowRight")
        assert page.locator(".other path").count() == 0 and dots.is_visible()
        search.fill("nobody")
        assert (matches.inner_text(), ring.count(), errors) == ("No row matches.", 0, [])
        browser.close()
