"""Score the default study's verdicts, and its clusters beside known groups.

    python -m bench.verdicts --data DIR [--held-out] [--seed N] [REGEX]

DIR holds `labelled/`, and for the held-out tables `tables/` and folders of clustering-data-v1.
"""

import argparse
import re
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

import gpuclust
from bench import grouped, structureless

FLOORS = {"found": 0.8, "chosen": 0.70, "given": 0.74}
MOST_CLAIMED = 0.05


def score_grouped(tables):
    scores = []
    for name, make in tables.items():
        table, truth = make()
        scored = truth != grouped.NOISE
        k = len(set(truth[scored]))
        chosen, given = gpuclust.analyze(table), gpuclust.analyze(table, k)
        rands = [adjusted_rand_score(truth[scored], a.labels[scored]) for a in (chosen, given)]
        scores.append([bool(chosen.has_structure), *rands])
        print(
            f"{name:22} groups: {chosen.has_structure!s:5}  chosen: {rands[0]:z.2f}, "
            f"{chosen.n_clusters:2} by {method_of(chosen):8} given: {rands[1]:z.2f}, "
            f"{k:2} by {method_of(given)}",
            flush=True,
        )
    return dict(zip(FLOORS, np.mean(scores, axis=0), strict=True)) if scores else {}


def method_of(analysis):
    return next(each.choice for each in analysis.choices if each.step == "method").split()[0]


def false_claims(kinds, sizes, seed):
    cases = [(kind, n) for kind in kinds for n in sizes]
    tables = (structureless.structureless(kind, n, seed) for kind, n in cases)
    claims = [gpuclust.analyze(table).has_structure for table in tables]
    return [case for case, claim in zip(cases, claims, strict=True) if claim], len(cases)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="only tables with such names")
    parser.add_argument("--data", type=Path, default=Path())
    parser.add_argument("--held-out", action="store_true", help="tables that shaped no rule")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    tables, kinds, sizes = grouped.labelled_files(options.data), structureless.KINDS, (150, 1000)
    if options.held_out:
        tables = grouped.other_files(options.data) | grouped.generated(options.seed)
        kinds, sizes = kinds | structureless.OTHER_KINDS, (60, 400, 2500)
    wanted = re.compile(options.pattern).search
    means = score_grouped({name: make for name, make in tables.items() if wanted(name)})
    for name, mean in means.items():
        print(f"mean {name}: {mean:.3f}" + f" (floor {FLOORS[name]})" * (not options.held_out))
    claims, count = false_claims(list(filter(wanted, kinds)), sizes, options.seed)
    print(f"groups claimed in {len(claims)} of {count} tables without any (at most 5%): {claims}")
    is_low = not options.held_out and any(mean < FLOORS[name] for name, mean in means.items())
    return int(is_low or len(claims) > MOST_CLAIMED * count)


if __name__ == "__main__":
    raise SystemExit(main())
