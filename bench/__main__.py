"""Time gpuclust and its peers in turn, and check that their answers agree.

Exits with 1 if gpuclust fails or an answer differs. A missed target is only reported.
"""

import argparse
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import report
from bench.cases import all_cases
from bench.model import Inputs
from bench.runner import Runner


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="run the cases whose names match this regex")
    add("--list", action="store_true", help="print the names of those cases and stop")
    add("--peers", default="", metavar="REGEX", help="run only the peers whose names match")
    add("--seed", type=int, default=0)
    add("--data", type=Path, metavar="FOLDER", help="extra data; see bench/README.md")
    add("--fraction", type=float, default=1.0, help="use this share of the rows, to try cases out")
    add("--json", type=Path, metavar="FILE", help="write the results here after each case")
    add("--markdown", type=Path, metavar="FILE", help="write the table here after each case")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    cases = [case for case in all_cases() if re.search(options.pattern, case.name)]
    if not cases:
        sys.exit(f"No case matches {options.pattern!r}. See them all with --list.")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    inputs = Inputs(options.seed, options.data, options.fraction)
    run, results = report.describe_run(inputs, cases), []
    print(report.HEADER, flush=True)
    with TemporaryDirectory() as scratch:
        runner = Runner(inputs, Path(scratch), options.peers)
        for case in cases:
            results.append(runner.run(case))
            print(report.markdown_row(results[-1]), flush=True)
            if options.json:
                options.json.write_text(report.as_json(run, results))
            if options.markdown:
                options.markdown.write_text(report.as_markdown(results))
    return int(any(result.verdict in ("FAILED", "DISAGREES") for result in results))


if __name__ == "__main__":
    sys.exit(main())
