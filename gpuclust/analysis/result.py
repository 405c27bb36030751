"""The results of analyses: their findings, with the means to show them and to label new rows."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from gpuclust._core import on_callers_device
from gpuclust._stored.marking import stored
from gpuclust.analysis.findings import Findings, RowFindings
from gpuclust.analysis.model.classifying import DistanceClassifier, RowClassifier
from gpuclust.analysis.report import summary
from gpuclust_kernels.runtime import HostArray


@stored
@dataclass(frozen=True, eq=False, repr=False)
class Analysis(RowFindings):
    """What `analyze` found. Print it for a summary.

    Arrays with an entry for each row follow the table's order, and those with one for each cluster
    follow the labels.

    Attributes
    ----------
    labels
        Each row's cluster, from 0 for the largest. Rows that were set aside have -1.
    row_names
        What the table calls each row, or None if it has no text that tells them apart.
    tree
        SciPy's linkage matrix, or None if the method builds none. Leaf i is row i, unless rows were
        set aside or the tree is of a sample.
    tree_rows
        The table's row at each of the tree's leaves, ascending. Empty without a tree.
    tree_labels
        Each leaf's branch in the tree's own cut, under the label of the cluster that grew from it.
        It differs from `labels[tree_rows]` where refinement moved a row.
    cut_height
        A height at which the tree is cut so, or None without a tree.
    choices
        What was done in each step of the study, and why.
    columns
        The columns that were clustered on. Empty for given distances.
    described
        The columns that are only profiled.
    left_out
        The reason for each of the other columns.
    warnings
        Sentences on what to doubt in this result.
    notes
        Sentences that say which figures come from a sample, and the like.
    candidates
        The scores of each number of clusters that was tried. Empty if there are too few rows.
    suggested
        The number that those scores favour, even if another was asked for, or None.
    has_structure
        False if the rows are no better separated than chance explains, and None if not judged.
    silhouettes
        Each row's silhouette. NaN if it was set aside or not sampled, or with only one cluster.
    stability
        Each cluster's mean Jaccard overlap in resamples, or NaN if none drew from it.
    profile
        The clusters in the table's units, with the described columns. Its `typical_rows` are
        positions in the table.
    values
        The rows as they were measured, with a column for each of `columns`: scaled numbers, and
        codes for categories. NaN marks gaps and rows that were set aside.
    coordinates
        Each row's place on a two-dimensional map of the distances, or NaN if it was set aside.
    map_shares
        The part of the rows' variation that each of the map's axes shows.
    source
        The name of the file, or "" for a table in memory.
    command
        The shell command that reproduces this, or the Python call if there was no file.
    known_groups
        For each column in `describe` that holds groups, its cross table with the clusters.
    candidate_rows, candidate_labels
        The rows on which other numbers of clusters were tried, and their labels for 2, 3, ...
    links_cut
        For each method that competed, the best first, the share of close neighbours that it parts
        with 2, 3, ... clusters.
    is_embedding, is_transposed
        Whether typical rows describe the clusters, and whether the table's columns are the rows.
    """

    _classifier: RowClassifier | DistanceClassifier

    def __repr__(self) -> str:
        return summary.as_text(self)

    def amounts(self, position: int) -> HostArray:
        fit = cast(RowClassifier, self._classifier)
        factor, centre = fit.transform.factors[position], fit.transform.centres[position]
        is_lost = self.columns[position].type != "numeric" or fit.transform.centred[position]
        return self.values[:, position] / (np.nan if is_lost or not factor else factor) + centre

    def origin(self, position: int) -> Any:
        return cast(RowClassifier, self._classifier).variables[position].feature.origin

    def categories(self, position: int) -> tuple[Hashable, ...]:
        variable = cast(RowClassifier, self._classifier).variables[position]
        return () if variable.type == "ordinal" else variable.feature.labels

    def to_dict(self) -> dict[str, Any]:
        """Give the findings as `--json` prints them, with None for what is not known."""
        return summary.as_data(self)

    @on_callers_device
    def predict(self, table: Any) -> HostArray:
        """Give each row of a frame, an array or a file its cluster, or -1 if it lacks too much."""
        return self._classifier.predict(table)

    def save_figures(self, folder: str | PathLike[str]) -> list[Path]:
        """Write the report's figures as PNG and SVG files into a folder, and list them."""
        from gpuclust.analysis.report.figures import all_plates

        Path(folder).mkdir(exist_ok=True)
        plates = product(all_plates(self), ("png", "svg"))
        files = {Path(folder, f"{plate.name}.{suffix}"): plate for plate, suffix in plates}
        for path, plate in files.items():
            plate.save(path)
        return list(files)

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write the report: one page that needs no network."""
        from gpuclust.analysis.report.page import render
        from gpuclust.tables import replacing

        page = render(self)
        with replacing(path) as draft:
            draft.write_text(page, "utf-8")

    def _repr_html_(self) -> str:
        from gpuclust.analysis.report.page import render_framed

        return render_framed(self)


@stored
@dataclass(frozen=True, eq=False, repr=False)
class FolderAnalysis(Findings):
    """What `gpuclust cluster` found in a folder of Parquet files. Print it for a summary.

    It holds nothing for single rows, so its size does not depend on their number.

    Attributes
    ----------
    source, choices, described, left_out, warnings, profile
        As in `Analysis`, but the profile's `typical_rows` count only the rows that have a cluster.
    n_rows
        The number of rows in the folder, with those that got no cluster.
    used
        The names of the columns that were clustered on.
    """

    n_rows: int
    used: list[str]
    _classifier: RowClassifier

    def __repr__(self) -> str:
        return summary.as_text(self)

    def to_dict(self) -> dict[str, Any]:
        """Give the findings as `--json` prints them."""
        return summary.as_data(self, columns=[{"name": name} for name in self.used])

    @on_callers_device
    def predict(self, table: Any) -> HostArray:
        """Give each row of a frame, an array or a file its cluster, or -1 if it has a gap."""
        return self._classifier.predict(table)
