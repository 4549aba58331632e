"""Writes tests/golden/vision_ops.txt from PyTorch."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
from op_cases import Case, Op, draw, write_cases
from torch import Tensor
from torch.nn import functional


def interpolate_cases() -> Iterator[Case]:
    lines = [(1, 2, 7), (2, 1, 3), (1, 1, 1)]
    planes = [(2, 3, 2, 3), (1, 1, 7, 9), (1, 1, 1, 1)]
    volumes = [(1, 2, 2, 3, 4)]
    resize = functional.interpolate
    rows: dict[str, tuple[Op, Sequence[Sequence[int]]]] = {
        "nearest": (partial(resize, size=(3, 5)), planes),
        "nearest_scaled": (partial(resize, scale_factor=1.7), lines),
        "nearest_exact": (partial(resize, size=3, mode="nearest-exact"), [*lines, *volumes]),
        "linear": (partial(resize, size=5, mode="linear"), lines),
        "linear_aligned": (partial(resize, size=1, mode="linear", align_corners=True), lines),
        "bilinear": (partial(resize, size=(3, 5), mode="bilinear"), planes),
        "bilinear_scaled": (partial(resize, scale_factor=(1.1, 1.5), mode="bilinear"), planes[:1]),
        "bilinear_aligned": (
            partial(resize, size=(3, 5), mode="bilinear", align_corners=True),
            planes,
        ),
        "bilinear_antialiased": (
            partial(resize, size=(3, 5), mode="bilinear", antialias=True),
            planes,
        ),
        "bicubic": (partial(resize, size=(3, 5), mode="bicubic"), planes),
        "bicubic_scaled": (partial(resize, scale_factor=(1.1, 1.5), mode="bicubic"), planes[:1]),
        "bicubic_aligned": (
            partial(resize, size=(3, 5), mode="bicubic", align_corners=True),
            planes,
        ),
        "bicubic_antialiased": (
            partial(resize, size=(3, 5), mode="bicubic", antialias=True),
            planes,
        ),
        "bicubic_everything": (
            partial(resize, size=(3, 5), mode="bicubic", antialias=True, align_corners=True),
            planes,
        ),
        "trilinear": (partial(resize, size=(3, 2, 5), mode="trilinear"), volumes),
        "area": (partial(resize, size=3, mode="area"), [lines[0], planes[1], *volumes]),
    }
    for name, (op, shapes) in rows.items():
        for shape in shapes:
            yield f"interpolate_{name}", op, [draw(*shape)]


def grid_cases() -> Iterator[Case]:
    def sampler(scale: float, mode: str, padding: str, align_corners: bool) -> Op:
        return lambda x, grid: functional.grid_sample(x, grid * scale, mode, padding, align_corners)

    rows = {
        "grid_sample": sampler(0.5, "bilinear", "zeros", False),
        "grid_sample_aligned": sampler(1, "bilinear", "zeros", True),
        "grid_sample_border": sampler(1, "bilinear", "border", False),
        "grid_sample_reflection": sampler(4, "bilinear", "reflection", False),
        "grid_sample_reflection_aligned": sampler(4, "bilinear", "reflection", True),
        "grid_sample_nearest": sampler(0.5, "nearest", "zeros", False),
        "grid_sample_nearest_border": sampler(1, "nearest", "border", True),
    }
    for name, op in rows.items():
        yield name, op, [draw(2, 2, 3, 4), draw(2, 3, 3, 2)]
        yield name, op, [draw(1, 1, 1, 2), draw(1, 1, 4, 2)]
        yield name, op, [draw(1, 2, 2, 3, 4), draw(1, 2, 2, 3, 3)]


def layer_cases() -> Iterator[Case]:
    def tracked(x: Tensor) -> Tensor:
        mean, variance = torch.zeros(3, dtype=x.dtype), torch.ones(3, dtype=x.dtype)
        functional.instance_norm(x.detach() * 2, mean, variance, momentum=0.25)
        return functional.instance_norm(x, mean, variance, use_input_stats=False)

    for shape in (2, 3, 5), (1, 3, 2, 4):
        yield (
            "instance_norm",
            lambda x, weight, bias: functional.instance_norm(x, weight=weight, bias=bias),
            [draw(*shape), draw(3), draw(3)],
        )
        yield "instance_norm_running", tracked, [draw(*shape)]
    yield (
        "conv3d",
        partial(functional.conv3d, stride=(1, 2, 1), padding=(1, 0, 1), groups=2),
        [draw(1, 2, 2, 4, 3), draw(4, 1, 2, 2, 3), draw(4)],
    )
    yield (
        "conv_transpose1d",
        partial(functional.conv_transpose1d, stride=2, padding=1, output_padding=1, dilation=2),
        [draw(2, 2, 4), draw(2, 3, 3), draw(3)],
    )
    yield (
        "conv_transpose3d",
        partial(functional.conv_transpose3d, stride=(2, 1, 2), padding=(0, 1, 1)),
        [draw(1, 2, 2, 3, 2), draw(2, 2, 2, 2, 3), draw(2)],
    )


def ctc_cases() -> Iterator[Case]:
    """PyTorch's gradient is right only through a log_softmax."""
    targets = torch.tensor([[1, 2, 2], [3, 1, 0], [0, 0, 0], [2, 2, 2]])

    def loss(frames: list[int], shift: int, reduction: str, zero_infinity: bool) -> Op:
        return lambda x: functional.ctc_loss(
            x.log_softmax(-1),
            (targets + shift) % 4,
            torch.tensor(frames),
            torch.tensor([3, 2, 0, 3]),
            shift,
            reduction,
            zero_infinity,
        )

    yield "ctc_loss", loss([6, 4, 3, 5], 0, "mean", False), [draw(6, 4, 4)]
    yield "ctc_loss_last_blank", loss([6, 4, 3, 5], 3, "none", False), [draw(6, 4, 4)]
    yield "ctc_loss_zero_infinity", loss([6, 4, 3, 4], 0, "sum", True), [draw(6, 4, 4)]


if __name__ == "__main__":
    write_cases("vision_ops.txt", interpolate_cases(), grid_cases(), layer_cases(), ctc_cases())
