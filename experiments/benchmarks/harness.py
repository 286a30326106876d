"""Times scalefx and its peers side by side, and measures their peak memory."""

import ctypes
import dataclasses
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import jax

Job = Callable[[], object]

HEADER = (
    "| case | scalefx | fastest peer | peer's time | ratio | peak MB, scalefx / peer |\n"
    "| --- | ---: | --- | ---: | ---: | ---: |"
)


@dataclasses.dataclass(frozen=True)
class Case:
    """One job done by scalefx and by each peer.

    `agree(ours, theirs)` raises unless a peer returned the same answer. A `cold` case gets no
    warm-up call: its jobs come from `fresh_process`, and return their own time and memory.
    With `slow_peers`, each peer is called once, with no warm-up.
    """

    name: str
    ours: Job
    peers: Mapping[str, Job]
    agree: Callable[[object, object], None] | None = None
    cold: bool = False
    slow_peers: bool = False


@dataclasses.dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float


def _status_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def seconds_of(job: Job) -> float:
    start = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - start


def cost_of(job: Job) -> Cost:
    """One call's time, and how far it raised resident memory (Linux only)."""
    ctypes.CDLL(None).malloc_trim(0)  # or pages freed by the last job would hide this one's
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status_megabytes("VmRSS")
    return Cost(seconds_of(job), _status_megabytes("VmHWM") - before)


def fresh_process(setup: str, statement: str) -> Job:
    """A job for a cold case: runs `setup` untimed in a new interpreter, then `statement`."""
    program = (
        f"from experiments.benchmarks.harness import cost_of\n{setup}\n"
        f"cost = cost_of(lambda: {statement})\nprint(cost.seconds, cost.megabytes)"
    )

    def job() -> Cost:
        output = subprocess.check_output([sys.executable, "-c", program], text=True)
        return Cost(*map(float, output.splitlines()[-1].split()))

    return job


def measure(case: Case, calls: int) -> dict[str, Cost]:
    """Each side's best of its alternating calls: at least `calls`, and more if they are short."""
    jobs = {"scalefx": case.ours, **case.peers}
    if case.cold:
        rounds = [{name: job() for name, job in jobs.items()}]
        repeats = min(2, _repeats(sum(cost.seconds for cost in rounds[0].values())))
        for _ in range(max(repeats, calls - 1)):
            rounds.append({name: job() for name, job in jobs.items()})
        return {name: min(costs[name] for costs in rounds) for name in jobs}
    ours = case.ours()
    if case.slow_peers:
        return _beside_slow_peers(case, ours, calls)
    for peer in case.peers.values():
        theirs = jax.block_until_ready(peer())
        if case.agree:
            case.agree(ours, theirs)
    first = {name: cost_of(job) for name, job in jobs.items()}
    best = {name: cost.seconds for name, cost in first.items()}
    close = [name for name in jobs if name == "scalefx" or best[name] < 2 * _peer_time(best)]
    for _ in range(max(_repeats(sum(best[name] for name in close)), calls - 1)):
        for name in close:
            best[name] = min(best[name], seconds_of(jobs[name]))
    return {name: Cost(best[name], first[name].megabytes) for name in jobs}


def _beside_slow_peers(case: Case, ours: object, calls: int) -> dict[str, Cost]:
    costs, answers = {}, []
    for name, peer in case.peers.items():
        costs[name] = cost_of(lambda peer=peer: answers.append(jax.block_until_ready(peer())))
        if case.agree:
            case.agree(ours, answers.pop())
    return {"scalefx": min(cost_of(case.ours) for _ in range(calls)), **costs}


def _repeats(round_seconds: float) -> int:
    """Further rounds after the first: a second's worth, from 2 to 29; none if it took over 15 s."""
    return 0 if round_seconds > 15 else min(29, max(2, int(1 / round_seconds)))


def _peer_time(seconds: Mapping[str, float]) -> float:
    return min(value for name, value in seconds.items() if name != "scalefx")


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def report(case: Case, calls: int) -> float:
    """Prints the case's row of the table and returns its ratio."""
    costs = measure(case, calls)
    ours = costs.pop("scalefx")
    fastest, *slower = sorted(costs, key=costs.__getitem__)
    peer = costs[fastest]
    others = ", ".join(f"{name} {_duration(costs[name].seconds)}" for name in slower)
    ratio = peer.seconds / ours.seconds
    print(
        f"| {case.name} | {_duration(ours.seconds)} | {fastest}{f' ({others})' if others else ''} "
        f"| {_duration(peer.seconds)} | {ratio:.2f}x "
        f"| {ours.megabytes:.0f} / {peer.megabytes:.0f} |",
        flush=True,
    )
    return ratio
