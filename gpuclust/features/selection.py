"""The result of choosing features."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust._core import aligned, as_array, is_frame, like_input
from gpuclust._core.reprs import short_repr
from gpuclust._frames.columns import take_columns
from gpuclust._stored.marking import stored
from gpuclust_kernels.runtime import namespace_of


@stored
@short_repr
@dataclass(frozen=True, eq=False)
class Selection:
    """The outcome of a feature selection. Print it for a table of the reasons.

    Features go by their names, or by their positions if they have none.

    Attributes
    ----------
    kept
        The chosen features, in the table's order.
    reasons
        Why each feature was kept or dropped.
    scores
        The number that decided on each feature. Each method says which that is.
    """

    kept: list[Hashable]
    reasons: dict[Hashable, str]
    scores: dict[Hashable, float]

    @property
    def dropped(self) -> list[Hashable]:
        kept = set(self.kept)
        return [name for name in self.reasons if name not in kept]

    def transform(self, table: Any) -> Any:
        """Take the kept columns: of a frame by name, and of an array by position.

        Parameters
        ----------
        table : DataFrame or array_like
            Rows with the columns that were chosen from.

        Returns
        -------
        DataFrame or array
            The same rows, with only the kept columns.
        """
        if not self.kept:
            raise ValueError("No feature was kept. Lower the threshold.")
        if is_frame(table):
            return take_columns(table, self.kept, "table")
        array, kept = as_array(table, "table"), set(self.kept)
        if array.ndim != 2 or array.shape[1] != len(self.reasons):
            raise ValueError(
                f"table must have the {len(self.reasons)} columns that were chosen from, but has "
                f"shape {array.shape}."
            )
        xp, positions = namespace_of(array), np.flatnonzero([name in kept for name in self.reasons])
        return like_input(xp.take(array, like_input(positions, array), axis=1), table)

    def __str__(self) -> str:
        kept = set(self.kept)
        rows = [
            [str(name), "kept" if name in kept else "dropped", reason]
            for name, reason in self.reasons.items()
        ]
        return aligned(rows, "<<<")
