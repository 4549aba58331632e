"""Holds formulas in `fuse` against single ops, loops written by hand, and JAX."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from runs import (
    Command,
    Run,
    measure,
    median,
    require_same_results,
    results_of,
    run,
    usual_ratio,
)
from tables import Row, Table, digits, duration, verdict

TOLERANCE = 1e-4
# A workload, its other form, and the least that the other's time over its own should be.
FORMS = (
    ("chain_large", "unfused", 2.5),
    ("own_cell", "unfused", None),
    ("swiglu", "unfused", None),
    ("swiglu", "by_hand", 0.8),
    ("rope", "unfused", None),
    ("rope", "by_hand", 0.8),
)
LEAST_LEAD_OVER_JAX = 3
MOST_MEMORY = 1 / 3
MOST_FIRST_SECONDS = 1e-3


def speed_row(
    workload: str, other: str, ours: list[Run], theirs: list[Run], least: float | None
) -> Row:
    ratio = usual_ratio(theirs, ours)
    return (
        f"{workload}: {duration(median(ours))}",
        f"{other}: {duration(median(theirs))}",
        f"{digits(ratio)}x the speed",
        *((f"at least {least:g}x", verdict(ratio >= least)) if least else ("-", "-")),
    )


def rows_against_reel(reel: Command, rounds: int) -> Iterator[Row]:
    for workload, form, least in FORMS:
        other = f"{workload}_{form}"
        require_same_results(results_of(reel, workload), results_of(reel, other), other, TOLERANCE)
        timings = measure([reel], (workload, other), (2,), rounds)
        ours, theirs = timings[workload, 2][0], timings[other, 2][0]
        yield speed_row(workload, form.replace("_", " "), ours, theirs, least)


def row_against_jax(reel: Command, python: Command, rounds: int) -> Row:
    jax = [*python, str(Path(__file__).with_name("jax_side.py"))]
    checked = run(jax, "^check/own_cell/")
    require_same_results(results_of(reel, "own_cell"), checked.results, "own_cell", TOLERANCE)
    ours, theirs = measure([reel, jax], ("own_cell",), (2,), rounds)["own_cell", 2]
    return speed_row("own_cell", checked.library, ours, theirs, LEAST_LEAD_OVER_JAX)


def memory_row(reel: Command) -> Row:
    names = "chain_large_peak", "chain_large_unfused_peak"
    ours, theirs = (results_of(reel, name)["result0"] / 2**20 for name in names)
    return (
        f"chain_large: {ours:.0f} MiB",
        f"unfused: {theirs:.0f} MiB",
        f"{digits(ours / theirs)}x the memory",
        f"at most {digits(MOST_MEMORY)}x",
        verdict(ours / theirs <= MOST_MEMORY),
    )


def first_call_row(reel: Command, rounds: int) -> Row:
    seconds = statistics.median(results_of(reel, "first_call")["result0"] for _ in range(rounds))
    most = f"under {duration(MOST_FIRST_SECONDS)}"
    return f"first_call: {duration(seconds)}", "-", "-", most, verdict(seconds < MOST_FIRST_SECONDS)


def fused_table(reel: Command, python_with_jax: Command | None, rounds: int) -> Table:
    rows = [*rows_against_reel(reel, rounds), memory_row(reel), first_call_row(reel, rounds)]
    if python_with_jax:
        rows.append(row_against_jax(reel, python_with_jax, rounds))
    else:
        print("No JAX to compare own_cell with; see docs/performance.md.")
    return Table(("Fused, on 2 threads", "Against", "Ratio", "Target", "Met"), rows)
