"""`save` keeps what users' models hold, and `load` refuses bad files quickly and clearly."""

import datetime as dt
import io
import json
import pickle
import random
import zipfile
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

import gpuclust
from gpuclust import load, prepare, save
from gpuclust._stored import archive
from gpuclust.estimators import AgglomerativeClustering, KLeaders, Standardiser
from support.stored_objects import NEW, OBJECTS, OWN_LINKAGE, OWN_METRIC, TABLES, X, lazy_leaders

WARSAW = ZoneInfo("Europe/Warsaw")
DAYS = pd.date_range("2024-03-30", periods=3, tz=WARSAW)
PANDAS = pd.DataFrame(
    {
        "number": [1.5, np.nan, np.inf],
        ("a", 1): pd.array([1, None, 3], "Int16"),
        7: pd.Categorical([2, None, 1], [2, 1, 0], ordered=True),
        DAYS[0]: DAYS,
        "objects": np.array(["x", None, 3], object),
        "text": pd.array(["é", None, "\ud7ff"], "string"),
        "inferred": ["a", None, "b"],
        "bins": pd.cut([1, 5, 9], 2),
        "flag": pd.array([True, None, False], "boolean"),
        "month": pd.period_range("2024-01", periods=3, freq="M"),
        "wait": pd.to_timedelta([1, None, 3], "s"),
        "arrow": pd.array([1.5, None, 2], "float32[pyarrow]"),
        "arrow text": pd.array(["a", None, "b"], "utf8[pyarrow]"),
        "sparse": pd.arrays.SparseArray([0, 2.5, np.nan], fill_value=0),
    }
).set_axis(pd.MultiIndex.from_arrays([["p", "p", None], DAYS], names=["who", None]))
POLARS = pl.DataFrame(
    {
        "number": pl.Series([1.5, np.nan, 2], dtype=pl.Float32),
        "count": [1, None, 2**62],
        "text": ["a", None, "b"],
        "kind": pl.Series(["a", None, "b"], dtype=pl.Categorical),
        "size": pl.Series(["S", None, "L"], dtype=pl.Enum(["S", "M", "L"])),
        "day": [dt.date(2024, 1, 1), None, dt.date(1900, 1, 1)],
        "moment": pl.Series([1, None, 10**18 + 1]).cast(pl.Datetime("ns", "Europe/Warsaw")),
        "wait": [dt.timedelta(1), None, dt.timedelta(0, 5)],
        "price": [Decimal("1.50"), None, Decimal("2.25")],
        "flag": [True, None, False],
    }
)
VALUES = [
    *(2**80, -0.0, np.inf, np.nan, "\udc80", b"\0\xff", 1 - 2j, Path("cache"), UUID(int=5)),
    *(Decimal("1.10"), Fraction(1, 3), (1, ("a", None)), frozenset({1}), {(1, 2): {3}, 4: []}),
    *({"kind": "KLeaders", "array": 0}, dt.date(2024, 2, 29), dt.time(1, 2), dt.timedelta(-1, 5)),
    *(dt.datetime(2024, 10, 27, 2, 30, tzinfo=WARSAW, fold=1), dt.datetime(2024, 1, 1)),
    *(np.float32(0.1), np.float64("nan"), np.uint64(2**63), np.True_, np.str_("a"), np.bytes_("b")),
    *(np.datetime64("2024-01-01", "ns"), np.datetime64("NaT", "s"), np.timedelta64(3, "D")),
    *(np.dtype(np.float32), np.array(["a", "bc"]), np.array([[(1, 2), None]], object)),
    *(np.asfortranarray(X), np.empty((0, 3)), np.ma.masked_equal([1, 2], 2), pd.NA, pd.NaT),
    *(DAYS[2], pd.Timestamp("2024-01-01 00:00:00.000000001"), pd.Timestamp("2024-01-01 00:00+05")),
    *(pd.Timedelta(1), pd.Interval(1, 2, "left"), pd.Series({"a": 1.5, "b": 2}, name="w")),
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reloaded(model):
    save(model, "model")
    return load("model")


def through_a_file(value):
    return reloaded(KLeaders(init=value)).init


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_values_keep_their_type(value):
    again = through_a_file(value)
    assert (type(again), repr(again)) == (type(value), repr(value))


def test_frames_keep_their_types_and_names():
    for frame in PANDAS, PANDAS[:0], PANDAS[[]], pd.DataFrame(X), PANDAS[["objects"]]:
        pd.testing.assert_frame_equal(through_a_file(frame), frame, check_freq=False)
    polars.testing.assert_frame_equal(through_a_file(POLARS), POLARS, categorical_as_str=True)


@pytest.mark.parametrize("names", [[3, 1, 2], [("a", 1), ("a", 2), ("b", 1)], list(DAYS)])
@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_columns_are_still_matched_by_name(names, metric):
    found = gpuclust.kleaders(pd.DataFrame(X, columns=names), 3, metric=metric)
    new = pd.DataFrame(NEW, columns=names)
    assert_array_equal(reloaded(found).predict(new.iloc[:, ::-1]), found.predict(new))


def test_donors_in_polars():
    fit = prepare.fit_nearest(table := POLARS.select("count", "text", "size", "day", "flag")[::2])
    new = table.with_columns(pl.Series("size", [None, "S"], table["size"].dtype))
    polars.testing.assert_frame_equal(reloaded(fit).transform(new), fit.transform(new))


@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_goes_on_where_it_was(make):
    model = KLeaders(3, init="random", n_init=1, random_state=make(1)).fit(X)
    assert reloaded(model).random_state.random() == model.random_state.random()


def test_an_estimator_keeps_its_output_and_its_sparse_start():
    model = KLeaders(3, init=csr_array(X[:3])).set_output(transform="pandas").fit(X)
    pd.testing.assert_frame_equal((again := reloaded(model)).transform(NEW), model.transform(NEW))
    assert_array_equal(again.fit(X).labels_, model.labels_)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean"])
def test_a_fit_on_any_backend_loads_on_the_host(backend, metric):
    found = gpuclust.kleaders(backend.asarray(X), 3, metric=metric, backend=backend)
    again = reloaded(found)
    assert type(again.labels) is type(again.leaders) is np.ndarray
    assert again._label.backend != "cupy"
    assert_array_equal(again.predict(X), again.labels)


def test_lazy_labels_are_left_out():
    again = reloaded(found := lazy_leaders())
    assert_array_equal(again.predict(X), found.labels.compute())
    with pytest.raises(ValueError, match="lazy Dask collection"):
        np.asarray(again.labels)


def test_equal_models_give_equal_files():
    for name in "first", "second":
        save(gpuclust.kleaders(X, 3), name)
    assert Path("first").read_bytes() == Path("second").read_bytes()


def test_the_order_of_a_set_does_not_reach_the_file():
    save(KLeaders(init={0, 8}), "first")  # They share a slot, so the one that came first leads.
    save(KLeaders(init={8, 0}), "second")
    assert Path("first").read_bytes() == Path("second").read_bytes()


def test_a_link_and_permissions_outlast_saving():
    Path("target").touch(0o600)
    Path("model").symlink_to("target")
    assert reloaded(KLeaders(4)).n_clusters == 4
    assert Path("model").is_symlink() and Path("target").stat().st_mode & 0o777 == 0o600


def holding_itself():
    model = KLeaders()
    model.owner = [model]
    return model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gpuclust.kleaders(X, 3, metric=OWN_METRIC), "your own Metric 'own'.*pickle"),
        (lambda: AgglomerativeClustering(linkage=OWN_LINKAGE), r"\.linkage is your own Linkage"),
        (lambda: KLeaders(init=print), r"KLeaders\.init is a function"),
        (lambda: KLeaders(init=pl.Series([[1]])), "List is not supported"),
        (lambda: make_pipeline(Standardiser()), "is of type Pipeline"),
        (lambda: type("Mine", (KLeaders,), {})(), "subclass"),
        (TABLES["csv"][0], "is of type Table"),
        (lambda: "model", "model comes first"),
        (holding_itself, "holds itself"),
    ],
)
def test_what_is_not_plain_data_is_refused_and_the_old_file_stays(make, message):
    Path("model").write_text("old")
    with pytest.raises(TypeError, match=message):
        save(make(), "model")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("model", "old")]


def test_a_failed_write_leaves_the_old_file(monkeypatch):
    def fill_the_disk(*arguments, **options):
        raise OSError("No space left on device")

    Path("model").write_text("old")
    monkeypatch.setattr(archive.npy, "write_array", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save(gpuclust.kleaders(X, 3), "model")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("model", "old")]


def members_of(name):
    save(OBJECTS[name][0](), "model")
    with zipfile.ZipFile("model") as file:
        return {member: file.read(member) for member in file.namelist()}


def write_members(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile("model", "w", compression) as file:
        for name, content in members.items():
            file.writestr(name, content)


def as_npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def header_for(shape, dtype="<f8"):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream := io.BytesIO(), header)
    return stream.getvalue()


def manifest_with(model, version=1):
    return {"manifest.json": f'{{"format":"gpuclust model","version":{version},"model":{model}}}'}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (manifest_with("null", 99), "format 99.*Upgrade gpuclust"),
        (manifest_with("null", '"1"'), "damaged"),
        (manifest_with("[]"), "holds no model"),
        ({"manifest.json": "{}"}, "not a saved gpuclust model"),
        (manifest_with("[" * 200 + "]" * 200), "nested too deeply"),
        (manifest_with("[" * 10**5 + "]" * 10**5), "damaged"),
        (manifest_with('{"kind":"os:system","fields":{}}'), "unknown kind"),
        (manifest_with('{"kind":"Metric","fields":{"name":"a","step":1}}'), "wrong fields"),
        (manifest_with('{"kind":"KLeaders","fields":{}}'), "wrong fields"),
        (manifest_with('[{"array":0},{"array":0}]'), "damaged"),
        ({"0.npy": header_for((10**13,))}, "0.npy does not hold"),
        ({"0.npy": header_for((10**13, 0))}, "0.npy does not hold"),
        ({"0.npy": header_for((10**8, 0))}, "0.npy does not hold"),
        ({"0.npy": header_for((10**8,), "<U0")}, "0.npy does not hold"),
        (manifest_with('{"type":"decimal","parts":["1e9999999"]}'), "exponent"),
        (manifest_with('{"kind":"Table","fields":{}}'), "unknown kind"),
        ({"0.npy": as_npy(np.array([print]))}, "0.npy does not hold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_members(changes, message):
    write_members(members_of("means") | changes)
    with pytest.raises(ValueError, match=message):
        load("model")


def test_foreign_compressed_and_oversized_files(monkeypatch):
    write_members(members_of("means") | {"0.npy": bytes(10**7)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        load("model")
    np.savez("arrays", X)
    Path("pickle").write_bytes(pickle.dumps(KLeaders()))
    Path("empty").touch()
    for name, message in ("arrays.npz", r"model\.$"), ("pickle", "a pickle"), ("empty", "not a"):
        with pytest.raises(ValueError, match=message):
            load(name)
    save(KLeaders(), "model")
    monkeypatch.setattr(archive, "BYTES_PER_JSON_BYTE", 10**15)
    with pytest.raises(MemoryError, match="Loading this model needs"):
        load("model")


def test_damage_is_noticed_or_harmless():
    save(OBJECTS["gower medoids"][0](), "good")
    good, draw = Path("good").read_bytes(), random.Random(0)
    for end in range(4, len(good), 97):
        Path("model").write_bytes(good[:end])
        with pytest.raises(ValueError, match="damaged or cut short"):
            load("model")
    for _ in range(300):
        damaged = bytearray(good)
        damaged[draw.randrange(len(good))] ^= 1 << draw.randrange(8)
        Path("model").write_bytes(damaged)
        try:
            model = load("model")
        except ValueError as error:
            assert str(error).startswith("model is ")
        else:
            save(model, "model")
            assert Path("model").read_bytes() == good


RESHAPINGS = [
    *(lambda a: a[:0], lambda a: a[..., :-1], lambda a: np.concatenate([a, a], -1)),
    *(lambda a: a[None], lambda a: a.astype(np.float16), lambda a: a.astype(np.uint8)),
]


@pytest.mark.parametrize("name", ["gower medoids", "binary medoids", "fuzzy", "analysis by cosine"])
def test_arrays_that_compiled_loops_trust_must_fit(name):
    members, trusted = members_of(name), []

    def note(node):
        if node.get("kind") == "Rows":
            trusted.extend(node["fields"]["blocks"]["parts"])
        if field := {"FuzzyPartition": "_centres", "LabelledRows": "values"}.get(node.get("kind")):
            trusted.append(node["fields"][field])
        return node

    json.loads(members["manifest.json"], object_hook=note)
    member = max((f"{each['array']}.npy" for each in trusted), key=lambda each: len(members[each]))
    for reshape in RESHAPINGS:
        with np.errstate(all="ignore"):
            write_members(members | {member: as_npy(reshape(np.load(io.BytesIO(members[member]))))})
        with pytest.raises(ValueError, match="damaged"):
            load("model")


@pytest.mark.parametrize(
    ("name", "array_of"),
    [
        ("sparse KLeaders", lambda fields: fields["cluster_centers_"]),
        ("gower", lambda fields: dict(fields["values"]["parts"])["w"]),
    ],
)
def test_centres_and_weights_must_be_as_wide_as_the_rows(name, array_of):
    members = members_of(name)
    member = f"{array_of(json.loads(members['manifest.json'])['model']['fields'])['array']}.npy"
    for reshape in RESHAPINGS[2:4]:
        write_members(members | {member: as_npy(reshape(np.load(io.BytesIO(members[member]))))})
        with pytest.raises(ValueError, match="do not fit together"):
            load("model")
