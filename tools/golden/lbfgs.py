"""Writes every loss that torch.optim.LBFGS evaluates, for tests/optim/lbfgs_test.cpp."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from golden_file import line, numbers, write
from torch import Tensor


def valley(x: Tensor) -> Tensor:
    """Rosenbrock's."""
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def ripples(x: Tensor) -> Tensor:
    """A line through it has many minima."""
    return (x * x / 8 + torch.sin(3 * x)).sum()


def crease(x: Tensor) -> Tensor:
    """Nearly straight on both sides of its minimum, which cubics fit badly."""
    return (torch.sqrt(x * x + 1e-4) + x / 2).sum()


def network(first: Tensor, bias: Tensor, second: Tensor) -> Tensor:
    t = torch.linspace(-1, 1, 9, dtype=torch.float64).reshape(-1, 1)
    return ((torch.tanh(t @ first + bias) @ second - torch.sin(3 * t)) ** 2).mean()


@dataclass(frozen=True)
class Case:
    loss: Callable[..., Tensor]
    start: Sequence[Sequence[float | Sequence[float]]]
    calls: int
    lr: float = 1
    max_iter: int = 20
    max_eval: int | None = None
    tolerance_grad: float = 1e-7
    tolerance_change: float = 1e-9
    history_size: int = 100


# Each ends before PyTorch stalls, where Reel would try again without its history. Changing a start
# in its last bit moves PyTorch's own results by at most a few percent of the test's tolerance.
CASES = {
    "valley": Case(valley, [[-1.2, 1]], calls=2),
    "valley+short_history": Case(valley, [[-1.2, 1, -0.5, 0.75, 1.5]], calls=2, history_size=3),
    "valley+short_steps": Case(valley, [[-1.2, 1, 0.5]], calls=3, lr=0.001),
    "valley+long_steps": Case(valley, [[-1.2, 1, 0.5]], calls=3, lr=30),
    "valley+one_iteration": Case(valley, [[-1.2, 1]], calls=12, max_iter=1, max_eval=25),
    "valley+few_evaluations": Case(valley, [[-1.2, 1]], calls=5, max_eval=4),
    "valley+loose_gradient": Case(valley, [[-1.2, 1]], calls=1, max_iter=100, tolerance_grad=0.1),
    "valley+loose_change": Case(valley, [[-1.2, 1]], calls=1, max_iter=100, tolerance_change=1e-3),
    "ripples": Case(ripples, [[4, -7, 2.5]], calls=1),
    "ripples+long_steps": Case(ripples, [[4, -7, 2.5]], calls=2, lr=9, max_iter=8),
    "crease": Case(crease, [[30]], calls=1),
    "crease+short_steps": Case(crease, [[3, -2]], calls=1, lr=0.05, max_iter=6, max_eval=50),
    "network": Case(network, [[[0.5, -1, 2]], [0.25, 0, -0.5], [[1], [0.5], [-0.25]]], calls=2),
}


def case_lines(name: str, case: Case) -> Iterator[str]:
    params = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in case.start]
    optimizer = torch.optim.LBFGS(
        params,
        case.lr,
        case.max_iter,
        case.max_eval,
        case.tolerance_grad,
        case.tolerance_change,
        case.history_size,
        line_search_fn="strong_wolfe",
    )
    step: Callable[[Callable[[], float]], object] = optimizer.step
    losses: list[float] = []

    def closure() -> float:
        optimizer.zero_grad()
        loss = case.loss(*params)
        torch.autograd.backward(loss)
        losses.append(loss.item())
        return losses[-1]

    yield f"case {name}"
    for option, value in vars(case).items():
        if isinstance(value, int | float) and value != getattr(Case, option, value):
            yield numbers(option, [value], 15)
    yield from (line("start", param) for param in params)
    for _ in range(case.calls):
        losses.clear()
        step(closure)
        yield numbers("losses", losses, 13)
        yield numbers("end", torch.cat([param.flatten() for param in params]).tolist(), 13)


if __name__ == "__main__":
    lines = (text for name, case in CASES.items() for text in case_lines(name, case))
    write("lbfgs.txt", f"PyTorch {torch.__version__.split('+')[0]}, in f64", lines)
