"""Read a table that holds the distances between its rows."""

from typing import Any

import numpy as np

from gpuclust._inputs import as_array, is_frame
from gpuclust._matrices import as_matrix, looks_like_distances
from gpuclust.analysis.columns import Roles, checked_numbers, fit_variable
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.options import Options
from gpuclust.analysis.preparing import Prepared, row_keys
from gpuclust.analysis.sheets import Sheet
from gpuclust.distance import squareform
from gpuclust.tables import Table
from gpuclust_kernels.aliases import HostArray
from gpuclust_kernels.arrays import spans
from gpuclust_kernels.memory import require_memory

FOR_OBSERVATIONS = (
    *("columns", "missing_values", "select", "gaps"),
    *("centre_rows", "scale", "weights", "metric_params"),
)
CELLS_PER_BAND = 1 << 20


def as_square(table: Any) -> Any:
    is_condensed = not (isinstance(table, Table) or is_frame(table))
    return squareform(table) if is_condensed and as_array(table, "table").ndim == 1 else table


def distance_columns(sheet: Sheet, count: int, options: Options) -> list[str]:
    """The last so many columns, as the rows' names may come before them."""
    others = {sheet.find(name) for name in (*options.ignore, *options.describe)}
    names = [name for name in sheet.columns if name not in others]
    if len(names) not in (count, count + 1):
        raise ValueError(
            f"The distances to {count:,} rows take as many columns, after one of names at most, "
            f"but there are {len(names):,}."
        )
    return names[-count:]


def read_distances(sheet: Sheet, names: list[str], options: Options) -> HostArray:
    route = "Pass the observations instead."
    require_memory(16 * sheet.n_rows * len(names), "Reading and sorting the distances", route)
    columns = [checked_numbers(sheet, sheet.columns[name], options) for name in names]
    for column in columns:
        sheet.refuse(column, ~(column.cells >= -1e-12), "which is no distance.")
    return np.array([column.cells for column in columns]).T


def prepare_distances(sheet: Sheet, options: Options, log: Log) -> Prepared:
    if unfit := [name for name in options.given() if name in FOR_OBSERVATIONS]:
        raise ValueError(f"{options.flag(unfit[0])} does not apply to given distances.")
    names = distance_columns(sheet, sheet.n_rows, options)
    D = read_distances(sheet, names, options)
    as_matrix(D)
    if not (D > 0).any():
        raise ValueError("All distances are 0, so there is nothing to cluster.")
    rows = np.argsort(row_keys(signatures(D)), kind="stable")
    D = D[np.ix_(rows, rows)]
    types = {sheet.find(name): kind for name, kind in options.types.items()}
    described = [
        fit_variable(sheet, sheet.columns[name], types.get(name), options, keep_numbers=False)
        for name in map(sheet.find, options.describe)
    ]
    rest = set(sheet.columns) - set(names) - {variable.name for variable in described}
    ignored = dict.fromkeys(map(sheet.find, options.ignore), "ignored")
    roles = Roles([], described, dict.fromkeys(sorted(rest), "no distances") | ignored, False)
    log.chose("units", f"All {len(D):,} rows", "each has its distances")
    log.chose("measure", "The given distances", AS_ASKED)
    return Prepared(roles, rows, D[:, :0], D, None, np.empty(0), "precomputed", "precomputed")


def signatures(D: HostArray) -> HostArray:
    """A few numbers for each row that do not depend on the order of the others."""
    bands = (np.sort(D[band], axis=1) for band in spans(len(D), CELLS_PER_BAND // len(D)))
    step = max(1, len(D) // 16)
    return np.vstack([np.column_stack([b.cumsum(axis=1)[:, -1], b[:, 1::step]]) for b in bands])


def refuse_unannounced_distances(sheet: Sheet, options: Options) -> None:
    last = list(sheet.columns.values())[-sheet.n_rows :]
    is_square = 0 <= len(sheet.columns) - sheet.n_rows <= 1
    is_numeric = is_square and all(column.cells.dtype.kind in "iuf" for column in last)
    if is_numeric and looks_like_distances(np.array([column.cells for column in last], float)):
        raise ValueError(
            "The table looks like a matrix of distances. If it is one, pass "
            f"{options.flag('metric', 'precomputed')}, and otherwise "
            f"{options.flag('metric', 'euclidean')}."
        )
