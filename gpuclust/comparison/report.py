"""What a comparison of backends found."""

from __future__ import annotations

from dataclasses import dataclass

from gpuclust._core import aligned, counted
from gpuclust._stored.marking import stored


@stored
@dataclass(frozen=True)
class Check:
    """One job on one backend, beside the same job on the reference.

    Attributes
    ----------
    agrees
        The results are as alike as gpuclust promises.
    difference
        The largest relative difference in distances, sorted heights or the criterion.
    finding
        Whether trees and labels match, or what is wrong.
    seconds, reference_seconds
        The times, without compiling.
    data, job, backend
        The names of what was run, and where.
    """

    data: str
    job: str
    backend: str
    agrees: bool
    difference: float
    finding: str
    seconds: float
    reference_seconds: float


@stored
@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare_backends`. Print it for a table.

    Attributes
    ----------
    unavailable
        Why each backend that was left out could not run.
    notes
        What was done to the data, such as sampling its rows.
    reference
        The name of the backend that the others were compared with.
    checks
        A `Check` for each job on each of the others.
    """

    reference: str
    checks: list[Check]
    unavailable: dict[str, str]
    notes: list[str]

    @property
    def disagreements(self) -> list[Check]:
        return [check for check in self.checks if not check.agrees]

    @property
    def agrees(self) -> bool:
        """Something was compared, and nothing disagreed."""
        return bool(self.checks) and not self.disagreements

    def __bool__(self) -> bool:
        return self.agrees

    def __repr__(self) -> str:
        return f"<Comparison: {self._conclusion()}>"

    def __str__(self) -> str:
        lines = [self._table(), ""] if self.checks else []
        lines += self.notes
        lines += [f"Could not run {name}: {why}" for name, why in self.unavailable.items()]
        return "\n".join([*lines, self._conclusion()])

    def _table(self) -> str:
        header = "data", "job", "backend", "ms", f"{self.reference} ms", "difference", "result"
        rows = [
            (
                check.data,
                check.job,
                check.backend,
                f"{check.seconds * 1000:,.1f}",
                f"{check.reference_seconds * 1000:,.1f}",
                f"{check.difference:.0e}" if check.difference else "0",
                check.finding if check.agrees else f"DISAGREES: {check.finding}",
            )
            for check in self.checks
        ]
        return aligned([header, *rows], "<<<>>><")

    def _conclusion(self) -> str:
        if not self.checks:
            return "Nothing was compared, as fewer than two backends can run."
        failed, total = self.disagreements, counted(len(self.checks), "check")
        names = " and ".join(dict.fromkeys(check.backend for check in failed or self.checks))
        if failed:
            return f"{names} disagreed with {self.reference} in {len(failed)} of {total}."
        return f"{names} agreed with {self.reference} in all {total}."
