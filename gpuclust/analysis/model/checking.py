"""Score the numbers of clusters, and see how well the chosen clusters hold up."""

from dataclasses import dataclass, replace

import numpy as np

from gpuclust._core import ProgressBar, ProgressChoice
from gpuclust._frames.labels import as_grouping
from gpuclust.analysis.findings import Log
from gpuclust.analysis.model.preparing import Prepared
from gpuclust.analysis.options import Options
from gpuclust.hierarchy import cut
from gpuclust.validate import Candidate, choosing
from gpuclust.validate.agreement import adjusted_rand
from gpuclust.validate.borders import MOST_LINKED_ROWS, Links
from gpuclust.validate.null_references import Chance, chance_silhouettes
from gpuclust.validate.procedure import Procedure, RowTree, candidate_cuts, few_rows
from gpuclust.validate.resampling import mean_overlaps
from gpuclust.validate.rivals import Contest, peak_of_silhouettes
from gpuclust_kernels.runtime import HostArray, Progress

JUDGED_ROWS = 5000
"""Silhouettes take quadratic time, and their mean over so many is good to about 0.01."""

N_REFERENCES, N_RESAMPLES = 20, 12
DRAWS = {True: 3000, False: 1000}
"""The most draws in a resample, with refinement and without, where all of them need a tree."""

USUAL_MOST, MOST_ASKED = 10, 64
"""All smaller numbers are scored with it, which takes long beyond this."""

MOST_JUDGED_CLUSTERS = 100
ROWS_PER_CLUSTER = 15


@dataclass(frozen=True, eq=False)
class CountScores:
    """The scores of each k on the judged rows, and for each the labels, widths and overlaps."""

    table: list[Candidate]
    cuts: list[HostArray]
    widths: HostArray
    overlaps: list[HostArray]
    suggestion: choosing.Suggestion
    contest: Contest | None

    @property
    def counts(self) -> range:
        return range(2, len(self.cuts) + 2)


class Checks:
    """All checks share one sample of the rows, which is all of them in most tables."""

    def __init__(
        self, procedure: Procedure, hierarchy: RowTree | None, progress: ProgressChoice
    ) -> None:
        self.procedure, self.hierarchy, self.progress = procedure, hierarchy, progress
        self.rows = self.choose_rows()
        self.part = procedure.take(self.rows)
        self.n_draws = min(len(self.rows), DRAWS[procedure.members_of is not None])
        self.linked = self.part.sample(MOST_LINKED_ROWS, self.random(3))

    def random(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.procedure.seed, purpose])

    def choose_rows(self) -> HostArray:
        """Take the tree's rows first, as the candidates grow from them."""
        priorities = self.random(0).random(len(self.procedure))
        if self.hierarchy is not None:
            priorities[self.hierarchy.leaves] -= 1
        return np.sort(np.argsort(priorities)[:JUDGED_ROWS])

    def reach(self, options: Options, links: Links | None) -> int:
        """Go past the user's own k, the peak of the silhouettes, and the number of islands."""
        asked = options.n_clusters or 0
        if self.hierarchy is not None and options.threshold is not None:
            asked = int(cut(self.hierarchy.tree, height=options.threshold).max()) + 1
        likely = round(1.15 * peak_of_silhouettes(self.part))
        most = max(USUAL_MOST, *(k + 2 for k in (0, asked, likely) if k <= MOST_ASKED))
        is_more = links and most <= links.n_islands <= MOST_ASKED and links.beats_chance
        return links.n_islands + 1 if links and is_more else most

    def survey(self, prepared: Prepared, options: Options) -> CountScores | None:
        if len(part := self.part) < 4:
            return None
        # Categories part the rows whether or not there are groups.
        are_amounts = all(each.type in ("numeric", "ordinal") for each in prepared.roles.used)
        linked = part.take(self.linked)
        links = Links(linked) if are_amounts and not choosing.has_categories(part.source) else None
        most = options.max_clusters or self.reach(options, links)
        most = min(most, len(part) // 2, MOST_JUDGED_CLUSTERS)
        if not (cuts := candidate_cuts(self.procedure, self.hierarchy, self.rows, most)):
            return None
        min_size = choosing.default_min_size(len(part), len(cuts) + 1)
        with ProgressBar(self.progress, "choosing k") as report:
            widths = part.widths(cuts)
            chance = self.chance(cuts, min_size, lambda done, total: report(done, 2 * total))
            overlaps = self.overlaps(cuts, 2, lambda done, total: report(total + done, 2 * total))
        table = choosing.candidates(part, cuts, min_size, widths.mean(axis=1), chance, overlaps)
        own = [labels[self.linked] for labels in cuts]
        is_open = not {"method", "refine", "threshold"} & options.given().keys()
        # Among few rows, the links reach across any gap.
        has_enough = len(part) >= choosing.FEW_ROWS
        contest = Contest(linked, links, own) if links and is_open and has_enough else None
        cuts_at = contest.cuts_at if contest else lambda k: [own[k - 2]]
        suggestion = choosing.suggest(table, min_size, len(part), links, cuts_at)
        return CountScores(table, cuts, widths, overlaps, suggestion, contest)

    def chance(self, cuts: list[HostArray], min_size: int, progress: Progress) -> Chance:
        n, most = len(self.part), len(cuts) + 1
        body = self.part.take(choosing.without_outliers(np.arange(n), cuts, min_size))
        # References much smaller than the table vary more than it would, so fewer suffice.
        count = N_REFERENCES * 3 // 5 if len(body) > 4 * self.n_few(most) else N_REFERENCES
        share, random = (min_size - 0.5) / n, self.random(1)
        return chance_silhouettes(body, self.n_few(most), most, share, count, random, progress)

    def overlaps(self, cuts: list[HostArray], fewest: int, progress: Progress) -> list[HostArray]:
        part = replace(self.part, n_starters=self.n_few(fewest + len(cuts) - 1))
        random = self.random(2)
        return mean_overlaps(part, cuts, fewest, N_RESAMPLES, self.n_draws, random, progress)

    def n_few(self, k: int) -> int:
        return max(few_rows(len(self.procedure)), ROWS_PER_CLUSTER * k)

    def judge(
        self, labels: HostArray, survey: CountScores | None, log: Log
    ) -> tuple[HostArray, HostArray]:
        """Each row's silhouette and each cluster's stability, with NaN for what is not judged."""
        k, grouping = int(labels.max()) + 1, as_grouping(labels[self.rows])
        widths, stability = np.full(len(labels), np.nan), np.full(k, np.nan)
        surveyed = survey.cuts[k - 2] if survey and k in survey.counts else None
        if survey and surveyed is not None and adjusted_rand(surveyed, grouping.codes) == 1:
            widths[self.rows] = survey.widths[k - 2]
            stability[labels[self.rows]] = survey.overlaps[k - 2][surveyed]
        else:
            widths[self.rows] = self.part.widths([grouping.codes])[0]
            if k <= MOST_JUDGED_CLUSTERS:
                with ProgressBar(self.progress, "stability") as report:
                    (stability[grouping.names],) = self.overlaps([grouping.codes], k, report)
        self.explain(k, survey.table[-1].k if survey else 0, log)
        return widths, stability

    def explain(self, k: int, most_scored: int, log: Log) -> None:
        n, samples = len(self.procedure), []
        if k > MOST_JUDGED_CLUSTERS:
            log.notes.append(f"Stability is not judged for over {MOST_JUDGED_CLUSTERS} clusters.")
        else:
            reason = "stability is how much of a cluster is found again in them, from 0 to 1"
            log.chose("check", f"Cluster {N_RESAMPLES} resamples of the rows", reason)
        if len(self.rows) < n:
            samples.append(f"{len(self.rows):,} for the silhouettes and the scores of each k")
        if self.n_draws < n:
            samples.append(f"{self.n_draws:,} draws for each resample")
        if self.procedure.members_of is not None and (few := self.n_few(max(k, most_scored))) < n:
            samples.append(f"{few:,} of a resample for the cut that is then refined on all of it")
        if most_scored and (few := self.n_few(most_scored)) < n:
            samples.append(f"{few:,} for the silhouettes that chance gives")
        if samples:
            sizes = "; ".join(samples)
            log.notes.append(f"All {n:,} rows are clustered. The checks sample them: {sizes}.")
