"""Holds pooled tables against FBGEMM, and Muon against PyTorch's."""

from collections.abc import Sequence
from pathlib import Path

from comparison import summary
from runs import Command, measure, median, require_same_results, results_of, usual_ratio
from tables import Row, Table, digits, verdict

# The least that the peer's time over Reel's should be, on two threads.
UPDATE_TARGETS = {"tables": 5, "tables_rowwise": 1.7, "muon": 1.3}
# Muon's products are in bf16.
TOLERANCES = {"tables": 1e-4, "tables_rowwise": 1e-4, "muon": 1e-2}


def updates_table(
    reel: Command, python_with_fbgemm: Command | None, workloads: Sequence[str], rounds: int
) -> Table:
    heading = "Workload", "Reel on 2 threads"
    if not python_with_fbgemm:
        print(f"No FBGEMM to compare {', '.join(workloads)} with; see docs/performance.md.")
        alone = measure([reel], workloads, (2,), rounds)
        return Table(heading, [(name, summary(alone[name, 2][0])) for name in workloads])

    peer = [*python_with_fbgemm, str(Path(__file__).with_name("torch_updates.py"))]
    for name in workloads:
        require_same_results(results_of(reel, name), results_of(peer, name), name, TOLERANCES[name])
    timings = measure([reel, peer], workloads, (2, 1), rounds)

    def row(name: str) -> Row:
        ours, theirs_on_two = timings[name, 2]
        ours_on_one, theirs_on_one = timings[name, 1]
        # PyPI's build of FBGEMM runs its kernels on one thread, so a second may only hinder it.
        theirs = min(theirs_on_two, theirs_on_one, key=median)
        ratio = usual_ratio(theirs, ours)
        return (
            name,
            summary(ours),
            f"{theirs[0].library}: {summary(theirs)}",
            f"{digits(ratio)}x",
            f"{UPDATE_TARGETS[name]:g}x",
            verdict(ratio >= UPDATE_TARGETS[name]),
            f"{digits(usual_ratio(theirs_on_one, ours_on_one))}x",
        )

    against_peer = "Against", "Ratio", "Target", "Met", "Ratio on 1 thread"
    return Table((*heading, *against_peer), [*map(row, workloads)])
