"""Hold other methods against the default one, and find how far to look in k."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpuclust.validate.agreement import adjusted_rand
from gpuclust.validate.borders import Links, least_dense_size
from gpuclust.validate.choosing import adds_large_cluster, default_min_size
from gpuclust.validate.null_references import count_large
from gpuclust.validate.procedure import NAMES, Procedure
from gpuclust_kernels.formulas.linkages import LINKAGES
from gpuclust_kernels.runtime import HostArray

RIVALS = "average", "genie", "hdbscan"
ALIKE = 0.9
"""An adjusted Rand index. Two methods that agree so well differ only in rows on the borders."""

TINY = "leaves a tiny cluster"

PROBED_ROWS, ROWS_PER_PROBED_CLUSTER = 1500, 8
PROBES = (*range(2, 11), 12, 14, 16, 18, 20, 23, 26, 30, 35, 40, 45, 50, 60, 80)
CLEAR_FALL = 0.95


def peak_of_silhouettes(procedure: Procedure) -> int:
    """Where the plain cuts of a sample peak, or 0 if they keep rising, as those of steps do."""
    part = procedure.take(procedure.sample(PROBED_ROWS, np.random.default_rng(procedure.seed)))
    part = replace(part, method=part.method if part.method in LINKAGES else "average")
    counts = [k for k in PROBES if k * ROWS_PER_PROBED_CLUSTER <= max(len(part), 160)]
    if len(cuts := part.branches(part.tree, [k for k in counts if k < len(part)])) < 2:
        return 0
    scores = part.silhouettes(cuts)
    n_large = count_large(cuts, default_min_size(len(part), counts[-1]))
    best = int(np.where(adds_large_cluster(n_large), scores, -1).argmax())
    return counts[best] if scores[-1] < CLEAR_FALL * scores[best] else 0


class Contest:
    """The cuts of the linked rows into 2, 3, ... clusters by the default method and its rivals."""

    def __init__(self, linked: Procedure, links: Links, own: list[HostArray]) -> None:
        self.linked, self.links, self.own, self.default = linked, links, own, str(linked.method)

    @cached_property
    def cuts(self) -> dict[str, list[HostArray]]:
        square, most = self.links.distances, len(self.own) + 1
        pairs = square[~np.tri(len(square), dtype=bool)]
        given = replace(self.linked, data=pairs, metric="precomputed", members_of=None)
        others = (method for method in RIVALS if method != self.default)
        return {self.default: self.own} | {
            method: replace(given, method=method).full_cuts(most) for method in others
        }

    def cuts_at(self, k: int) -> Iterator[HostArray]:
        """The rivals run only if the default's cut does not satisfy."""
        yield self.own[k - 2]
        yield from (cuts[k - 2] for cuts in list(self.cuts.values())[1:] if len(cuts) > k - 2)

    @cached_property
    def shares_cut(self) -> dict[str, list[float]]:
        return {method: list(map(self.links.share_cut, cuts)) for method, cuts in self.cuts.items()}

    def objection(self, labels: HostArray, k: int, by_islands: bool) -> str:
        """Why a rival's clusters do not beat the default's, or "" if they do."""
        links, own = self.links, self.own[k - 2]
        if np.bincount(labels).min() < least_dense_size(len(labels)):
            return TINY
        if by_islands and links.are_islands(labels) and not links.are_islands(own):
            return ""
        if adjusted_rand(labels, own) >= ALIKE:
            return "finds much the same clusters"
        if by_islands:
            return "follows the empty space no better"
        if links.share_cut(labels) >= links.share_cut(own) / 2:
            return "would have to cut under half as many"
        is_leaky = links.worst_leak(labels) > links.worst_leak(own)
        return "leaves one of its clusters less distinct" if is_leaky else ""

    def judged(self, k: int, by_islands: bool) -> tuple[list[str], str]:
        """The methods that give k clusters, the best first, and the reason in a few sentences."""
        rivals = {m: c[k - 2] for m, c in list(self.cuts.items())[1:] if len(c) > k - 2}
        objections = {method: self.objection(c, k, by_islands) for method, c in rivals.items()}
        shares = {method: self.shares_cut[method][k - 2] for method in (self.default, *rivals)}

        def rank(method: str) -> tuple[int, float]:
            objection = objections.get(method)
            return {"": 0, None: 1, TINY: 3}.get(objection, 2), shares[method]

        best, *others = ranking = sorted(shares, key=rank)
        reason = f"Its borders cut {shares[best]:.1%} of the links between close neighbours"
        if best != self.default:
            reason += f", where {NAMES[self.default]} cuts {shares[self.default]:.1%}"
        for second in others[:1]:
            reason += f". {NAMES[second]} is the runner-up ({shares[second]:.1%})"
            reason += f": it {objections[second]}" if best == self.default else ""
        return ranking, f"{reason}."
