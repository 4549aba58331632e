"""The workloads, their targets, and the tables that hold their times against them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from runs import Run, Timings, fastest, median, peak_mib, usual_ratio
from tables import Row, Table, digits, duration, verdict

BYTES = tuple(f"bytes_{op}" for op in ("max", "any", "sum", "argmax", "invert", "flip"))
# The least that libtorch's time over Reel's should be, on two threads.
TARGETS = {
    "chain": 40,
    "fan_in_small": 15,
    "fan_in_small_sorted": 15,
    "fan_in_large": 1.5,
    "fan_in_large_sorted": 1,
    "sparse_step": 6,
    "mlp": 1.5,
    "cnn": 1.5,
    "lstm": 14,
    "gpt2": 1,
    "optim_small": 8,
    "optim_large": 1,
    "llama": 1,
    "llama_bf16": 1.4,
    "resnet18": 1.5,
    "resnet18_bf16": 1.2,
    "decode_bf16": 1.1,
    "bag_bf16": 1,
    **dict.fromkeys(BYTES, 1),
}
IN_NO_MORE_MEMORY = ("gpt2", *BYTES)
# Without bf16 instructions libtorch has only slow reference kernels for these.
NEED_BF16 = ("llama_bf16", "resnet18_bf16", "muon")
# The most that the checks which are on by default may add to a step.
MOST_COSTS = {
    **dict.fromkeys(("mlp", "cnn", "gpt2", "sparse_step"), 0.05),
    **dict.fromkeys(("optim_small", "optim_large"), 0.15),
}
MOST_SLOWDOWN = 1.05  # From a second thread.
PEAKS = ("peak_gemm", "peak_stream")


def target_of(workload: str, threads: int) -> float:
    return TARGETS.get(workload, 1) if threads == 2 else 1


@dataclass(frozen=True)
class Peak:
    """The best rates that either library reaches here, per second."""

    flops: float
    bytes: float

    @staticmethod
    def of(timings: Timings, threads: int) -> "Peak":
        runs = [one for workload in PEAKS for side in timings[workload, threads] for one in side]
        return Peak(
            flops=max(one.flops / one.seconds for one in runs),
            bytes=max(one.bytes / one.seconds for one in runs),
        )

    def share(self, runs: list[Run]) -> str:
        flops, moved = runs[0].flops / median(runs), runs[0].bytes / median(runs)
        if flops:
            return f"{flops / self.flops:.0%} of {self.flops / 1e9:.0f} GFLOP/s"
        if moved:
            return f"{moved / self.bytes:.0%} of {self.bytes / 1e9:.0f} GB/s"
        return "-"


def summary(runs: list[Run]) -> str:
    """The median, and the median distance from it as a share of it."""
    middle = median(runs)
    spread = statistics.median(abs(one.seconds - middle) for one in runs) / middle
    return f"{duration(middle)} ± {spread:.0%}"


def against_peer(workload: str, threads: int, ours: list[Run], theirs: list[Run]) -> Row:
    usual, best = usual_ratio(theirs, ours), fastest(theirs) / fastest(ours)
    target = target_of(workload, threads)
    wanted, is_met = f"{target:g}x", usual >= target
    if workload in IN_NO_MORE_MEMORY:
        wanted += ", no more memory"
        is_met = is_met and peak_mib(ours) <= peak_mib(theirs)
    return summary(theirs), f"{digits(usual)}x", f"{digits(best)}x", wanted, verdict(is_met)


def workload_table(
    timings: Timings, workloads: Sequence[str], thread_counts: Sequence[int], has_peer: bool
) -> Table:
    def row(workload: str, threads: int) -> Row:
        sides = timings[workload, threads]
        return (
            workload,
            str(threads),
            summary(sides[0]),
            *(against_peer(workload, threads, *sides) if has_peer else ()),
            " / ".join(f"{peak_mib(side):.0f}" for side in sides),
            Peak.of(timings, threads).share(sides[0]),
        )

    peer = ("libtorch", "Ratio", "At best", "Target", "Met") if has_peer else ()
    return Table(
        ("Workload", "Threads", "Reel", *peer, "Peak MiB", "Reel's share of the machine"),
        [row(workload, threads) for threads in thread_counts for workload in workloads],
    )


def second_thread_table(timings: Timings, workloads: Sequence[str]) -> Table:
    def row(workload: str) -> Row:
        two, one = timings[workload, 2][0], timings[workload, 1][0]
        usual, best = usual_ratio(two, one), fastest(two) / fastest(one)
        return workload, digits(usual), digits(best), verdict(usual <= MOST_SLOWDOWN)

    return Table(
        ("Workload", "Reel's time on 2 threads over 1", "At best", f"At most {MOST_SLOWDOWN}"),
        [row(workload) for workload in workloads],
    )


def cost_table(timings: Timings) -> Table:
    """Of this build's steps over an earlier one's."""

    def row(workload: str, threads: int, ours: list[Run], earlier: list[Run]) -> Row:
        usual, best = usual_ratio(ours, earlier) - 1, fastest(ours) / fastest(earlier) - 1
        most = MOST_COSTS.get(workload)
        limit = ("-", "-") if most is None else (f"{most:.0%}", verdict(usual <= most))
        times = summary(ours), summary(earlier)
        return workload, str(threads), *times, f"{usual:+.1%}", f"{best:+.1%}", *limit

    return Table(
        ("Workload", "Threads", "Reel", "Earlier", "Cost", "At best", "At most", "Met"),
        [row(*case, *sides) for case, sides in timings.items()],
    )
