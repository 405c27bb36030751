"""The command on a survey, with its report, beside a plain script and on ten times the rows."""

import contextlib
import io
import os
import sys
import tempfile
from pathlib import Path

from bench.model import GB, Case, Contender, Dataset, Growth

PEER_SCRIPT = Path(__file__).parents[1] / "survey_peer.py"


def survey(times: int) -> Dataset:
    """The text of bfi.csv. Further rows each mix two respondents, as copies would be too easy."""

    def make(inputs):
        header, *lines = inputs.file("tables/bfi.csv").read_text().splitlines()
        rows, rng = [line.split(",") for line in lines[: inputs.rows(len(lines))]], inputs.rng()
        for first, second in rng.integers(len(rows), size=((times - 1) * len(rows), 2)):
            picks = zip(rows[first], rows[second], rng.random(len(rows[0])), strict=True)
            rows.append([a if pick < 0.7 else b for a, b, pick in picks])
        return "\n".join([header, *map(",".join, rows)])

    return Dataset(f"bfi-x{times}", make)


def on_file(run):
    """Call `run(module, input file, folder for output)` with the text in a file."""

    def with_file(module, text):
        with tempfile.TemporaryDirectory() as folder:
            (source := Path(folder) / "survey.csv").write_text(text)
            run(module, str(source), folder)

    return with_file


def command(source, folder):
    return ["cluster", source, "-o", f"{folder}/out.csv", "--report", f"{folder}/out.html"]


def run_python(subprocess, *words):
    """Let Python keep a checkout's bytecode, as pip does for the packages that it installs."""
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    subprocess.run([sys.executable, *words], check=True, capture_output=True, env=settings)


@on_file
def our_process(subprocess, source, folder):
    run_python(subprocess, "-m", "gpuclust", *command(source, folder))


@on_file
def peer_process(subprocess, source, folder):
    run_python(subprocess, PEER_SCRIPT, source, f"{folder}/tree.png")


@on_file
def in_this_process(cli, source, folder):
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.main(command(source, folder)) == 0


SURVEY = survey(1)
CASES = [
    Case(
        "analysis/bfi/whole-process",
        SURVEY,
        Contender("gpuclust", "subprocess", our_process),
        (Contender("script", "subprocess", peer_process),),
        target=1,
    ),
    Case(
        "analysis/bfi-x10",
        survey(10),
        Contender("gpuclust", "gpuclust.cli", in_this_process),
        memory_ceiling=GB,
        growth=Growth(SURVEY, 10),  # Ward on 28 columns of a continuum may need up to 100.
    ),
]
