"""Writes tests/golden/sequence_ops.txt from PyTorch."""

from collections.abc import Iterator
from functools import partial

import torch
from op_cases import Case, draw, exact, write_cases
from torch import Tensor
from torch.nn import functional


def powers(base: float, width: int) -> Tensor:
    return base ** -(torch.arange(0, width, 2, dtype=torch.float64) / width)


def turned(x: Tensor, angles: Tensor, *, interleaved: bool = False) -> Tensor:
    """Each pair, as a complex number, times exp(i angle)."""
    width = 2 * angles.shape[-1]
    pairs = x[..., :width]
    parts = (pairs[..., 0::2], pairs[..., 1::2]) if interleaved else pairs.chunk(2, -1)
    product = torch.complex(*parts) * torch.polar(torch.ones_like(angles), angles)
    joined = torch.stack([product.real, product.imag], -1 if interleaved else -2).flatten(-2)
    return torch.cat([joined, x[..., width:]], -1)


def rotary_cases() -> Iterator[Case]:
    for shape in (2, 2, 3, 4), (3, 38):
        angles = torch.arange(3)[:, None] * powers(10000, shape[-1])
        yield "rotary", partial(turned, angles=angles), [draw(*shape)]
        yield "rotary_interleaved", partial(turned, angles=angles, interleaved=True), [draw(*shape)]
    angles = torch.arange(5, 8)[:, None, None] * powers(100, 4)
    yield "rotary_in_part", partial(turned, angles=angles), [draw(2, 3, 2, 7)]
    angles = exact([[4, 0, 3_000_001], [-2, 70_000, 1]])[:, None, :, None] * exact([0.75, 2**-9])
    yield "rotary_at_positions", partial(turned, angles=angles), [draw(2, 2, 3, 4)]


def grouped(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True)


def after_a_cache(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    return grouped(q, k, v, torch.ones(queries, keys).tril(keys - queries).bool())


def attention_cases() -> Iterator[Case]:
    for front, queries in ((2,), 2), ((), 1), ((1,), 17):
        shapes = (4, queries, 2), (2, queries + 1, 2), (2, queries + 1, 3)
        values = [draw(*front, *shape) / 2 for shape in shapes]
        yield "attention_grouped", grouped, values
        yield "attention_grouped_causal", after_a_cache, values
    for mask in (2, 3), (4, 2, 3), (2, 1, 1, 3):
        values = [draw(2, 4, 2, 2), draw(2, 2, 3, 2), draw(2, 2, 3, 1), draw(*mask)]
        yield "attention_grouped_biased", grouped, values


if __name__ == "__main__":
    write_cases("sequence_ops.txt", rotary_cases(), attention_cases())
