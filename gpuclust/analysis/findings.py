"""What an analysis finds, as plain data: the steps write it, and the reports read it."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpuclust._stored.marking import stored
from gpuclust.validate import Candidate, CrossTable, Profile
from gpuclust_kernels.runtime import HostArray

STEPS = (
    "units",
    "features",
    "gaps",
    "scaling",
    "measure",
    "method",
    "number of clusters",
    "description",
    "check",
)
AS_ASKED = "as asked"


@stored
class Choice(NamedTuple):
    """What was done in one of `STEPS`, and why. A step may have several choices, or none."""

    step: str
    choice: str
    reason: str


@stored
class ColumnUse(NamedTuple):
    """A column that the rows were clustered on.

    Attributes
    ----------
    type
        "numeric", "ordinal", "nominal", "binary" or "asymmetric".
    share
        Its part of the distance between two rows, on average. The shares add up to 1.
    explained
        The part of its own variation that lies between the clusters, from 0 to 1.
    gaps
        Its number of missing cells in the clustered rows.
    """

    name: str
    type: str
    share: float
    explained: float
    gaps: int


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """What is known of the clusters of any table, even one past memory. See `Analysis`."""

    source: str
    choices: list[Choice]
    described: list[str]
    left_out: dict[str, str]
    warnings: list[str]
    profile: Profile

    @property
    def sizes(self) -> HostArray:
        return self.profile.sizes.copy()

    @property
    def n_clusters(self) -> int:
        return len(self.profile.sizes)


@dataclass(frozen=True, eq=False, repr=False)
class RowFindings(Findings):
    """What is known of each row of a table in memory, and the checks. See `Analysis`."""

    labels: HostArray
    row_names: HostArray | None
    tree: HostArray | None
    tree_rows: HostArray
    tree_labels: HostArray
    cut_height: float | None
    columns: list[ColumnUse]
    notes: list[str]
    candidates: list[Candidate]
    suggested: int | None
    has_structure: bool | None
    silhouettes: HostArray
    stability: HostArray
    values: HostArray
    coordinates: HostArray
    map_shares: tuple[float, float]
    command: str
    known_groups: dict[str, CrossTable]
    candidate_rows: HostArray
    candidate_labels: HostArray
    links_cut: dict[str, list[float]]
    is_embedding: bool
    is_transposed: bool

    @abstractmethod
    def amounts(self, position: int) -> HostArray:
        """One of `columns` in the table's units, with filled gaps. NaN unless it holds amounts."""

    @abstractmethod
    def origin(self, position: int) -> Any:
        """The date or duration from which those amounts count in seconds, or None."""

    @abstractmethod
    def categories(self, position: int) -> tuple[Hashable, ...]:
        """What the rising codes of one of `columns` stand for, if they have no order."""

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def n_moved(self) -> int:
        """How many rows refinement took out of their branch of the tree."""
        return int(np.count_nonzero(self.labels[self.tree_rows] != self.tree_labels))

    @property
    def cluster_silhouettes(self) -> HostArray:
        """Each cluster's mean silhouette, or NaN if none of its rows has one."""
        known = ~np.isnan(self.silhouettes)
        labels, k = self.labels[known], self.n_clusters
        with np.errstate(invalid="ignore"):
            return np.bincount(labels, self.silhouettes[known], k) / np.bincount(labels, None, k)


@dataclass
class Log:
    """Collects the choices and remarks while an analysis runs."""

    choices: list[Choice] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def chose(self, step: str, choice: str, reason: str) -> None:
        self.choices.append(Choice(step, choice, reason))
        self.choices.sort(key=lambda each: STEPS.index(each.step))
