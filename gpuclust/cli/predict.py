"""Give the rows of another table the clusters of a saved model."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuclust._core import aligned, counted, listed, printable
from gpuclust._core.options import predicting
from gpuclust._frames.column_types import Column
from gpuclust.analysis.input.columns import Variable
from gpuclust.analysis.input.sheets import folded
from gpuclust.analysis.model.classifying import RowClassifier
from gpuclust.analysis.result import Analysis, FolderAnalysis
from gpuclust.cli import folder
from gpuclust.cli.reading_options import add_reading_options, given_for_reading, read_from
from gpuclust.cli.writing import print_outcome, write_table
from gpuclust.saving import load
from gpuclust.tables import Table
from gpuclust_kernels.runtime import HostArray

Model = Analysis | FolderAnalysis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="what gpuclust cluster --save wrote")
    add("file", type=Path, metavar="FILE", help="a table, or a folder of Parquet files")
    add("-o", "--output", type=Path, metavar="OUT", help="write the table with a cluster column")
    add("--json", action="store_true", help="print the result as JSON instead of text")
    add_reading_options(parser)


@predicting()
def run(arguments: argparse.Namespace) -> int:
    model, output = load_analysis(arguments.model), arguments.output
    if output and output.exists() and output.samefile(arguments.model):
        raise ValueError(f"{output} is the model. Choose another name.")
    facts: dict[str, Any] = {"warnings": []}
    if arguments.file.is_dir():
        counts = label_folder(model, arguments)
        written, losses = folder.wrote_labels(output), list[str]()
    else:
        table = read_from(arguments)
        if output:
            table.check_output(output)
        labels, facts["warnings"] = label_table(model, table)
        counts = np.bincount(labels + 1, minlength=len(model.profile.sizes) + 1)
        if arguments.json:
            facts["labels"] = [None if label < 0 else label for label in labels.tolist()]
        written, losses = write_table(table, output, labels)
    n_without, *sizes = counts.tolist()
    facts |= {"n_rows": n_without + sum(sizes), "n_without_cluster": n_without, "sizes": sizes}
    result = facts if arguments.json else as_text(model, facts, arguments.file)
    print_outcome(result, written, losses)
    return 0


def load_analysis(path: Path) -> Model:
    if not isinstance(model := load(path), Model):
        raise ValueError(
            f"{path} holds a {type(model).__name__}, which is for gpuclust.load in Python. Give "
            "predict a model from gpuclust cluster --save, or a saved result of analyze."
        )
    return model


def label_folder(model: Model, arguments: argparse.Namespace) -> HostArray:
    folder.refuse_unfit(given_for_reading(arguments))
    folder.require_libraries()
    from gpuclust.analysis.parquet.predicting import predict_folder

    return predict_folder(model, used_columns(model), arguments.file, arguments.output)


def used_columns(model: Model) -> list[str]:
    return model.used if isinstance(model, FolderAnalysis) else [c.name for c in model.columns]


def with_fitted_names(table: Table, used: list[str]) -> Table:
    """As in the options, a name may be in any letter case, if only one column fits."""
    renaming = {}
    for name in set(used).difference(table.frame.columns):
        alike = [each for each in table.frame.columns if folded(each) == folded(name)]
        if len(alike) == 1 and alike[0] not in used:
            renaming[alike[0]] = name
    problems = {renaming.get(name, name): why for name, why in table.problems.items()}
    return replace(table, frame=table.frame.rename(columns=renaming), problems=problems)


def label_table(model: Model, table: Table) -> tuple[HostArray, list[str]]:
    """Warns too, as an empty column, a new category or another unit moves rows without an error."""
    table, warnings = with_fitted_names(table, used_columns(model)), list[str]()

    def watch(variable: Variable, column: Column) -> None:
        if doubt := doubt_about(variable, column.cells[column.filled]):
            warnings.append(f"The column {variable.name!r} {doubt}.")

    if isinstance(classifier := model._classifier, RowClassifier):
        return classifier.predict(table, watch), warnings
    return classifier.predict(table), warnings


def doubt_about(variable: Variable, cells: HostArray) -> str | None:
    if not len(cells):
        return "is empty, so the clusters come from the others"
    if variable.is_text:
        known = set(variable.feature.labels)
        if new := Counter(cell for cell in cells.tolist() if cell not in known):
            rows = counted(new.total(), "row")
            return f"has {listed(list(new))} in {rows}, which the fit never saw"
    elif variable.span is not None:
        low, high = variable.span
        # Of rows like the n fitted ones, only 2 in n + 1 are expected outside.
        if 2 * (n_outside := np.count_nonzero((cells < low) | (cells > high))) > len(cells):
            rows = counted(int(n_outside), "row")
            return f"is outside the fit's range, {low:g} to {high:g}, in {rows}. Check its unit"
    return None


def as_text(model: Model, facts: dict[str, Any], file: Path) -> str:
    """The fit's shares stand beside the new ones, to show any drift."""
    sizes, fitted, profile = np.array(facts["sizes"]), model.profile.sizes, model.profile
    shares, fitted_shares = sizes / max(sizes.sum(), 1), fitted / fitted.sum()
    rows = [["cluster", "rows", "share", "in the fit", ""]] + [
        [str(label), f"{size:,}", f"{shares[label]:.0%}", f"{fitted_shares[label]:.0%}", words]
        for label, (size, words) in enumerate(zip(sizes, profile.descriptions, strict=True))
    ]
    clusters = counted(len(sizes), "cluster") + (f" of {model.source}" if model.source else "")
    title = f"{file}: {counted(facts['n_rows'], 'row')} in the {clusters}"
    notes = [f"Warning: {printable(warning)}" for warning in facts["warnings"]]
    if n_without := facts["n_without_cluster"]:
        or_noise = " or lay in noise" * (model._classifier.options.method == "hdbscan")
        notes.append(
            f"{counted(n_without, 'row')} had too many gaps{or_noise}, and got no cluster."
        )
    return "\n\n".join([printable(title), aligned(rows, ">>>><"), *notes])
