"""Run a case and judge it against its targets."""

import math
import pickle
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.measuring import SLOW_SECONDS, Timing, measure
from bench.model import Agreement, Case, Contender, Dataset, Inputs


@dataclass
class Result:
    case: str
    target: float | None = None
    allowance: float = 0.0
    memory_ceiling: int | None = None
    growth_limit: float | None = None
    time_ceiling: float | None = None
    skipped: str | None = None
    ours: Timing | None = None
    peers: list[Timing] = field(default_factory=list)
    agreements: dict[str, Agreement] = field(default_factory=dict)
    growth: float | None = None

    @property
    def fastest_peer(self) -> Timing | None:
        timed = (peer for peer in self.peers if peer.seconds is not None)
        return min(timed, key=lambda peer: peer.seconds, default=None)

    @property
    def ratio(self) -> float | None:
        return self.fastest_peer and self.fastest_peer.seconds / self.ours.seconds

    @property
    def verdict(self) -> str:
        if self.skipped:
            return "skipped"
        if self.ours.seconds is None:
            return "FAILED"
        if not all(agreement.holds for agreement in self.agreements.values()):
            return "DISAGREES"
        if self.ours.peak_bytes > (self.memory_ceiling or math.inf):
            return "missed"
        if self.ours.seconds > (self.time_ceiling or math.inf):
            return "missed"
        if self.growth_limit and (self.growth or math.inf) > self.growth_limit:
            return "missed"
        if self.target is None:
            limits = self.memory_ceiling, self.growth_limit, self.time_ceiling
            return "met" if any(limits) else "no target"
        if self.fastest_peer is None:
            return "no peer"
        permitted = self.fastest_peer.seconds / self.target + self.allowance
        return "met" if self.ours.seconds <= permitted else "missed"


class Runner:
    """Answers wait in `scratch`, as in memory they would count towards later peaks."""

    def __init__(self, inputs: Inputs, scratch: Path, peer_pattern: str = "") -> None:
        self.inputs, self.scratch, self.peer_pattern = inputs, scratch, peer_pattern
        self.timings: dict[tuple[Dataset, Contender], Timing] = {}
        self.loaded: dict[Dataset, Any] = {}

    def run(self, case: Case) -> Result:
        limits = case.memory_ceiling, case.growth and case.growth.limit, case.time_ceiling
        result = Result(case.name, case.target, case.allowance, *limits)
        try:
            result.ours = self.time(case.data, case.ours, compiles=True)
        except FileNotFoundError as error:
            result.skipped = str(error)
            return result
        if result.ours.seconds is None:
            return result
        for peer in case.peers:
            result.peers.append(self.time_peer(case.data, peer, result.fastest_peer))
            if result.peers[-1].seconds is not None and case.agree:
                result.agreements[peer.name] = self.check(case, peer)
        if case.growth:
            smaller = self.time(case.growth.smaller, case.ours, compiles=True)
            result.growth = smaller.seconds and result.ours.seconds / smaller.seconds
        return result

    def time_peer(self, dataset: Dataset, peer: Contender, fastest: Timing | None) -> Timing:
        if not re.search(self.peer_pattern, peer.name):
            return Timing(peer.name, skipped="left out by --peers")
        patience = max(fastest.seconds, SLOW_SECONDS) if fastest else 0
        return self.time(dataset, peer, compiles=False, patience=patience)

    def time(self, dataset: Dataset, contender: Contender, **options: Any) -> Timing:
        known = self.timings.get((dataset, contender))
        if known is None or known.stopped_after is not None:
            file = self.answer_file(dataset, contender)
            known = measure(contender, self.load(dataset), file, **options)
            self.timings[dataset, contender] = known
        return known

    def check(self, case: Case, peer: Contender) -> Agreement:
        answers = (self.answer(case.data, contender) for contender in (case.ours, peer))
        return case.agree(self.load(case.data), *answers)

    def answer(self, dataset: Dataset, contender: Contender) -> Any:
        return pickle.loads(self.answer_file(dataset, contender).read_bytes())

    def load(self, dataset: Dataset) -> Any:
        if dataset not in self.loaded:
            self.loaded.clear()
            self.loaded[dataset] = dataset.make(self.inputs)
        return self.loaded[dataset]

    def answer_file(self, dataset: Dataset, contender: Contender) -> Path:
        return self.scratch / f"{id(dataset)}-{id(contender)}.pickle"
