"""The reference scenario and its variations, on a real pool with default settings."""

from __future__ import annotations

from bench.real_runs import Run, run
from bench.rows import Row
from dagwarden.demo import scenario

HOLD_LOOP = "on_exit_hold = ExitCode != 0\nperiodic_release = true"
MOST_WASTED = 5
EVERY_POOL = [f"pool{n}" for n in range(10)]


def measure() -> list[Row]:
    plain, guarded, watched = (run(mode) for mode in ("plain", "submit", "watch"))
    plain_loop, loop = (run(mode, submit_lines=HOLD_LOOP) for mode in ("plain", "submit"))
    plain_bug, bug = (run(mode, bad_pools=EVERY_POOL) for mode in ("plain", "submit"))
    target = f"0 lost, at most {MOST_WASTED} wasted"
    return [
        Row("reference scenario", _cost(guarded), _cost(plain), target, _is_cheap(guarded)),
        Row("the same under `watch`", _cost(watched), _cost(plain), "none", True),
        *_without_retries(),
        Row("hold-and-release loop", _cost(loop), _cost(plain_loop), target, _is_cheap(loop)),
        Row(
            "a bug that fails everywhere",
            f"{bug.wasted} attempts, {bug.seconds:.0f} s",
            f"{plain_bug.wasted} attempts, {plain_bug.seconds:.0f} s",
            "at most 2 more attempts a slot",
            bug.wasted <= plain_bug.wasted + 2 * len(scenario.SLOTS),
        ),
    ]


def _without_retries() -> list[Row]:
    plain = _cost(run("plain", retries=None))
    ways = {
        "no RETRY line": run("submit", retries=None),
        "the same with `--no-post-shim`": run("submit", "--no-post-shim", retries=None),
        "the same under `watch`": run("watch", retries=None),
    }
    return [Row(way, _cost(ended), plain, "0 lost", not ended.lost) for way, ended in ways.items()]


def _cost(ended: Run) -> str:
    return f"{ended.lost} nodes lost, {ended.wasted} attempts wasted"


def _is_cheap(ended: Run) -> bool:
    return not ended.lost and ended.wasted <= MOST_WASTED
