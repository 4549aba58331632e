"""Trajectories of Muon, Adafactor, SOAP, schedule-free AdamW and row-wise Adagrad.

They come from torch, pytorch-optimizer, schedulefree and fbgemm-gpu-cpu, on generated numbers.
tests/optim/modern_rules_test.cpp makes the same runs.
"""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from unittest.mock import patch

import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation, PoolingMode
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    SplitTableBatchedEmbeddingBagsCodegen,
)
from golden_file import line, numbers, write
from pytorch_optimizer import SOAP
from schedulefree import AdamWScheduleFree

STEPS = 24
RECORDED = (1, 2, 12, 24)
LR = 1 / 16

Shapes = Sequence[tuple[int, ...]]
Tensors = list[torch.Tensor]

# Odd multiples of a power of two: exact in f32, and never zero. The first row starts the
# parameters, and each of the others is a step's noise.
SOURCE = random.Random(0)
DRAWN = torch.tensor(
    [[(2 * SOURCE.randrange(128) - 127) / 64 for _ in range(144)] for _ in range(STEPS + 1)],
    dtype=torch.float64,
)


def drawn(row: int, shapes: Shapes) -> Tensors:
    sizes = [math.prod(shape) for shape in shapes]
    pieces = torch.split(DRAWN[row, : sum(sizes)], sizes)
    return [piece.reshape(shape).clone() for piece, shape in zip(pieces, shapes, strict=True)]


def joined(role: str, tensors: Tensors, digits: int = 15) -> str:
    return numbers(role, torch.cat([each.flatten() for each in tensors]).tolist(), digits)


def set_gradients(params: Tensors, step: int) -> None:
    """Each is that step's noise plus half the parameter."""
    for p, noise in zip(params, drawn(step, [tuple(p.shape) for p in params]), strict=True):
        p.grad = noise + p.detach() / 2


def trajectory(
    name: str, shapes: Shapes, make: Callable[[Tensors], torch.optim.Optimizer]
) -> Iterator[str]:
    yield f"case {name}"
    params = drawn(0, shapes)
    optimizer = make(params)
    for step in range(1, STEPS + 1):
        set_gradients(params, step)
        optimizer.step()
        if step in RECORDED:
            yield joined(f"after_{step}", params)


def muon_lines() -> Iterator[str]:
    shapes = [(4, 4), (3, 12), (10, 4), (5, 6)]
    muon = partial(torch.optim.Muon, lr=LR)
    yield from trajectory("Muon", shapes, muon)
    # PyTorch has no option for it, so its one cast to bf16 becomes a copy.
    with patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
        yield from trajectory("Muon+full", shapes, muon)
        other = partial(
            muon,
            momentum=0.75,
            nesterov=False,
            weight_decay=0.25,
            adjust_lr_fn="match_rms_adamw",
            ns_steps=4,
            ns_coefficients=(2, -1.5, 0.5),
            eps=2.5,
        )
        yield from trajectory("Muon+other", shapes, other)


def adafactor_lines() -> Iterator[str]:
    shapes = [(5, 7), (2, 3, 4), (1, 6), (9,), ()]
    yield from trajectory("Adafactor", shapes, partial(torch.optim.Adafactor, lr=LR))
    # From the fifth step on, 1 / sqrt(step) is below this rate.
    other = partial(
        torch.optim.Adafactor,
        lr=0.5,
        beta2_decay=-0.5,
        eps=(1.25, 0.75),
        d=1.125,
        weight_decay=0.25,
    )
    yield from trajectory("Adafactor+other", shapes, other)


def soap_lines() -> Iterator[str]:
    """No first Gram matrix has an eigenvalue twice, or else its basis would be anyone's choice."""
    yield from trajectory("SOAP", [(4, 4), (5, 4), (3, 2, 1, 4), (7,), ()], partial(SOAP, lr=LR))
    other = partial(
        SOAP,
        lr=LR,
        betas=(0.75, 0.875),
        eps=0.125,
        weight_decay=0.25,
        shampoo_beta=0.5,
        precondition_frequency=3,
        max_precondition_dim=4,
    )
    yield from trajectory("SOAP+other", [(9, 4), (3, 8), (2, 5, 3), (5, 6)], other)


def schedule_free(name: str, make: Callable[[Tensors], AdamWScheduleFree]) -> Iterator[str]:
    yield f"case {name}"
    params = drawn(0, [(3, 5), (4,)])
    optimizer = make(params)
    for step in range(1, STEPS + 1):
        optimizer.train()
        set_gradients(params, step)
        optimizer.step()
        if step in RECORDED:
            yield joined(f"training_{step}", params)
            optimizer.eval()
            yield joined(f"after_{step}", params)


def schedule_free_lines() -> Iterator[str]:
    plain = partial(AdamWScheduleFree, lr=LR)
    yield from schedule_free("ScheduleFreeAdamW", plain)
    yield from schedule_free("ScheduleFreeAdamW+warmup", partial(plain, warmup_steps=8))
    other = partial(plain, betas=(0.75, 0.875), eps=0.125, weight_decay=0.25, warmup_steps=8)
    yield from schedule_free("ScheduleFreeAdamW+other", other)


def rowwise_adagrad(name: str, epsilon: float, initial_accumulator: float) -> Iterator[str]:
    """The gradient of each bag's sum is that step's noise plus half the sum."""
    yield f"case {name}"
    shapes = [(9, 4), (4, 8), (16, 4)]
    starts, ids_a_step = [0, 3, 3, 8], 10  # Of four bags, one of them empty.
    tables = SplitTableBatchedEmbeddingBagsCodegen(
        [(*shape, EmbeddingLocation.HOST, ComputeDevice.CPU) for shape in shapes],
        optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD,
        pooling_mode=PoolingMode.SUM,
        learning_rate=LR,
        eps=epsilon,
        stochastic_rounding=False,
    )
    for weight, initial in zip(tables.split_embedding_weights(), drawn(0, shapes), strict=True):
        weight.copy_(initial)
    moments = [states[0].fill_(initial_accumulator) for states in tables.split_optimizer_states()]
    offsets = [table * ids_a_step + start for table in range(len(shapes)) for start in starts]
    yield numbers("offsets", starts, 2)
    source = random.Random(1)
    for step in range(1, STEPS + 1):
        ids = torch.tensor([source.choices(range(rows), k=ids_a_step) for rows, _ in shapes])
        yield line("ids", ids)
        sums = tables(ids.flatten(), torch.tensor([*offsets, ids.numel()]))
        noise = torch.cat(drawn(step, [(len(starts), width) for _, width in shapes]), 1)
        sums.backward(noise.float() + sums.detach() / 2)
        if step in RECORDED:
            yield joined(f"after_{step}", tables.split_embedding_weights(), 9)
    yield joined("moments", moments, 9)


def all_lines() -> Iterator[str]:
    yield "case problem"
    yield from (numbers("drawn", row, 17) for row in DRAWN.tolist())
    yield from muon_lines()
    yield from adafactor_lines()
    yield from soap_lines()
    yield from schedule_free_lines()
    yield from rowwise_adagrad("RowwiseAdagrad", 1e-8, 0)
    yield from rowwise_adagrad("RowwiseAdagrad+other", 0.125, 0.5)


if __name__ == "__main__":
    packages = ("torch", "pytorch-optimizer", "schedulefree", "fbgemm-gpu-cpu")
    sources = ", ".join(f"{package} {version(package)}" for package in packages)
    write("modern_rules.txt", sources, all_lines())
