"""Tables in FBGEMM, and torch.optim.Muon. It takes Google Benchmark's flags, and answers likewise.

reel_updates.h is the twin.
"""

import itertools
import json
import math
import os
import re
import sys
import time
from collections.abc import Sequence

# Reel asks for huge pages, so PyTorch gets them too. It reads this as it is imported.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

import fbgemm_gpu
import numpy as np
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as batched
from fbgemm_gpu.split_embedding_configs import EmbOptimType

LEARNING_RATE, ADAGRAD_EPSILON = 1e-3, 1e-6
TABLES, HEIGHT, WIDTH, BAGS, LENGTH, BATCHES, DRAWN_ROWS = 8, 500_000, 64, 2048, 20, 16, 625
LLAMA_MATRICES = 10 * (4 * [(512, 512)] + 2 * [(1376, 512)] + [(512, 1376)])
LEAST_SECONDS = 0.3

Tensors = Sequence[torch.Tensor]


def words(count: int, seed: int) -> torch.Tensor:
    """Those of std::mt19937, in f64."""
    drawn = np.random.RandomState(seed).randint(2**32, size=count, dtype=np.uint32)
    return torch.from_numpy(drawn.astype(np.float64))


def numbers(shape: tuple[int, int], seed: int, scale: float = 1) -> torch.Tensor:
    """Those of bench::numbers."""
    top_bits = (words(math.prod(shape), seed) / 256).floor()
    return ((top_bits / 2**23 - 1) * scale).float().reshape(shape)


def zipf_ids(count: int, height: int, seed: int) -> torch.Tensor:
    """Those of bench::zipf_ids."""
    return torch.pow(height + 1, words(count, seed) / 2**32).long() * (2**31 - 1) % height


def summary_of_moves(before: Tensors, after: Tensors, gradients: Tensors) -> list[float]:
    moves = [(new - old).double() for old, new in zip(before, after, strict=True)]
    return [
        math.sqrt(sum(float(move.square().sum()) for move in moves)),
        sum(float((move * g).sum()) for move, g in zip(moves, gradients, strict=True)),
    ]


class Tables:
    """One op looks all the tables up, and its backward updates them."""

    library = f"FBGEMM {fbgemm_gpu.__version__}"

    def __init__(self, rule: EmbOptimType) -> None:
        table = HEIGHT, WIDTH, batched.EmbeddingLocation.HOST, batched.ComputeDevice.CPU
        self.tables = batched.SplitTableBatchedEmbeddingBagsCodegen(
            TABLES * [table], optimizer=rule, learning_rate=LEARNING_RATE, eps=ADAGRAD_EPSILON
        )
        for i, values in enumerate(self.tables.split_embedding_weights()):
            values.view(-1, DRAWN_ROWS, WIDTH).copy_(numbers((DRAWN_ROWS, WIDTH), i, 0.125))
        self.gradient = torch.cat([numbers((BAGS, WIDTH), TABLES + i) for i in range(TABLES)], 1)
        ids = [zipf_ids(BAGS * LENGTH, HEIGHT, i) for i in range(TABLES * BATCHES)]
        self.ids = torch.cat(ids).chunk(BATCHES)
        self.offsets = torch.arange(TABLES * BAGS + 1) * LENGTH
        self.turns = itertools.cycle(self.ids)

    def step(self) -> None:
        self.tables(next(self.turns), self.offsets).backward(self.gradient)

    def results(self) -> list[float]:
        before = self.tables(self.ids[0], self.offsets).detach()
        for _ in range(3):
            self.step()
        after = self.tables(self.ids[0], self.offsets).detach()
        return [
            *summary_of_moves([before], [after], [self.gradient]),
            float(before.double().norm()),
        ]


class Muon:
    library = f"PyTorch {torch.__version__}"

    def __init__(self) -> None:
        self.matrices = [numbers(shape, 2 * i, 0.03125) for i, shape in enumerate(LLAMA_MATRICES)]
        self.gradients = [numbers(shape, 2 * i + 1) for i, shape in enumerate(LLAMA_MATRICES)]
        for matrix, gradient in zip(self.matrices, self.gradients, strict=True):
            matrix.grad = gradient
        self.optimizer = torch.optim.Muon(self.matrices, lr=LEARNING_RATE)

    def step(self) -> None:
        self.optimizer.step()

    def results(self) -> list[float]:
        before = [matrix.clone() for matrix in self.matrices]
        for _ in range(2):
            self.step()
        return summary_of_moves(before, self.matrices, self.gradients)


def workload_named(name: str) -> Tables | Muon:
    if name == "muon":
        return Muon()
    is_rowwise = name == "tables_rowwise"
    return Tables(EmbOptimType.EXACT_ROWWISE_ADAGRAD if is_rowwise else EmbOptimType.EXACT_ADAGRAD)


def seconds_for_a_step(workload: Tables | Muon) -> float:
    for _ in range(3):
        workload.step()
    count, began = 0, time.perf_counter()
    while (seconds := time.perf_counter() - began) < LEAST_SECONDS:
        workload.step()
        count += 1
    return seconds / count


def main() -> None:
    asked = re.search(r"(check|time)/(tables_rowwise|tables|muon)/([1-9]\d*)?", " ".join(sys.argv))
    if not asked:
        sys.exit("give --benchmark_filter=check/NAME/ or --benchmark_filter=time/NAME/THREADS/")
    action, name, threads = asked.groups()
    if threads:
        torch.set_num_threads(int(threads))
    workload = workload_named(name)
    if action == "check":
        row = {"real_time": 0.0, **{f"result{i}": x for i, x in enumerate(workload.results())}}
    else:
        row = {"real_time": 1e6 * seconds_for_a_step(workload)}
    print(json.dumps({"context": {"library": workload.library}, "benchmarks": [row]}))


if __name__ == "__main__":
    main()
