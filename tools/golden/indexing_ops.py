"""Writes tests/golden/indexing_ops.txt from PyTorch."""

import math
from collections.abc import Iterator

import torch
from op_cases import Case, Op, draw, exact, write_cases
from torch import Tensor

SPOTS = torch.tensor([[1, 0, 2], [1, 0, 0], [1, 2, 2]])


def striped(*shape: int) -> Tensor:
    return (torch.arange(math.prod(shape)) % 3 != 1).reshape(shape)


def after_put(
    x: Tensor, subscripts: Tensor | tuple[slice | int | list[int], ...], values: Tensor
) -> Tensor:
    copy = x.clone()
    copy[subscripts] = values
    return copy


def index_cases() -> Iterator[Case]:
    reads: dict[str, Op] = {
        "index_basic": lambda x: x[1:, None, ..., -2],
        "index_backwards": lambda x: x.flip(0, 2)[:, 1, :-1:2],
        "index_rows": lambda x: x[[2, -3, 2]],
        "index_together": lambda x: x[:, SPOTS, [-1, 0, 2]],
        "index_apart": lambda x: x[SPOTS, 1:, [-1, 0, 2]],
        "index_mask": lambda x: x[striped(*x.shape[:2])],
        "masked_select": lambda x: x.masked_select(striped(2, 3)),
    }
    for name, op in reads.items():
        yield name, op, [draw(3, 2, 3) if name == "masked_select" else draw(3, 4, 5)]
    writes: dict[str, Op] = {
        "index_put_basic": lambda x, y: after_put(x, (slice(None, None, 2), -1), y),
        "index_put_tensors": lambda x, y: after_put(x, ([2, 0], [-1, 1]), y),
        "index_put_mask": lambda x, y: after_put(x, striped(*x.shape[:2]), y),
        "index_put_accumulate": lambda x, y: x.index_put((SPOTS, torch.tensor([1])), y, True),
    }
    for name, op in writes.items():
        yield name, op, [draw(3, 4, 2), draw(2)]
        yield name, op, [draw(3, 3, 2), draw()]


def scatter_cases() -> Iterator[Case]:
    # Where positions repeat, PyTorch's scatter gives a gradient to values that were overwritten.
    distinct = torch.tensor([[2, 0], [1, 2]])
    yield "scatter_source", lambda x, y: x.scatter(1, distinct, y[:2, :2]), [draw(4, 5), draw(3, 4)]
    yield "scatter_number", lambda x: x.scatter(0, SPOTS, 7), [draw(4, 5)]
    yield "masked_scatter", lambda x, y: x.masked_scatter(striped(3), y), [draw(4, 3), draw(2, 5)]
    yield (
        "index_add",
        lambda x, y: x.index_add(1, torch.tensor([2, 0, 2]), y),
        [draw(2, 4, 2), draw(2, 3, 2)],
    )
    yield (
        "scatter_reduce_rows",
        lambda x, y: x.scatter_reduce(1, torch.tensor([[2], [0], [2]]).expand(y.shape), y, "amax"),
        [draw(2, 4, 2), draw(2, 3, 2)],
    )
    # PyTorch's bincount has no gradient.
    labels = torch.tensor([3, 0, 3, 1, 3])
    yield "bincount", lambda x: x.new_zeros(6).index_add(0, labels, x), [draw(5)]

    zeros_and_ties = [
        exact([[2, 0, 3, 5], [3, 0, 3, 5], [1, 4, 3, 5]]),
        exact([[0.5, 0, -1], [2, 0, 0], [-2, 1.5, 1.5]]),
    ]
    for name in "sum", "prod", "mean", "max", "min":
        mode = f"a{name}" if name in ("max", "min") else name
        for own in True, False:

            def reduced(x: Tensor, y: Tensor, mode: str = mode, own: bool = own) -> Tensor:
                return x.scatter_reduce(1, SPOTS, y, mode, include_self=own)

            full_name = f"scatter_reduce_{name}{'' if own else '_alone'}"
            yield full_name, reduced, [draw(4, 4), draw(3, 3)]
            if name in ("max", "min"):
                yield full_name, reduced, [zeros_and_ties[0] + 0.25 * (not own), zeros_and_ties[1]]


def search_cases() -> Iterator[Case]:
    """These have no gradient, so each multiplies its input's mean."""

    def places(x: Tensor, y: Tensor) -> Tensor:
        rows = x.sort().values
        found = [torch.searchsorted(rows, y), torch.searchsorted(rows, x, right=True)]
        return (x + y).mean() * torch.stack(found)

    def distinct(x: Tensor) -> Tensor:
        values, inverse, counts = x.detach().floor().unique(return_inverse=True, return_counts=True)
        found: Tensor = torch.cat([values, inverse.flatten(), counts])
        return x.mean() * found

    labels = torch.tensor([3, 0, 3, 1, 3])
    yield "bincount_counts", lambda x: x.mean() * labels.bincount(minlength=6), [draw(5)]
    yield "nonzero", lambda x: x.mean() * x.relu().nonzero(), [draw(3, 4)]
    yield "searchsorted", places, [draw(2, 5).round(), draw(2, 5).round()]
    yield "unique", distinct, [draw(3, 4)]
    on_edges = (2 * draw(3, 7)).round() / 2
    yield "histc", lambda x: x.mean() * x.detach().histc(6, -1.5, 1.5), [on_edges]


if __name__ == "__main__":
    write_cases("indexing_ops.txt", index_cases(), scatter_cases(), search_cases())
