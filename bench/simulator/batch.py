"""Many runs, on every core. Each is kept on disk until the code that made it changes."""

from __future__ import annotations

import gc
import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import dagwarden
from bench.simulator.run import RULES, simulate
from bench.simulator.scenario import Scenario
from bench.simulator.service import Service
from bench.simulator.world import Result

HERE = Path(__file__).parent
PRODUCT = Path(dagwarden.__file__).parent
NOT_MODEL = {"__main__", "batch", "check", "plot", "report", "scenarios", "summary", "targets"}
MODEL = [path for path in sorted(HERE.glob("*.py")) if path.stem not in NOT_MODEL]
MODEL += [PRODUCT / "job" / f"{name}.py" for name in ("advice", "second_opinion", "terms")]
POLICY = [PRODUCT / "model.py", *sorted(PRODUCT.glob("policy/**/*.py"))]


class Batch:
    def __init__(self, workers: Executor, folder: Path) -> None:
        self._workers = workers
        self._folder = folder
        # Read once, as the modules were: an edit during a long run must not get its results.
        self._sources = {path: path.read_bytes() for path in (*MODEL, *POLICY)}
        folder.mkdir(parents=True, exist_ok=True)

    def results(self, scenario: Scenario, rule: str, seeds: range) -> list[Result]:
        path = self._folder / f"{self._fingerprint(scenario, rule)}.jsonl"
        known = dict(_read(path))
        missing = [seed for seed in seeds if seed not in known]
        with path.open("a", buffering=1) as file:
            fresh = self._workers.map(partial(_run, scenario, rule), missing)
            for seed, result in zip(missing, fresh, strict=True):
                known[seed] = result
                file.write(f"\n{json.dumps([seed, asdict(result)])}")
        return [known[seed] for seed in seeds]

    def _fingerprint(self, scenario: Scenario, rule: str) -> str:
        digest = hashlib.sha256(repr((scenario, rule)).encode())
        for path in MODEL + (POLICY if issubclass(RULES[rule], Service) else []):
            digest.update(self._sources[path])
        return digest.hexdigest()[:24]


def _read(path: Path) -> Iterator[tuple[int, Result]]:
    for line in path.read_text().splitlines() if path.exists() else ():
        try:
            seed, fields = json.loads(line)
        except ValueError:  # an interrupted run can leave half a line
            continue
        yield seed, Result(**fields)


def _run(scenario: Scenario, rule: str, seed: int) -> Result:
    # The collector would spend a third of a large run on objects that are all in use.
    gc.disable()
    try:
        return simulate(scenario, RULES[rule], seed)
    finally:
        gc.enable()
