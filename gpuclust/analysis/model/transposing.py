"""Turn a table so that its columns are what is clustered."""

from dataclasses import replace

import numpy as np

from gpuclust._core import counted, listed
from gpuclust._frames.column_types import Column
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.input.columns import choose_columns, encode
from gpuclust.analysis.input.naming import row_names
from gpuclust.analysis.input.sheets import Sheet
from gpuclust.analysis.model.scaling import fit_transform
from gpuclust.analysis.options import Options

FOR_ROWS = "describe", "select", "weights", "centre_rows"


def transposed(sheet: Sheet, options: Options, log: Log) -> tuple[Sheet, Options]:
    """The options that pick, read and scale columns apply before the turn, and the rest after."""
    if unfit := [name for name in FOR_ROWS if name in options.given()]:
        raise ValueError(f"{options.flag(unfit[0])} does not go with {options.flag('transpose')}.")
    roles = choose_columns(sheet, options, log)
    roles = roles.dropping({v.name: "categories" for v in roles.used if v.type == "nominal"})
    if len(used := [variable.name for variable in roles.used]) < 2:
        raise ValueError(f"The table has {counted(len(used), 'column')} of numbers to cluster.")
    others = [*roles.left_out, *(variable.name for variable in roles.described)]
    reason = AS_ASKED + f"; left out: {listed(others)}" * bool(others)
    log.chose("units", f"Turn the table, so that its {len(used):,} columns are the rows", reason)
    codes = encode(sheet, roles.used, options)
    roles = replace(roles, used=[replace(variable, type="numeric") for variable in roles.used])
    upright = replace(options, transpose=False)
    rows = fit_transform(codes, roles, options.metric or "euclidean", upright, log)(codes)
    names = row_names(sheet, roles)
    is_named = names is not None and len(set(names)) == len(names)
    headings = names if is_named and names is not None else map(sheet.locate, range(len(rows)))
    columns = {name: Column(name, row, "numeric") for name, row in zip(headings, rows, strict=True)}
    index = Column("column", np.array(used, object), "nominal")
    turned = Sheet(columns, False, True, locate=lambda row: f"column {used[row]!r}", index=index)
    options = replace(options, columns=(), ignore=(), types={}, missing_values=(), scale=None)
    return turned, replace(options, verbatim=True)
