"""Run a script or a module, as `python` would, with `gpuclust.accel` installed."""

import argparse
import runpy
import sys
from pathlib import Path

from gpuclust import accel
from gpuclust.accel._routing import POLICIES, UNCOMPILED


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gpuclust.accel", description=__doc__)
    parser.add_argument(
        "--when",
        choices=POLICIES,
        default="faster",
        help="take the jobs that gain even after starting and compiling (the default), all large "
        "jobs, or all jobs",
    )
    parser.add_argument("--report", action="store_true", help="list the calls at the end")
    parser.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module")
    parser.add_argument("command", metavar="SCRIPT [ARGUMENT ...]", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("name a script to run")
    if not options.is_module and not Path(options.command[0]).exists():
        parser.error(f"there is no file {options.command[0]!r}")
    accel.install(options.when)
    try:
        run(options.command, options.is_module)
    finally:
        if options.report:
            print(accel.report(), file=sys.stderr)
        elif any(calls.reason == UNCOMPILED for calls in accel.report()):
            hint = "Some calls ran as before, as their kernels are not compiled yet."
            print(f"gpuclust.accel: {hint} Run once with --when large.", file=sys.stderr)


def run(command: list[str], is_module: bool) -> None:
    sys.argv = command
    if is_module:
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(command[0]).resolve().parent)
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    main()
