"""Turn a table into complete rows of comparable numbers."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuclust._tables.columns import find_columns, read_numbers, reason_to_leave_out
from gpuclust._tables.reading import Table
from gpuclust._text import counted, listed
from gpuclust.prepare import Scaling, standardise, unitarise
from gpuclust_kernels.aliases import HostArray

SUMMARY_LABEL = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
FEWEST_SUMMED_ROWS = 5


@dataclass(frozen=True)
class Features:
    """The numbers to cluster on.

    Attributes
    ----------
    values
        The complete rows, in their original units. No column is constant.
    complete
        Which of the table's rows those are.
    left_out
        The names of the other columns, under the reason for leaving them out.
    """

    names: list[str]
    values: HostArray
    complete: HostArray
    left_out: dict[str, list[str]]

    @cached_property
    def scaling(self) -> Scaling:
        """Standardise, but code a column of two values as 0 and 1, and leave it at that."""
        return standardise(unitarise(self.values).values)


def select_features(
    table: Table,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    decimal: str | None = None,
) -> Features:
    """Use the named columns, or else all that hold measurements."""
    names, ignored = table.names, find_columns(table, ignore)
    left_out, chosen = defaultdict(list), []
    for index in find_columns(table, columns) or range(len(names)):
        if index in ignored:
            left_out["ignored"].append(names[index])
        elif not columns and (reason := reason_to_leave_out(names[index], table.column(index))):
            left_out[reason].append(names[index])
        else:
            chosen.append(index)
    if not chosen:
        found = "; ".join(f"{reason}: {listed(each)}" for reason, each in left_out.items())
        raise ValueError(
            f"No column holds measurements ({found}). Name numeric columns with --columns, or "
            "pass --delimiter if the file is split in the wrong places."
        )
    values, names = read_numbers(table, chosen, decimal), [names[index] for index in chosen]
    refuse_summary_row(table, values)
    complete = complete_rows(names, values)
    values = values[complete]
    varies = np.ptp(values, axis=0) > 0
    if not varies.any():
        raise ValueError(f"There is nothing to cluster, as no two rows differ in {listed(names)}.")
    for name in np.array(names, object)[~varies]:
        left_out["constant"].append(name)
    return Features(list(np.array(names, object)[varies]), values[:, varies], complete, left_out)


def refuse_summary_row(table: Table, values: HostArray) -> None:
    """A last row of totals would become a cluster, and squeeze all the others together."""
    line, cells = table.rows[-1]
    is_labelled = any(
        SUMMARY_LABEL.fullmatch(cell) and table.column(index).count(cell) == 1
        for index, cell in enumerate(cells)
    )
    above, last = values[:-1], values[-1]
    sums_many = np.count_nonzero(above > 0, axis=0) >= FEWEST_SUMMED_ROWS
    is_sum = np.isclose(last, np.nansum(above, axis=0), rtol=1e-4, atol=0) & sums_many
    if is_labelled or is_sum.mean() > 0.5:
        raise ValueError(f"Line {line} looks like a total of the rows above it. Delete that line.")


def complete_rows(names: list[str], values: HostArray) -> HostArray:
    gaps = np.isnan(values)
    complete = gaps.sum(axis=1) == 0
    if complete.mean() < 0.5:
        worst = gaps.sum(axis=0).argmax()
        raise ValueError(
            f"Only {complete.sum():,} of {counted(len(values), 'row')} have a number in every "
            f"column. {names[worst]!r} has {counted(gaps[:, worst].sum(), 'gap')}: fill them in, "
            "or leave the column out with --ignore."
        )
    return complete
