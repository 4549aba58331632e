"""Writes tests/golden/linalg_ops.txt: triangular solves, QR, eigenvalues and singular values."""

from collections.abc import Iterator

import torch
from op_cases import Case, Op, draw, write_cases
from torch import Tensor, linalg


def near_a_ramp(x: Tensor) -> Tensor:
    m, n = x.shape[-2:]
    return x / 8 + torch.eye(m, n, dtype=x.dtype) * torch.arange(1, n + 1)


def symmetric_near_a_ramp(x: Tensor) -> Tensor:
    return near_a_ramp((x + x.mT) / 2)


def in_one_row(factors: list[Tensor]) -> Tensor:
    return torch.cat([factor.flatten() for factor in factors])


def signs_of(columns: Tensor) -> Tensor:
    """Of each one's largest element, which Reel makes positive."""
    return columns.gather(-2, columns.abs().argmax(-2, keepdim=True)).sign().detach()


def qr(x: Tensor) -> list[Tensor]:
    return list(linalg.qr(near_a_ramp(x)))


def eigh(x: Tensor) -> list[Tensor]:
    values, vectors = linalg.eigh(symmetric_near_a_ramp(x))
    return [values, vectors * signs_of(vectors)]


def svd(x: Tensor) -> list[Tensor]:
    u, s, vh = linalg.svd(near_a_ramp(x), full_matrices=False)
    return [u * signs_of(u), s, vh * signs_of(u).mT]


def solve_cases() -> Iterator[Case]:
    solve = linalg.solve_triangular
    for a, b in ((4, 4), (4, 2)), ((2, 1, 2, 2), (3, 2, 1)):
        yield (
            "solve_lower",
            lambda a, b: solve(near_a_ramp(a), b, upper=False),
            [draw(*a), draw(*b)],
        )
        yield (
            "solve_unit_upper",
            lambda a, b: solve(a / 4, b, upper=True, unitriangular=True),
            [draw(*a), draw(*b)],
        )
    yield (
        "solve_upper_on_right",
        lambda a, b: solve(near_a_ramp(a), b, upper=True, left=False),
        [draw(3, 3), draw(2, 2, 3)],
    )


def factor_cases() -> Iterator[Case]:
    of_squares: dict[str, Op] = {
        "eigh": lambda x: in_one_row(eigh(x)),
        "eigh_vectors": lambda x: eigh(x)[1],
        "eigvalsh": lambda x: linalg.eigvalsh(symmetric_near_a_ramp(x), UPLO="U"),
    }
    of_any: dict[str, Op] = {
        "qr": lambda x: in_one_row(qr(x)),
        "qr_q": lambda x: qr(x)[0],
        "qr_r": lambda x: qr(x)[1],
        "svd": lambda x: in_one_row(svd(x)),
        "svd_u": lambda x: svd(x)[0],
        "svd_vh": lambda x: svd(x)[2],
        "svdvals": lambda x: linalg.svdvals(near_a_ramp(x)),
    }
    for name, op in of_squares.items():
        yield from ((name, op, [draw(*shape)]) for shape in [(4, 4), (2, 3, 3)])
    for name, op in of_any.items():
        yield from ((name, op, [draw(*shape)]) for shape in [(4, 4), (2, 5, 3), (3, 5)])


if __name__ == "__main__":
    write_cases("linalg_ops.txt", solve_cases(), factor_cases())
