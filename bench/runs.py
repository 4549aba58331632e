"""Runs the Google Benchmark programs and reads their reports."""

import json
import math
import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    """One row of Google Benchmark's output."""

    library: str
    seconds: float
    flops: float
    bytes: float
    peak_mib: float
    mib_at_start: float  # Before the workload was made.
    results: dict[str, float]


# A program and its flags.
Command = list[str]
# For each workload and thread count, each program's runs.
Timings = dict[tuple[str, int], list[list[Run]]]


def output_of(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def run(program: Command, pattern: str) -> Run:
    flags = [f"--benchmark_filter={pattern}", "--benchmark_format=json", "--benchmark_min_time=0.1"]
    report = json.loads(output_of([*program, *flags]))
    (row,) = report["benchmarks"]
    return Run(
        library=report["context"]["library"],
        seconds=row["real_time"] * 1e-6,
        flops=row.get("flops", 0),
        bytes=row.get("bytes", 0),
        peak_mib=row.get("peak_kib", 0) / 1024,
        mib_at_start=row.get("kib_at_start", 0) / 1024,
        results={key: value for key, value in row.items() if key.startswith("result")},
    )


def results_of(program: Command, workload: str) -> dict[str, float]:
    return run(program, f"^check/{workload}/").results


def require_same_results(
    ours: dict[str, float], theirs: dict[str, float], workload: str, tolerance: float
) -> None:
    if not ours or ours.keys() != theirs.keys():
        sys.exit(f"{workload}: the two sides report different things: {ours} and {theirs}")
    for key, value in ours.items():
        if not math.isclose(value, theirs[key], rel_tol=tolerance):
            sys.exit(f"{workload}: {key} is {value} in Reel and {theirs[key]} on the other side")


def measure(
    programs: list[Command], workloads: Sequence[str], thread_counts: Sequence[int], rounds: int
) -> Timings:
    """Each round runs everything once, so that a busy spell on the machine spoils no single row."""
    timings: Timings = {
        (workload, threads): [[] for _ in programs]
        for workload in workloads
        for threads in thread_counts
    }
    for done in range(rounds):
        print(f"round {done + 1} of {rounds}", end="\r", file=sys.stderr, flush=True)
        for (workload, threads), sides in timings.items():
            for program, runs in zip(programs, sides, strict=True):
                runs.append(run(program, f"^time/{workload}/{threads}/"))
    return timings


def median(runs: list[Run]) -> float:
    return statistics.median(one.seconds for one in runs)


def fastest(runs: list[Run]) -> float:
    return min(one.seconds for one in runs)


def peak_mib(runs: list[Run]) -> float:
    return max(one.peak_mib for one in runs)


def usual_ratio(above: list[Run], below: list[Run]) -> float:
    """The quotient of the two times that a table shows."""
    return median(above) / median(below)
