"""Run the GPU's tests, measure its ceilings, time its targets and find the crossover.

Exits with 1 if a test or a run fails, or an answer differs. Missed targets, and work for which no
time was left, are reported.
"""

import argparse
import re
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench import report
from bench.gpu import crossover
from bench.gpu.card import Card, HurriedRunner
from bench.gpu.cases import Checked, all_cases
from bench.gpu.ceilings import measure_ceilings
from bench.gpu.checking import run_checks
from bench.model import Agreement, Inputs
from bench.runner import Result

TESTS_END, CASES_END = 0.35, 0.88
"""As shares of the budget. The crossover gets the rest, and each step what earlier ones leave."""


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="run only the cases whose names match this regex")
    add("--budget", type=float, default=570, metavar="SECONDS", help="stop whatever is left then")
    add("--seed", type=int, default=0)
    add("--fraction", type=float, default=1.0, help="use this share of the rows, to try cases out")
    add("--output", type=Path, default=Path("build/gpu"), metavar="FOLDER", help="results and logs")
    return parser.parse_args(arguments)


class Record:
    """Prints what is found, and keeps the files up to date in case the machine is taken away."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.lines = folder, []
        self.facts: dict[str, Any] = {}
        self.results: list[Result] = []

    def say(self, line: str, **facts: Any) -> None:
        print(line, flush=True)
        self.lines.append(line)
        self.facts |= facts
        (self.folder / "results.md").write_text("\n".join(self.lines) + "\n")
        (self.folder / "results.json").write_text(report.as_json(self.facts, self.results))


def run_case(runner: HurriedRunner, checked: Checked) -> Result:
    case = checked.case
    result = runner.run(replace(case, agree=contained(case.agree)))
    if result.ours.seconds is not None:
        answer = runner.answer(case.data, case.ours)
        result.agreements["SciPy"] = contained(checked.check)(runner.load(case.data), answer)
    return result


def contained(check: Callable[..., Agreement]) -> Callable[..., Agreement]:
    """An answer so wrong that its check raises must not end the run."""

    def run(*arguments: Any) -> Agreement:
        try:
            return check(*arguments)
        except Exception as error:
            return Agreement(False, f"the check raised {type(error).__name__}: {error}")

    return run


def find_crossover(card: Card, runner: HurriedRunner, record: Record) -> None:
    rungs = []
    record.say("\n| Job on host data | Rows | Size | CPU | GPU |\n|---|---|---|---|---|")
    for job in crossover.JOBS:
        timing, found = runner.once(job, partial(crossover.climb, card, runner.inputs, job))
        if found is None:
            record.say(report.table_row((report.describe(timing), "", "", "", "")))
        for rung in found or ():
            times = map(report.format_seconds, (rung.cpu, rung.gpu))
            record.say(report.table_row((job, f"{rung.n_rows:,}", f"{rung.size:.3g}", *times)))
            rungs.append(rung)
    record.say(f"\n{crossover.advice(rungs)}\n", crossover=[rung._asdict() for rung in rungs])


def main(card: Card, arguments: list[str] | None = None) -> int:
    options, start = parse_arguments(arguments), time.monotonic()
    inputs, record = Inputs(options.seed, fraction=options.fraction), Record(options.output)
    with TemporaryDirectory() as scratch:
        runner = HurriedRunner(inputs, Path(scratch), start + CASES_END * options.budget)
        timing, gpus = runner.once("The GPU", lambda: card.open() and dict(card.describe()))
        if gpus is None:
            sys.exit(report.describe(timing))
        record.facts = report.describe_run(inputs, [each.case for each in all_cases(card, None)])
        record.facts |= {"command": " ".join(["python -m bench.gpu", *sys.argv[1:]]), "gpus": gpus}
        record.say("; ".join(f"{name}: {text}" for name, text in gpus.items()) + "\n")
        if options.fraction < 1:
            record.say(f"With {options.fraction:g} of the rows, no target is put to the test.\n")
        verdicts = []
        if not options.pattern:
            for outcome in run_checks(card, options.output, start + TESTS_END * options.budget):
                record.say("- {}: {}. {}".format(*outcome), **{outcome.name: outcome.verdict})
                verdicts.append(outcome.verdict)
        timing, ceilings = runner.once("ceilings", partial(measure_ceilings, card, inputs))
        found = ceilings or report.describe(timing)
        record.say(f"\nCeilings: {found}\n", ceilings=ceilings and ceilings._asdict())
        cases = [c for c in all_cases(card, ceilings) if re.search(options.pattern, c.case.name)]
        record.say(report.HEADER)
        for checked in cases:
            record.results.append(run_case(runner, checked))
            record.say(report.markdown_row(record.results[-1]))
        runner.deadline = start + options.budget
        if not options.pattern:
            find_crossover(card, runner, record)
    verdicts += [result.verdict for result in record.results]
    return int(bool(timing.error) or any(map(str.isupper, verdicts)))


if __name__ == "__main__":
    sys.exit(main(Card()))
