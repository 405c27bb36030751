"""Describe the clusters: by their columns, by their typical rows, and beside known groups."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from gpuclust._core import excerpt, grouped, members_of
from gpuclust._frames.labels import as_grouping
from gpuclust.analysis.input.naming import row_texts
from gpuclust.analysis.input.sheets import Sheet, as_labels
from gpuclust.analysis.input.vectors import FEWEST_IN_AN_EMBEDDING
from gpuclust.analysis.model.preparing import Prepared
from gpuclust.analysis.model.scaling import mean_filled
from gpuclust.analysis.options import Options, as_word
from gpuclust.validate import CrossTable, Profile, cross_table
from gpuclust.validate.profiles import AVERAGE, describe, profile_columns
from gpuclust_kernels.runtime import HostArray

FEWEST_SEPARATE_COMPONENTS = 32
"""A narrower array is more often a table of measurements that has lost its names."""

N_EXAMPLES = 3
MOST_GROUPS, FEW_CODES = 100, 12


def profile_of(
    sheet: Sheet, prepared: Prepared, labels: HostArray, options: Options, first_row: int
) -> Profile:
    """Go through the rows in canonical order, so that sums and ties are the same for any file."""
    columns = []
    types: list[Hashable] = []
    for variable in (*prepared.roles.used, *prepared.roles.described):
        column = variable.read(sheet, options)
        column = replace(column, cells=column.cells[prepared.rows])
        if variable.type == "ordinal" and variable.is_text:
            types.append(variable.feature.labels)
        elif variable.type in ("numeric", "ordinal"):
            types.append("numeric")
        else:
            column = as_labels(column)
            types.append("nominal")
        columns.append(column)
    found = profile_columns(columns, types, as_grouping(labels))
    typical = found.typical_rows
    if prepared.metric_name == "precomputed":
        members = (np.flatnonzero(labels == cluster) for cluster in found.clusters)
        typical = np.array([m[prepared.values[np.ix_(m, m)].sum(axis=1).argmin()] for m in members])
    found = replace(found, typical_rows=prepared.rows[typical])
    if is_embedding(sheet, prepared):
        return by_examples(found, row_texts(sheet, prepared.roles), prepared, labels, first_row)
    return found


def is_embedding(sheet: Sheet, prepared: Prepared) -> bool:
    """Vectors are, or many columns. Named ones must hold fractions, unlike a survey's items."""
    fewest = FEWEST_IN_AN_EMBEDDING if sheet.vectors else FEWEST_SEPARATE_COMPONENTS
    if not prepared.roles.same_unit or len(prepared.roles.used) < fewest:
        return False
    is_nameless = bool(sheet.vectors) or sheet.is_array or not sheet.has_names
    return is_nameless or bool((prepared.codes % 1 > 0).any())


def by_examples(
    found: Profile, texts: HostArray | None, prepared: Prepared, labels: HostArray, first: int
) -> Profile:
    """Name the rows nearest to each mean, and then the traits of the described columns."""
    typical, descriptions = [], []
    by_column = grouped((trait.column, trait) for trait in found.traits)
    traits = [by_column[variable.name] for variable in prepared.roles.described]
    for cluster, members in enumerate(members_of(labels, len(found.sizes))):
        X = mean_filled(prepared.values[members])
        if prepared.metric_name == "cosine":
            X /= np.linalg.norm(X, axis=1, keepdims=True).clip(1e-300)
        order = np.linalg.norm(X - X.mean(axis=0), axis=1).argsort(kind="stable")
        rows = prepared.rows[members[order[: 10 * N_EXAMPLES]]].tolist()
        words = (f"row {r + first}" if texts is None else f'"{excerpt(texts[r])}"' for r in rows)
        also = describe(traits, cluster, len(members))
        examples = ", ".join(list(dict.fromkeys(words))[:N_EXAMPLES])
        descriptions.append(f"like {examples}" + f"; {also}" * (also != AVERAGE))
        typical.append(rows[0])
    return replace(found, typical_rows=np.array(typical), descriptions=descriptions)


def known_groups(
    sheet: Sheet, prepared: Prepared, labels: HostArray, options: Options
) -> dict[str, CrossTable]:
    """Numbers are groups if they are whole, and either few or counted from 0 or 1."""
    asked, tables = set(sheet.find_all(options.describe)), {}
    for variable in (each for each in prepared.roles.described if each.name in asked):
        column = variable.read(sheet, options)
        seen = ~column.missing[prepared.rows]
        groups, codes = np.unique(column.cells[prepared.rows[seen]], return_inverse=True)
        if column.holds_times or not 2 <= len(groups) <= min(MOST_GROUPS, len(codes) - 1):
            continue
        is_counted = variable.is_text or (groups[0] in (0, 1) and (np.diff(groups) == 1).all())
        if is_counted or (len(groups) <= FEW_CODES and not (groups % 1).any()):
            names = np.array(list(map(as_word, groups.tolist())), object)
            tables[variable.name] = replace(cross_table(labels[seen], codes), groups=names)
    return tables
