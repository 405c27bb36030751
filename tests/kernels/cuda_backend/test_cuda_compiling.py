"""NVIDIA's own compiler accepts every kernel. This needs no GPU and no driver."""

import ast
import re
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from gpuclust._measuring.metrics import read_rows
from gpuclust_kernels.cuda_backend import translating
from gpuclust_kernels.cuda_backend.assignment import RELABELLING_CODE
from gpuclust_kernels.cuda_backend.filtering import (
    NEAREST,
    ROUNDING_CODE,
    SHORTLIST,
    filter_code,
    tiling_for,
)
from gpuclust_kernels.cuda_backend.launcher import SELECTING
from gpuclust_kernels.cuda_backend.leaders import MOVING_CODE, SPLITTING_CODE
from gpuclust_kernels.cuda_backend.pairwise import code_of, measuring_kernel, tile_for
from gpuclust_kernels.cuda_backend.pruning import BOX_CODE
from gpuclust_kernels.cuda_backend.refining import SECOND_CODE
from gpuclust_kernels.cuda_backend.schedules import GREEDY_CODE
from gpuclust_kernels.cuda_backend.searching import WIDE_TILE
from gpuclust_kernels.cuda_backend.seeding import FLAGGING, SAVINGS_CODE
from gpuclust_kernels.cuda_backend.shortlists import LIST_CODE
from gpuclust_kernels.cuda_backend.templates import (
    FOLDER,
    LARGE_TILE,
    ONE_QUERY_TILE,
    OPTIONS,
    SQUARE_TILE,
    Kernel,
    TileShape,
)
from gpuclust_kernels.cuda_backend.translating import constants, metric_code
from gpuclust_kernels.formulas.distances import EUCLIDEAN, METRICS
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.formulas.tracing import OPERATIONS
from support.custom_metrics import MIXED

pytestmark = pytest.mark.nvrtc

CUPYS_OPTIONS = "--std=c++17", "-ftz=true", "--device-as-default-execution-space"
SMALLEST_TILE = constants(RESIDENT=1) + TileShape(across=16, span=1).code
"""Holds one copy of a metric's formulas, and so compiles them soonest."""

EUCLIDEAN_CODE = metric_code(EUCLIDEAN, (), ("real",))
CENTROID_CODE = translating.centroid_code(LINKAGES["ward"])
UPDATE_CODE = translating.linkage_code(LINKAGES["ward"])
ALONE, IN_TWOS = constants(RESIDENT=1), constants(RESIDENT=2)
TILES = [SQUARE_TILE.code, ONE_QUERY_TILE.code]
FINE, COARSE = (filter_code(SHORTLIST, halves, True, True) for halves in (False, True))
PLAIN = filter_code(NEAREST, True, False, False)
SCREENS = "screen_halves", "screen_points", "screen_pairs", "mirror_halves", "mirror_points"
SCREENS += ("screen_fine_pairs",)
MEASURING = [each + SQUARE_TILE.code + EUCLIDEAN_CODE for each in (IN_TWOS, ALONE)]
VARIANTS = {
    "confirm_nearest": [SQUARE_TILE.code + constants(SQUARED=1) + PLAIN + EUCLIDEAN_CODE],
    "find_pairs": [SQUARE_TILE.code + EUCLIDEAN_CODE],
    "flag_near_tiles": [EUCLIDEAN_CODE],
    "measure_listed": [SQUARE_TILE.code + EUCLIDEAN_CODE],
    "pool_pairs": MEASURING,
    "list_screened": [SQUARE_TILE.code + constants(LENGTH=8, SQUARED=1) + EUCLIDEAN_CODE],
    "mirror_halves": [tiling_for(width, True)[0].code + COARSE for width in (32, 384)],
    "mirror_points": [tiling_for(3, False)[0].code + FINE],
    "open_lists": [FINE],
    "read_lists": [FINE],
    "scale_limits": [PLAIN],
    "screen_pairs": [tiling_for(width, True)[0].code + PLAIN for width in (32, 384)],
    "screen_fine_pairs": [
        tiling_for(32, False)[0].code + filter_code(NEAREST, False, False, False)
    ],
    "merge_splits": [FINE],
    "round_points": [ROUNDING_CODE + COARSE, ROUNDING_CODE + FINE],
    "screen_halves": [tiling_for(32, True)[0].code + COARSE, tiling_for(64, True)[0].code + PLAIN],
    "screen_points": [tiling_for(3, False)[0].code + FINE],
    "select_flagged": [SELECTING.code],
    "sum_capped": MEASURING,
    "sum_own": MEASURING,
    "fill_distances": [IN_TWOS + LARGE_TILE.code + EUCLIDEAN_CODE, MEASURING[-1]],
    "fill_symmetric": [constants(SIDE=32)],
    "merge_centroids": [LIST_CODE + CENTROID_CODE],
    "rank_candidates": [LIST_CODE + CENTROID_CODE],
    "merge_rows": [UPDATE_CODE],
    "greedy_centroids": [GREEDY_CODE + LIST_CODE + CENTROID_CODE],
    "greedy_matrix": [GREEDY_CODE + ONE_QUERY_TILE.code + UPDATE_CODE],
    **{name: [FINE + BOX_CODE] for name in ("fit_bounding_boxes", "guess_limits", "mark_tiles")},
    "measure_own": [SQUARE_TILE.code + EUCLIDEAN_CODE],
    "confirm_second": [SECOND_CODE + EUCLIDEAN_CODE],
    "flag_helped": [FLAGGING.code],
    "sum_by_label": [SPLITTING_CODE],
    "move_rows": [MOVING_CODE],
    "relabel_rows": [RELABELLING_CODE],
    "sum_savings": [SAVINGS_CODE + EUCLIDEAN_CODE],
    "nearest_centroids": [tile + CENTROID_CODE for tile in TILES],
    "nearest_in_matrix": [WIDE_TILE.code, ONE_QUERY_TILE.code],
    "nearest_of_splits": [constants(ACROSS=32)],
    "nearest_rows": [tile + constants(SECOND=0) + EUCLIDEAN_CODE for tile in TILES],
}


@pytest.fixture(scope="module")
def nvrtc():
    from cupy_backends.cuda.libs import nvrtc

    return nvrtc


class Compiled(NamedTuple):
    ptx: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


def spilled_bytes(nvrtc, kernel, architecture):
    return compiled(nvrtc, kernel, architecture).spilled_bytes


@cache
def compiled(nvrtc, kernel, architecture):
    """Compile to machine code, and read the assembler's report."""
    program = nvrtc.createProgram(kernel.source(), f"{kernel.name}.cu", [], [])
    options = [*OPTIONS, *CUPYS_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"]
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    else:
        assert kernel.name.encode() in nvrtc.getCUBIN(program)
        log = nvrtc.getProgramLog(program)
        registers = int(re.search(r"Used (\d+) registers", log)[1])
        spilled = sum(map(int, re.findall(r"(\d+) bytes spill", log)))
        shared = sum(map(int, re.findall(r"(\d+) bytes smem", log)))
        return Compiled(nvrtc.getPTX(program).decode(), registers, spilled, shared)
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize(("end", "itemsize", "architecture"), [(0, 4, "sm_90"), (-1, 8, "sm_75")])
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.cu")))
def test_every_kernel_compiles_without_spills(nvrtc, name, end, itemsize, architecture):
    code = VARIANTS.get(name, [""])[end]  # Of two variants, each gets one of the architectures.
    assert spilled_bytes(nvrtc, Kernel(name, itemsize, code), architecture) == 0


@pytest.mark.parametrize(("itemsize", "architecture"), [(4, "sm_90"), (8, "sm_75")])
def test_the_search_for_the_second_nearest_compiles_without_spills(nvrtc, itemsize, architecture):
    code = SQUARE_TILE.code + constants(SECOND=1) + EUCLIDEAN_CODE
    assert spilled_bytes(nvrtc, Kernel("nearest_rows", itemsize, code), architecture) == 0


@pytest.mark.parametrize(("itemsize", "architecture"), [(4, "sm_75"), (8, "sm_90")])
@pytest.mark.parametrize("metric", [*METRICS.values(), MIXED], ids=lambda metric: metric.name)
def test_every_numeric_metric_compiles(nvrtc, metric, itemsize, architecture):
    kinds = ("real", "bits", "real", "real")[: len(metric.steps)]
    code = SMALLEST_TILE + metric_code(metric, ("w", "p", "total_weight"), kinds)
    assert spilled_bytes(nvrtc, Kernel("fill_distances", itemsize, code), architecture) == 0


@pytest.mark.parametrize(("dtype", "architecture"), [("float32", "sm_75"), ("float64", "sm_90")])
@pytest.mark.parametrize("name", ["jaccard", "gower"])
def test_binary_and_mixed_measures_compile(nvrtc, name, dtype, architecture):
    rows = read_rows(np.eye(3, dtype=dtype), name, {})
    kernel = Kernel("fill_distances", rows.dtype.itemsize, SMALLEST_TILE + code_of(rows))
    assert spilled_bytes(nvrtc, kernel, architecture) == 0


@pytest.mark.parametrize(
    ("name", "dtype", "params"),
    [
        ("euclidean", "float32", {}),
        ("cityblock", "float32", {}),
        ("block_average", "float64", {}),
        ("correlation", "float64", {"missing": "pairwise"}),
        ("yule", "float64", {"missing": "pairwise"}),
    ],
)
def test_the_fullest_tiles_fit_in_registers(nvrtc, name, dtype, params):
    X = np.eye(4, dtype=dtype)
    X[0, 1] = np.nan if params else 0
    rows = read_rows(X, name, params)
    kernel = measuring_kernel("fill_distances", rows, tile_for(rows))
    assert spilled_bytes(nvrtc, kernel, "sm_90") == 0


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("n_features", [32, 64, 128, 384])
@pytest.mark.parametrize("name", ["screen_halves", "mirror_halves"])
def test_every_width_fits_the_tensor_screens_registers(nvrtc, name, n_features, architecture):
    kernel = Kernel(name, 4, tiling_for(n_features, True)[0].code + COARSE)
    assert spilled_bytes(nvrtc, kernel, architecture) == 0


@pytest.mark.parametrize(("n_features", "spills"), [(64, 0), (96, 0), (128, 48)])
def test_two_blocks_of_the_screen_for_leaders_fit_a_multiprocessor(nvrtc, n_features, spills):
    kernel = Kernel("screen_halves", 4, tiling_for(n_features, True)[0].code + PLAIN)
    found = compiled(nvrtc, kernel, "sm_90")
    assert found.registers <= 128 and found.spilled_bytes <= spills
    assert found.shared_bytes <= 48 * 1024


@pytest.mark.parametrize("name", ["screen_halves", "mirror_halves", "screen_pairs"])
def test_wide_screens_copy_the_next_stage_while_they_multiply(nvrtc, name):
    """After a barrier come copies, and then products with no wait for those."""
    code = tiling_for(384, True)[0].code + (PLAIN if name == "screen_pairs" else COARSE)
    found = compiled(nvrtc, Kernel(name, 4, code), "sm_90")
    letters = {"bar.sync": "|", "cp.async.cg": "C", "cp.async.wait": "W", "mma.sync": "x"}
    order = "".join(letters[word] for word in re.findall("|".join(letters), found.ptx))
    assert len(re.findall(r"\|C+x{64}", order)) * 64 == order.count("x") > 0
    assert not found.spilled_bytes


def hot_kernel(name):
    """As a float32 Euclidean job compiles it."""
    return Kernel(name, 4, VARIANTS[name][0])


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize(
    "name", [*SCREENS, "fill_distances", "find_pairs", "pool_pairs", "sum_capped", "sum_own"]
)
def test_two_blocks_of_the_kernels_for_all_pairs_fit_a_multiprocessor(nvrtc, name, architecture):
    found = compiled(nvrtc, hot_kernel(name), architecture)
    assert found.registers <= 128 and not found.spilled_bytes
    if (name, architecture) != ("mirror_points", "sm_75"):  # Turing has only 64 kB to share.
        assert found.shared_bytes <= {"sm_75": 32, "sm_90": 48}[architecture] * 1024


@pytest.mark.parametrize(
    "name", ["screen_halves", "screen_points", "mirror_halves", "mirror_points"]
)
def test_floors_leave_room_for_two_blocks(nvrtc, name):
    halves = name.endswith("halves")
    code = tiling_for(32, halves)[0].code + filter_code(SHORTLIST, halves, False, True, True)
    found = compiled(nvrtc, Kernel(name, 4, code), "sm_90")
    assert found.registers <= 128 and not found.spilled_bytes


@pytest.mark.parametrize("name", ["screen_points", "mirror_points", "fill_distances"])
def test_the_next_stage_is_loaded_ahead_of_the_arithmetic(nvrtc, name):
    """After a barrier come loads, and then products with no store that would wait for the loads."""
    letters = {"bar.sync": "|", "ld.global": "L", "st.shared": "S", "fma.rn": "x"}
    ptx = compiled(nvrtc, hot_kernel(name), "sm_90").ptx
    order = "".join(letters[word] for word in re.findall("|".join(letters), ptx))
    assert re.search(r"\|L{4,}x{32}", order)


@pytest.mark.parametrize(
    ("name", "most"),
    [
        *((name, 0) for name in SCREENS),
        ("fill_distances", 0),
        ("find_pairs", 13),  # Converts the limits, and compares what is within them.
        ("sum_savings", 488),  # Four copies of 7 for each pair that saves, and the totals.
        ("move_rows", 10),  # Exact sums.
        ("nearest_rows", 4),  # One for each of a thread's queries, after its search.
        ("nearest_in_matrix", 4),
        ("merge_rows", 43),  # Three copies of Ward's update, which rounds as on the CPU.
    ],
)
def test_float64_instructions_of_float32_jobs(nvrtc, name, most):
    assert float64_instructions(compiled(nvrtc, hot_kernel(name), "sm_90").ptx) <= most


@pytest.mark.parametrize("name", ["confirm_nearest", "relabel_rows", "shrink_slacks", "move_rows"])
def test_an_iteration_of_k_means_takes_no_root_or_quotient_in_float64(nvrtc, name):
    """Each is one line of PTX, but tens of instructions."""
    ptx = compiled(nvrtc, Kernel(name, 4, VARIANTS.get(name, [""])[0]), "sm_90").ptx
    assert ".f64" in ptx and not re.search(r"(sqrt|div|rcp)\S*\.f64", ptx)


def float64_instructions(ptx):
    instructions = re.findall(r"^\s+(?:@\S+ )?(\w+)\S*\.f64", ptx, re.MULTILINE)
    return sum(each not in ("ld", "st", "mov", "selp") for each in instructions)


@pytest.mark.parametrize("name", ["sum_capped", "sum_own", "pool_pairs"])
def test_sums_of_float32_distances_take_float64_only_to_report(nvrtc, name, monkeypatch):
    """Without the second attempt, none is left before the barrier that ends the summing."""
    source = hot_kernel(name).source()
    assert "attempt(0.0);" in source
    monkeypatch.setattr(Kernel, "source", lambda _: source.replace("attempt(0.0);", ""))
    ptx = compiled(nvrtc, Kernel(name, 4, "first attempt"), "sm_90").ptx
    summing = ptx[ptx.index("bar.sync") : ptx.index("bar.red")]
    assert summing.count("fma.rn.ftz.f32") >= 32 and not float64_instructions(summing)
    assert "fma.rn.f64" not in ptx


@pytest.mark.parametrize("method", LINKAGES)
def test_every_linkage_compiles(nvrtc, method):
    kernel = Kernel("merge_rows", 4, translating.linkage_code(LINKAGES[method]))
    assert spilled_bytes(nvrtc, kernel, "sm_90") == 0


def test_every_operation_has_a_translation():
    assert set(translating.EXPRESSIONS) == OPERATIONS | {"fma"}


def test_formulas_of_integers_keep_pythons_precedence():
    tree = ast.parse("def f(a, b):\n    return (\n        a | b == 1  # Or not.\n    )").body[0]
    assert translating.integer_expression(tree) == "((a | b) == 1LL)"


@pytest.mark.parametrize(
    "body", ["return a // b", "return a < b < 2", "return a + 0.5", "a += 1; return a"]
)
def test_a_formula_of_integers_that_c_would_misread_is_refused(body):
    with pytest.raises(TypeError, match="no translation into C"):
        translating.integer_expression(ast.parse(f"def f(a, b): {body}").body[0])
