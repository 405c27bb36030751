"""Find what the table calls its rows."""

import numpy as np

from gpuclust._frames.column_types import Column
from gpuclust.analysis.input.columns import Roles
from gpuclust.analysis.input.matrices import square_rows
from gpuclust.analysis.input.sheets import Sheet
from gpuclust_kernels.runtime import HostArray

MAY_HOLD_NAMES = ("identifier", "no distances", "not asked for")
LEAST_DISTINCT = 0.9


def row_names(sheet: Sheet, roles: Roles) -> HostArray | None:
    """The first text that tells the rows apart, in the index or in a column that is not used."""
    spare = [name for name, reason in roles.left_out.items() if reason in MAY_HOLD_NAMES]
    columns = [sheet.index, *(column for name, column in sheet.columns.items() if name in spare)]
    for column in filter(None, columns):
        if holds_names(column, ~sheet.blank_rows):
            return np.where(column.missing, "", column.cells)
    if not roles.used and sheet.has_names:  # Given distances are headed by their rows' names.
        others = {*roles.left_out, *(variable.name for variable in roles.described)}
        names = np.full(sheet.n_rows, "", object)
        names[square_rows(sheet)] = [name for name in sheet.columns if name not in others]
        return names
    return None


def row_texts(sheet: Sheet, roles: Roles) -> HostArray | None:
    """What says most about each row: the longest text that was left out, or else its name."""
    spare = (n for n, why in roles.left_out.items() if why in (*MAY_HOLD_NAMES, "free text"))
    columns = (sheet.columns[name] for name in spare if name in sheet.columns)
    texts = [np.where(c.missing, "", c.cells) for c in columns if c.type == "nominal"]
    texts = [each for each in texts if all(isinstance(cell, str) for cell in each)]
    return max(texts, key=lambda each: sum(map(len, each))) if texts else row_names(sheet, roles)


def holds_names(column: Column, rows: HostArray) -> bool:
    if column.type != "nominal" or not all(isinstance(cell, str) for cell in column.cells[rows]):
        return False
    return len(set(column.cells[rows].tolist())) >= LEAST_DISTINCT * len(column.cells[rows])
