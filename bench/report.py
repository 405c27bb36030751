"""Write results as a Markdown table and as JSON."""

import json
import platform
import sys
from dataclasses import asdict
from importlib.metadata import packages_distributions, version

from threadpoolctl import ThreadpoolController

from bench.measuring import Timing
from bench.model import Case, Inputs
from bench.runner import Result
from gpuclust_kernels.runtime.memory import format_bytes
from gpuclust_kernels.runtime.threads import thread_count

COLUMNS = "Case", "gpuclust", "Fastest peer", "Ratio", "Target", "Peak memory", "Verdict", "Notes"


def table_row(cells: tuple[str, ...]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


HEADER = f"{table_row(COLUMNS)}\n{table_row(('---',) * len(COLUMNS))}"


def format_seconds(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def describe(timing: Timing) -> str:
    if timing.seconds is not None:
        return f"{timing.name} {format_seconds(timing.seconds)}"
    if timing.stopped_after is not None:
        return f"{timing.name} over {format_seconds(timing.stopped_after)}"
    if timing.skipped is not None:
        return f"{timing.name} skipped ({timing.skipped})"
    return f"{timing.name} failed ({timing.error})"


def targets(result: Result) -> str:
    parts = (
        result.target and f"{result.target:g}x",
        result.allowance and f"+{format_seconds(result.allowance)}",
        result.time_ceiling and f"in {format_seconds(result.time_ceiling)}",
        result.growth_limit and f"growth {result.growth_limit:g}x",
        result.memory_ceiling and f"under {format_bytes(result.memory_ceiling)}",
    )
    return ", ".join(filter(None, parts))


def markdown_row(result: Result) -> str:
    ours, peer = result.ours, result.fastest_peer
    if ours is None or ours.seconds is None:
        reason = result.skipped or describe(ours)
        return table_row((result.case, "", "", "", targets(result), "", result.verdict, reason))
    notes = [f"growth {result.growth:.1f}x"] if result.growth else []
    notes += dict.fromkeys(agreement.note for agreement in result.agreements.values())
    notes += [describe(other) for other in result.peers if other is not peer]
    peaks = format_bytes(ours.peak_bytes)
    return table_row(
        (
            result.case,
            format_seconds(ours.seconds),
            describe(peer) if peer else "",
            f"{result.ratio:.2f}x" if peer else "",
            targets(result),
            f"{peaks} (peer {format_bytes(peer.peak_bytes)})" if peer else peaks,
            result.verdict,
            "; ".join(notes),
        )
    )


def as_markdown(results: list[Result]) -> str:
    return "\n".join([HEADER, *map(markdown_row, results)]) + "\n"


def describe_run(inputs: Inputs, cases: list[Case]) -> dict[str, object]:
    modules = {"numba", "numpy"} | {peer.module for case in cases for peer in case.peers}
    installed = packages_distributions()
    names = {name for module in modules for name in installed.get(module.partition(".")[0], [])}
    return {
        "command": " ".join(["python -m bench", *sys.argv[1:]]),
        "seed": inputs.seed,
        "fraction": inputs.fraction,
        "platform": platform.platform(),
        "python": platform.python_version(),
        "threads": thread_count(),
        "blas": [
            each.get("architecture")
            for each in ThreadpoolController().select(user_api="blas").info()
        ],
        "versions": {name: version(name) for name in sorted(names)},
    }


def as_json(run: dict[str, object], results: list[Result]) -> str:
    records = [asdict(each) | {"ratio": each.ratio, "verdict": each.verdict} for each in results]
    return json.dumps(run | {"results": records}, indent=1, default=lambda x: x.item()) + "\n"
