"""Writes tests/golden/math_ops.txt from PyTorch."""

import math
from collections.abc import Iterator

import torch
from op_cases import Case, Op, draw, edge_pairs, edges_and_more, exact, labels_for, write_cases
from torch import Tensor
from torch.distributions import Bernoulli, Categorical, Normal, kl_divergence
from torch.nn import functional


def function_cases() -> Iterator[Case]:
    unary: dict[str, Op] = {
        "floor": torch.floor,
        "ceil": torch.ceil,
        "round": torch.round,
        "sign": torch.sign,
        "remainder_by_number": lambda x: x % -0.75,
        "nan_to_num": lambda x: torch.nan_to_num(x, 1, 2, -3),
        "elu": lambda x: functional.elu(x, 0.5),
        "relu6": lambda x: functional.relu6(4 * x),
        "hardswish": lambda x: functional.hardswish(2 * x),
        "logsigmoid": functional.logsigmoid,
        "lgamma": torch.lgamma,
    }
    more = exact([-50.25, -6.5, -2.5, -1.5, -0.5, -0.25, 1.5, 2.5, 6, 9.75, 10, 21, 500.5])
    for name, op in unary.items():
        yield name, op, [torch.cat([edges_and_more(), more])]
    # PyTorch's derivative of digamma has only nine digits.
    yield "digamma", exact_digamma, [torch.cat([draw(19).abs() + 0.25, more])]
    left, right = edge_pairs()
    yield "atan2", torch.atan2, [left, right]
    # By 0, a remainder is NaN. So is Reel's gradient of the divisor, and PyTorch's is infinite.
    yield "remainder", torch.remainder, [left[right != 0], right[right != 0]]
    for name, op in ("remainder", torch.remainder), ("atan2", torch.atan2):
        yield name, op, [draw(2, 1, 5), draw(4, 1)]
    yield "remainder_of_number", lambda x: torch.remainder(exact([3]), x), [draw(19)]
    yield "lerp", torch.lerp, [draw(2, 1, 3), draw(4, 1), draw(4, 3) / 2]
    yield "lerp_by_number", lambda a, b: a.lerp(b, 0.25) + a.lerp(b, 0.875), [draw(2, 3), draw(3)]
    yield "glu", functional.glu, [draw(3, 10)]
    yield "glu_middle", lambda x: functional.glu(x, 1), [draw(2, 4, 3)]
    for x, weight in ((2, 3, 2, 2), (3,)), ((4, 3), (3,)), ((2, 3, 2), (1,)), ((), (1,)):
        yield "prelu", functional.prelu, [draw(*x), draw(*weight)]
    yield "prelu", functional.prelu, [edges_and_more(), draw()]


def exact_digamma(x: Tensor) -> Tensor:
    """With the derivative that Hurwitz's zeta function gives."""
    fixed = x.detach()
    result: Tensor = fixed.digamma() + (x - fixed) * torch.special.zeta(2, fixed)
    return result


def distance_cases() -> Iterator[Case]:
    for x in draw(2, 3, 4), exact([[0, 0], [3, -4]]):
        yield "normalize", functional.normalize, [x]
        yield "normalize_1", lambda x: functional.normalize(x, 1, -1, 0.125), [x]
    for a, b in ((3, 5), (3, 5)), ((2, 4, 1), (4, 3)), ((2, 1), (2, 4)):
        yield "cosine_similarity", functional.cosine_similarity, [draw(*a), draw(*b)]
    exactly = "donot_use_mm_for_euclid_dist"
    # No two coordinates tie for the largest difference, where PyTorch does not share the gradient.
    shift = torch.arange(5) / 512
    for name, p in ("2", 2), ("1", 1), ("3", 3), ("inf", math.inf):
        points = exact([[1, 0.5, -2], [0, 0.25, 0], [-1.5, 2, 0.125]])
        for pair in [draw(2, 1, 3, 5) + shift, draw(2, 2, 5)], [points, points[1:]]:
            yield f"cdist_{name}", lambda a, b, p=p: torch.cdist(a, b, p, exactly), pair


def chances(*shape: int) -> Tensor:
    """In (0.5, 1.5), of which the table's rows take half."""
    return draw(*shape) / 4 + 1


def chance_cases() -> Iterator[Case]:
    loss = functional.binary_cross_entropy
    yield "binary_cross_entropy", lambda x, y: loss(x / 2, y / 2), [chances(3, 4), chances(3, 4)]
    yield (
        "binary_cross_entropy_weighted",
        lambda x, y, w: w * loss(x / 2, y / 2, reduction="none"),
        [chances(3, 4), chances(3, 4), chances(4)],
    )
    yield (
        "normal_log_prob",
        lambda loc, scale, x: Normal(loc, scale).log_prob(x),
        [draw(2, 3), chances(3), draw(2, 1, 3)],
    )
    yield "normal_entropy", lambda scale: Normal(scale, scale).entropy(), [chances(2, 3)]
    yield (
        "normal_kl",
        lambda a, b, c, d: kl_divergence(Normal(a, b), Normal(c, d)),
        [draw(2, 3), chances(3), draw(2, 1), chances(2, 3)],
    )
    forms: dict[str, Op] = {"logits": lambda x: x, "probs": lambda x: x / 2}
    for form, given in forms.items():
        for family, kind in ("categorical", Categorical), ("bernoulli", Bernoulli):
            yield from family_cases(family, kind, form, given)


def family_cases(family: str, kind: type, form: str, given: Op) -> Iterator[Case]:
    def of(x: Tensor) -> Categorical | Bernoulli:
        made: Categorical | Bernoulli = kind(**{form: given(x)})
        return made

    def log_prob(x: Tensor) -> Tensor:
        result: Tensor = of(x).log_prob(labels_for(x) if kind is Categorical else (x > 1).double())
        return result

    values = draw if form == "logits" else chances
    name = f"{family}_{form}"
    yield f"{name}_log_prob", log_prob, [values(3, 4)]
    yield f"{name}_entropy", lambda x: of(x).entropy(), [values(3, 4)]
    yield (
        f"{name}_kl",
        lambda p, q: kl_divergence(*map(of, torch.broadcast_tensors(p, q))),
        [values(2, 4), values(3, 1, 4)],
    )


if __name__ == "__main__":
    write_cases("math_ops.txt", function_cases(), distance_cases(), chance_cases())
