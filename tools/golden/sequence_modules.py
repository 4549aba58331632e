"""Writes tests/golden/sequence_modules.safetensors: PyTorch's Transformer layers and EmbeddingBag.

Each has NAME.state.*, NAME.input.*, NAME.output and NAME.seed, and the gradients of its parameters
and float inputs for that seed, as NAME.gradient.*.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from golden_file import GOLDEN
from safetensors.torch import save_file
from torch import Tensor, nn


def record(
    name: str, module: nn.Module, *inputs: Tensor, call: Callable[..., Tensor] | None = None
) -> dict[str, Tensor]:
    with torch.no_grad():
        for value in module.parameters():
            value += torch.rand_like(value) / 4
    floats = {str(i): x.requires_grad_() for i, x in enumerate(inputs) if x.is_floating_point()}
    output = call(module, *inputs) if call else module(*inputs)
    seed = torch.randn_like(output)
    output.backward(seed)
    found: dict[str, Any] = {"output": output, "seed": seed}
    found |= {f"state.{key}": value for key, value in module.state_dict().items()}
    found |= {f"input.{i}": value for i, value in enumerate(inputs)}
    learned = floats | dict(module.named_parameters())
    found |= {f"gradient.{key}": value.grad for key, value in learned.items()}
    return {f"{name}.{key}": value.detach().contiguous().clone() for key, value in found.items()}


def records() -> Iterator[dict[str, Tensor]]:
    draw = torch.randn
    padding = torch.tensor([[0, 0, 1], [0, 0, 0]]).bool()
    future = torch.ones(3, 3).triu(1).bool()
    other: dict[str, Any] = {
        "activation": "gelu",
        "layer_norm_eps": 1e-2,
        "batch_first": True,
        "norm_first": True,
        "bias": False,
    }
    yield record("encoder", nn.TransformerEncoderLayer(4, 2, 5, 0), draw(3, 2, 4))
    yield record(
        "masked_encoder",
        nn.TransformerEncoderLayer(4, 2, 5, **other).eval(),
        *(draw(2, 3, 4), padding),
        call=lambda layer, x, mask: layer(x, future, mask),
    )
    yield record("decoder", nn.TransformerDecoderLayer(4, 2, 5, 0), draw(3, 4), draw(2, 4))
    yield record(
        "masked_decoder",
        nn.TransformerDecoderLayer(4, 2, 5, **other).eval(),
        *(draw(2, 3, 4), draw(2, 3, 4), draw(3, 3), padding),
        call=lambda layer, x, memory, offsets, mask: layer(
            x, memory, future, offsets, None, torch.zeros(2, 3).masked_fill(mask, -torch.inf)
        ),
    )
    ids = torch.tensor([1, 0, 4, 4, 2, 0])
    yield record("mean_bags", nn.EmbeddingBag(5, 3, padding_idx=0), ids.reshape(2, 3))
    yield record("max_bags", nn.EmbeddingBag(5, 3, mode="max"), ids, torch.tensor([0, 2, 2]))
    yield record(
        "weighted_bags",
        nn.EmbeddingBag(5, 3, mode="sum", include_last_offset=True),
        *(ids, torch.tensor([0, 4, 6]), draw(6)),
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    tensors = {key: value for found in records() for key, value in found.items()}
    save_file(tensors, GOLDEN / "sequence_modules.safetensors")
