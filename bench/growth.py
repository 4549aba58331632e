"""How Reel's time and memory grow with the work, and with the threads that call it."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from comparison import MOST_SLOWDOWN
from runs import Command, Run, fastest, measure, results_of
from tables import Row, Table, digits, duration, verdict

THREADS = 2
MOST_ROUNDS = 2  # The larger sizes take seconds to make.


@dataclass(frozen=True)
class Pair:
    """Two workloads, and how many times the first's cost the second may have."""

    name: str
    before: str
    after: str
    most_time: float
    most_memory: float | None = None
    needs_gib: int = 4  # The machine's memory, with room to spare.


def tenfold(what: str, workload: str) -> Pair:
    return Pair(f"ten times the {what}", f"{workload}_1x", f"{workload}_10x", 12, 12)


CALLERS = Pair(
    "two mlps on a thread each, not in turn",
    "two_mlps_in_turn",
    "two_mlps_at_once",
    MOST_SLOWDOWN,
    needs_gib=0,
)
PAIRS = (
    tenfold("ops", "ops"),
    tenfold("contributions, eager", "eager_contributions"),
    tenfold("contributions, sorted", "sorted_contributions"),
    tenfold("rows", "rows"),
    tenfold("parameters", "parameters"),
    Pair("ten times the table, lazy", "sparse_step", "sparse_step_10x", 1.5, needs_gib=7),
    CALLERS,
)


def added_mib(runs: list[Run]) -> float:
    """Without the bare program's, which would flatter a ratio."""
    return max(one.peak_mib - one.mib_at_start for one in runs)


def judged(ratio: float, most: float) -> Row:
    return f"{digits(ratio)}x", f"{most:g}x", verdict(ratio <= most)


def rows_of(pair: Pair, program: Command, rounds: int) -> Iterator[Row]:
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < pair.needs_gib * 2**30:
        yield pair.name, f"not measured: needs {pair.needs_gib} GiB", "-", "-", "-", "-"
        return
    timings = measure([program], (pair.before, pair.after), (THREADS,), min(rounds, MOST_ROUNDS))
    sides = [runs for (runs,) in timings.values()]
    before, after = map(fastest, sides)
    times = duration(before), duration(after)
    yield f"{pair.name}: time", *times, *judged(after / before, pair.most_time)
    before, after = map(added_mib, sides)
    if pair.most_memory and before:
        sizes = f"{before:.0f} MiB", f"{after:.0f} MiB"
        yield f"{pair.name}: memory", *sizes, *judged(after / before, pair.most_memory)


def growth_table(program: Command, rounds: int) -> Table:
    """A time is the fastest of its rounds, which are too few for a median to be steady."""
    in_turn, at_once = results_of(program, CALLERS.before), results_of(program, CALLERS.after)
    if not in_turn or in_turn != at_once:
        sys.exit(f"two mlps end with the losses {in_turn} in turn, but {at_once} on a thread each")
    return Table(
        (f"Growth, on {THREADS} threads", "From", "To", "Ratio", "At most", "Met"),
        [row for pair in PAIRS for row in rows_of(pair, program, rounds)],
    )
