"""The `gpuclust` command."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpuclust._core import printable
from gpuclust._core.options import for_the_shell
from gpuclust.cli import cluster, info, predict, verify, warmup

COMMANDS = {
    "cluster": cluster,
    "predict": predict,
    "verify": verify,
    "info": info,
    "warmup": warmup,
}
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_BROKEN_PIPE = 141


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message}. See: {self.prog} --help")


def build_parser() -> Parser:
    parser = Parser(prog="gpuclust", description="Fast, exact cluster analysis.")
    commands = parser.add_subparsers(required=True, metavar="{" + ",".join(COMMANDS) + "}")
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = build_parser().parse_args(arguments)
        with for_the_shell():
            code = options.run(options)
        sys.stdout.flush()
        return code
    except KeyboardInterrupt:
        return fail("Interrupted.", EXIT_INTERRUPTED)
    except BrokenPipeError:  # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    except OSError as error:
        return fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, TypeError, MemoryError) as error:
        return fail(str(error) or "Out of memory.")


def fail(message: str, code: int = EXIT_ERROR) -> int:
    print(f"gpuclust: {printable(message)}", file=sys.stderr)
    return code
