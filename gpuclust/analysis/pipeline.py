"""The steps of a cluster study, one after another."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust._core import ProgressChoice, counted, listed, on_callers_device
from gpuclust.analysis.findings import AS_ASKED, Log
from gpuclust.analysis.input import matrices
from gpuclust.analysis.input.columns import Roles, choose_columns
from gpuclust.analysis.input.naming import row_names
from gpuclust.analysis.input.sheets import Sheet, open_table, read_sheet, refuse_headings
from gpuclust.analysis.model import deciding, describing, explaining
from gpuclust.analysis.model.checking import Checks
from gpuclust.analysis.model.classifying import fit_classifier
from gpuclust.analysis.model.clustering import build_hierarchy, find_clusters, plan_procedure
from gpuclust.analysis.model.given import prepare_distances
from gpuclust.analysis.model.mapping import draw_map
from gpuclust.analysis.model.preparing import Prepared, prepare_rows
from gpuclust.analysis.model.transposing import transposed
from gpuclust.analysis.options import Options
from gpuclust.analysis.result import Analysis
from gpuclust.tables import Table
from gpuclust_kernels.runtime import HostArray, NonFiniteDistanceError


@on_callers_device
def analyze(
    table: Any,
    n_clusters: int | None = None,
    *,
    threshold: float | None = None,
    max_clusters: int | None = None,
    columns: Sequence[Hashable] = (),
    ignore: Sequence[Hashable] = (),
    describe: Sequence[Hashable] = (),
    types: Mapping[Hashable, Any] | None = None,
    missing_values: Sequence[float] = (),
    verbatim: bool = False,
    transpose: bool = False,
    select: str | int | None = None,
    gaps: str | None = None,
    centre_rows: bool = False,
    scale: str | None = None,
    weights: Mapping[Hashable, float] | str | None = None,
    metric: str | None = None,
    metric_params: Mapping[str, Any] | None = None,
    method: str | None = None,
    beta: float | None = None,
    refine: bool | None = None,
    tree_size: int | None = None,
    random_state: int = 0,
    backend: str = "auto",
    progress: ProgressChoice = None,
) -> Analysis:
    """Cluster the rows of a table, describe the clusters, and check them.

    What is left at None is chosen to suit the table. The result lists every choice.

    Parameters
    ----------
    table : path, pandas or Polars DataFrame, array_like, or what `gpuclust.tables.read` gives
        A row for each thing to cluster, with any categories and gaps.
    n_clusters : int, optional
        By default the number that the scores favour.
    threshold : float, optional
        Cut the tree at this height instead.
    max_clusters : int, optional
        The largest number to score. By default 10, or up to 66 if the rows point to more.
    columns, ignore, describe : sequences of names or positions
        The only columns to cluster on, those to leave out, and those to profile but not use.
    types : dict, optional
        For some columns, "numeric", "ordinal", "nominal", "binary", "asymmetric", or a list of
        levels from lowest to highest.
    missing_values : sequence of float
        Numbers that stand for gaps. Far codes such as -999 are found without it.
    verbatim : bool, default False
        Keep such far codes as numbers, spellings such as "Yes" and "yes" apart, and first rows
        that read like a survey's questions.
    transpose : bool, default False
        Cluster the columns instead, after choosing and scaling them.
    select : {"variation", "hellwig"} or int, optional
        Keep the columns that vary enough, that Hellwig's parametric method picks, or so many
        representatives of correlated groups.
    gaps : {"regression", "nearest", "pairwise", "drop"}, optional
        Fill gaps in, compare rows on the columns that both have, or set their rows aside.
    centre_rows : bool, default False
        Subtract each row's mean first, so that only its pattern counts.
    scale : {"standardise", "unitarise", "normalise", "none"}, optional
        As in `gpuclust.prepare`.
    weights : dict or {"variability", "correlation", "structure"}, optional
        Weights for some columns, the others having 1, or a rule of `gpuclust.features`.
    metric, metric_params : str and dict, optional
        Any metric of `pdist` with its parameters, or "precomputed" if the table holds distances.
    method : str, optional
        A method of `linkage`, "kleaders", "pam", "diana", "genie" or "hdbscan". By default Ward,
        unless another follows the sparse borders between groups far better.
    beta : float, optional
        That of the method "flexible", by default -0.25.
    refine : bool, optional
        Improve the tree's cut by k-leaders. By default for Ward, unless there is a threshold.
    tree_size : int, optional
        Build the tree on a random sample of so many rows, and then assign the others.
    random_state : int, default 0
        The seed of all samples.
    backend : {"auto", "numpy", "numba", "cupy"}, default "auto"
        Where to compute.
    progress : bool or callable, optional
        Whether to show a bar, which long jobs do by default, or a function `f(done, total)`.

    Returns
    -------
    Analysis
        The `labels`, whether the data `has_structure`, a `profile` of the clusters, and every
        choice with its reason. Print it for a summary. `to_html` writes the report, and `predict`
        labels new rows.

    Examples
    --------
    >>> import numpy as np
    >>> import gpuclust
    >>> X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [9]], 30, axis=0)
    >>> analysis = gpuclust.analyze(X, max_clusters=4)
    >>> analysis.n_clusters, analysis.has_structure
    (2, True)
    """
    arguments = dict(locals())
    del arguments["table"], arguments["progress"]
    reading = None if isinstance(table, Table) else ()
    return run_analysis(open_table(table), Options(**arguments), progress, reading)


def run_analysis(
    table: Any,
    options: Options,
    progress: ProgressChoice = None,
    reading: Sequence[str] | None = None,
) -> Analysis:
    """`reading` holds the command's words for how the file was read, if that is known."""
    options = options.checked()
    square = matrices.as_square(table, options) if options.metric == "precomputed" else table
    labelled = [str(name) for name, kind in options.types.items() if str(kind) == "nominal"]
    sheet = read_sheet(square, labelled)
    refuse_headings(sheet, options, is_file=isinstance(table, Table))
    if sheet.n_rows < 2:
        raise ValueError(f"The table has {counted(sheet.n_rows, 'row')}, too few to cluster.")
    log, asked, given = Log(notes=list(sheet.notes)), options, sheet
    if options.transpose:
        sheet, options = transposed(sheet, options, log)
    if options.metric == "precomputed":
        prepared = prepare_distances(sheet, options, log)
    else:
        if options.metric is None:
            matrices.refuse_unannounced_distances(sheet, options)
        prepared = prepare_rows(sheet, choose_columns(sheet, options, log), options, log, progress)
        log_roles(prepared.roles, options, log)
    try:
        analysis = study(sheet, prepared, options, log, progress, int(isinstance(table, Table)))
    except NonFiniteDistanceError:
        raise ValueError(
            f"The {prepared.metric_name} distance of two rows is undefined, as they have nothing "
            f"to compare. Try {options.flag('gaps', 'nearest')}, or another metric."
        ) from None
    if not isinstance(table, Table):
        return replace(analysis, command=asked.as_call())
    command = asked.as_call()
    if reading is not None:
        command = with_names(asked, given).as_command(str(table.path), reading)
    return replace(analysis, source=table.path.name, command=command)


def with_names(options: Options, sheet: Sheet) -> Options:
    """Positions count from 0 in Python and from 1 in the shell, but names are the same."""

    def spelt(column: Hashable) -> str:
        """A name with control codes could not be copied from the report."""
        name = sheet.find(column)
        number = str(sheet.headings.index(name) + 1) if name in sheet.headings else name
        return name if name.isprintable() or sheet.find(number) != name else number

    named: dict[str, Any] = {}
    for option, given in options.given().items():
        if option in ("columns", "ignore", "describe"):
            named[option] = tuple(map(spelt, given))
        elif option in ("types", "weights") and not isinstance(given, str):
            named[option] = {spelt(name): value for name, value in given.items()}
    return replace(options, **named)


def log_roles(roles: Roles, options: Options, log: Log) -> None:
    types = Counter(variable.type for variable in roles.used)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in types.most_common())
    others = "all but those left out" if roles.left_out or roles.described else "all there are"
    reason = AS_ASKED if options.columns else others
    log.chose("features", f"{counted(len(roles.used), 'column')}: {kinds}", reason)
    also = [variable.name for variable in roles.described]
    choice = "Means and shares" + (f", also of {listed(also)}" if also else "")
    log.chose("description", choice, "in the table's own units, without the gaps")


def study(
    sheet: Sheet,
    prepared: Prepared,
    options: Options,
    log: Log,
    progress: ProgressChoice,
    first: int,
) -> Analysis:
    """`first` is the number of the first row: 1 as a spreadsheet counts, or 0 as Python does."""
    procedure = plan_procedure(prepared, options, log)
    checks = Checks(procedure, build_hierarchy(procedure, options, log, progress), progress)
    survey = checks.survey(prepared, options)
    k = deciding.choose_count(survey, len(procedure), options, log)
    if survey and survey.suggestion.has_structure and prepared.metric_name == "precomputed":
        log.notes.append("Distances hide their columns, so skew or steps may pass for groups.")
    checks, tried = deciding.choose_method(checks, survey, k, options, log)
    procedure, hierarchy = checks.procedure, checks.hierarchy
    clusters = find_clusters(procedure, hierarchy, k, prepared.first_copies, options, log, progress)
    labels, placed = clusters.labels, clusters.labels >= 0
    widths, stability = checks.judge(clusters.filled, survey, log)
    clustered = prepared if placed.all() else prepared.among(placed)
    if n_noise := len(labels) - len(clustered.rows):
        log.chose("units", f"No cluster for {counted(n_noise, 'row')}", "HDBSCAN calls them noise")
    profile = describing.profile_of(sheet, clustered, labels[placed], options, first)
    uses = explaining.column_uses(clustered, profile, log)
    explaining.warn_of_repeats(clustered, uses, labels[placed], options, log)
    explaining.warn_of_weaknesses(clustered, uses, profile.sizes, stability, options, log)
    coordinates, map_shares = draw_map(procedure, prepared.metric_name, log)

    def in_table_order(values: HostArray, filler: float = np.nan) -> HostArray:
        spread = np.full((sheet.n_rows, *values.shape[1:]), filler)
        spread[prepared.rows] = values
        return spread

    tree, tree_rows, tree_labels = None, np.empty(0, np.intp), clusters.branches
    if hierarchy is not None:
        order = np.argsort(prepared.rows[hierarchy.leaves])
        tree, tree_rows = hierarchy.renumbered(order), prepared.rows[hierarchy.leaves[order]]
        tree_labels = clusters.branches[order]

    is_level = k is not None and procedure.method != "hdbscan"
    return Analysis(
        labels=in_table_order(labels, -1),
        row_names=row_names(sheet, prepared.roles),
        tree=tree,
        tree_rows=tree_rows,
        tree_labels=tree_labels,
        cut_height=hierarchy.height_for(k or 0) if hierarchy and is_level else options.threshold,
        choices=log.choices,
        columns=uses,
        described=[variable.name for variable in prepared.roles.described],
        left_out=prepared.roles.left_out,
        warnings=log.warnings,
        notes=log.notes,
        candidates=survey.table if survey else [],
        suggested=survey.suggestion.k if survey else None,
        has_structure=survey.suggestion.has_structure if survey else None,
        silhouettes=in_table_order(np.where(placed, widths, np.nan)),
        stability=stability,
        profile=profile,
        values=in_table_order(prepared.values[:, : len(uses)]),
        coordinates=in_table_order(coordinates),
        map_shares=(float(map_shares[0]), float(map_shares[1])),
        source="",
        command="",
        known_groups=describing.known_groups(sheet, clustered, labels[placed], options),
        candidate_rows=prepared.rows[tried.rows],
        candidate_labels=tried.labels,
        links_cut=tried.links_cut,
        is_embedding=describing.is_embedding(sheet, prepared),
        is_transposed=options.transpose,
        _classifier=fit_classifier(sheet, prepared, procedure, clusters, options),
    )
