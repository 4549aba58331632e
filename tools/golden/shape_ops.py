"""Writes tests/golden/shape_ops.txt from PyTorch."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from op_cases import Case, Op, draw, exact, write_cases
from torch.nn import functional

Shapes = list[tuple[int, ...]]


def shape_cases() -> Iterator[Case]:
    few: Shapes = [(), (3,), (2, 3), (2, 0)]
    cubes: Shapes = [(2, 3, 4), (1, 5, 2), (0, 3, 2)]
    images: Shapes = [(2, 2, 3, 4), (1, 5, 3)]
    unary: dict[str, tuple[Op, Shapes]] = {
        "repeat": (lambda x: x.repeat(2, 1, 2), few),
        "tile": (lambda x: x.tile(2), few),
        "repeat_interleave": (lambda x: x.repeat_interleave(2, 1), cubes),
        "repeat_interleave_flat": (lambda x: x.repeat_interleave(3), few),
        "repeat_interleave_counts": (
            lambda x: x.repeat_interleave(torch.tensor([2, 0, 3]), -1),
            [(3,), (2, 3)],
        ),
        "roll": (lambda x: x.roll(-7, 1), cubes),
        "roll_flat": (lambda x: x.roll(4), few),
        "roll_several": (lambda x: x.roll((1, -1, 2, 1), (0, 1, -1, 2)), cubes),
        "unfold_overlapping": (lambda x: x.unfold(0, 5, 2), [(6,), (7,), (14, 2)]),
        "unfold_apart": (lambda x: x.unfold(1, 2, 3), cubes),
        "unfold_patches": (lambda x: functional.unfold(x, (2, 3), padding=(0, 1)), images),
        "unfold_patches_dilated": (
            lambda x: functional.unfold(x, 3, stride=(2, 1), padding=2, dilation=(1, 2)),
            images,
        ),
        "pixel_shuffle": (lambda x: functional.pixel_shuffle(x, 2), [(4, 1, 2), (2, 8, 2, 3)]),
        "pixel_unshuffle": (
            lambda x: functional.pixel_unshuffle(x, 2),
            [(1, 2, 4), (2, 1, 2, 4, 6)],
        ),
        "diagonal": (torch.diagonal, cubes),
        "diagonal_offset": (lambda x: x.diagonal(-1, 2, 1), cubes),
        "diag_embed": (lambda x: x.diag_embed(1, 2, 0), [(2, 3), (2, 0)]),
        "diag": (lambda x: x.diag(-1), [(3,), (4, 3), (2, 5)]),
        "eye": (lambda x: x * torch.eye(2, 3), [(2, 3)]),
        "full_like": (lambda x: x * torch.full_like(x, 1.5), few),
        "diff": (torch.diff, [*cubes, (2, 1)]),
    }
    for name, (op, shapes) in unary.items():
        for shape in shapes:
            yield name, op, [draw(*shape)]
    for mode in "reflect", "replicate", "circular":
        padded = partial(functional.pad, pad=(2, 1, 0, 1, 1, -1), mode=mode)
        yield f"pad_{mode}_volume", padded, [draw(1, 2, 3, 2, 3)]
    yield "outer", torch.outer, [draw(3), draw(4)]
    yield "diff_twice", lambda x, y: x.diff(2, 0, 2 * x, y), [draw(2, 2), draw(3, 2)]
    yield "meshgrid", lambda *x: torch.stack(torch.meshgrid(*x, indexing="ij")), [draw(3), draw(4)]
    yield (
        "meshgrid_xy",
        lambda x, y: torch.stack(torch.meshgrid(x, y, y, indexing="xy")),
        [draw(3), draw(2)],
    )


def scan_cases() -> Iterator[Case]:
    inf, nan = math.inf, math.nan
    zeros = exact([[2, 0, 3, -1], [0, 2, 0, 3], [1.5, 2, 0, 0], [2, -1, 0.5, 0]])
    for x in draw(2, 3, 4), zeros, zeros.T, draw(2, 0):
        yield "cumprod", lambda x: x.cumprod(-1), [x]
        yield "cumprod_middle", lambda x: x.cumprod(1), [x]
    ties = exact([[1, 2, 2, 1], [0, 2, 0, -1], [0, 0, 0, 0], [2, -1, 0, 1]])
    infinite = exact([[-inf, -inf, 1], [inf, inf, 2], [2, inf, -inf]])
    broken = exact([[1, nan, 2, nan, -3], [3, 1, 2, 5, 4]])
    for x in draw(2, 3, 4), draw(2, 30), ties, infinite, broken:
        yield "cummax", lambda x: x.cummax(-1).values, [x]
        yield "cummin", lambda x: x.cummin(1).values, [x]
        yield "median", torch.median, [x]
        yield "median_middle", lambda x: x.median(1).values, [x]


def einsum_cases() -> Iterator[Case]:
    cases: list[tuple[str, str, Shapes]] = [
        ("batch", "bqhd,bkhd->bhqk", [(2, 3, 2, 4), (2, 2, 2, 4)]),
        ("batch", "bqhd,bkhd->bhqk", [(1, 2, 2, 3), (2, 2, 1, 3)]),
        ("implicit", "...ja, Z...j", [(2, 1, 2, 4), (5, 3, 2)]),
        ("implicit", "...ja, Z...j", [(3, 2), (4, 1)]),
        ("implicit", "...ja, Z...j", [(0, 2), (2, 0)]),
        ("diagonals", "iji,kjj->ik", [(2, 3, 2), (4, 3, 3)]),
        ("single", "i...ij->j", [(2, 3, 2, 4)]),
        ("outer", "ib,,bj->jbi", [(2, 3), (), (3, 4)]),
        ("chain", "ab,cd,bc,d->a", [(2, 3), (4, 5), (3, 4), (5,)]),
    ]
    for name, equation, shapes in cases:
        yield f"einsum_{name}", partial(torch.einsum, equation), [draw(*shape) for shape in shapes]


if __name__ == "__main__":
    write_cases("shape_ops.txt", shape_cases(), scan_cases(), einsum_cases())
