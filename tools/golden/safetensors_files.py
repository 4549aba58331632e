"""Writes files with Python's safetensors and transformers, and checks the kept checkpoints."""

import struct
import sys
import zlib
from pathlib import Path

import torch
from golden_file import GOLDEN
from safetensors import safe_open
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaForCausalLM

DTYPES = {
    "boolean": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}


def write_every_dtype() -> None:
    tensors = {name: torch.arange(6).reshape(2, 3).to(dtype) for name, dtype in DTYPES.items()}
    tensors |= {"scalar": torch.tensor(-1.5), "empty": torch.zeros(0, 4), 'é "\n': torch.ones(1)}
    save_file(tensors, GOLDEN / "python.safetensors", {"format": "pt"})


def write_sharded_model() -> None:
    """The n-th tensor by name holds n, n + 1 and so on."""
    config = LlamaConfig(
        vocab_size=6, hidden_size=4, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    model = LlamaForCausalLM(config).bfloat16()
    for number, (_, weight) in enumerate(sorted(model.state_dict().items())):
        weight.copy_(torch.arange(weight.numel()).reshape(weight.shape) + number)
    model.save_pretrained(GOLDEN / "sharded", max_shard_size=200)
    for unused in (GOLDEN / "sharded").glob("*config.json"):
        unused.unlink()


def digest(data: bytes) -> int:
    total = 0
    for place, (word,) in enumerate(struct.iter_unpack("<I", data + bytes(-len(data) % 4))):
        keyed = (word + place * 0x9E3779B9) % 2**32
        mixed = (keyed ^ keyed >> 16) * 0x85EBCA6B % 2**32
        total += mixed ^ mixed >> 13
    return total % 2**32


def write_checkpoint_with_a_digest() -> None:
    """Of a Linear in f16 whose weight, [[1, 2, 3]], is frozen."""
    tensors = {
        "model.bias": torch.tensor([4], dtype=torch.float16),
        "reel.frozen.model.weight": torch.tensor(digest(struct.pack("<3e", 1, 2, 3))),
        "reel.random": torch.zeros(3, dtype=torch.int64),
    }
    metadata = {f"reel.crc32:{name}": crc32(x.numpy().tobytes()) for name, x in tensors.items()}
    metadata["reel.format"] = "1"
    names = {torch.float16: "F16", torch.int64: "I64"}
    text = "".join(f"{name}\n{names[x.dtype]}\n{list(x.shape)}\n" for name, x in tensors.items())
    text += "".join(f"{key}\n{value}\n" for key, value in metadata.items())
    metadata["reel.header_crc32"] = crc32(text.encode())
    save_file(tensors, GOLDEN / "checkpoint_1_frozen.safetensors", metadata)


def crc32(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def check_checkpoint(path: Path) -> None:
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
        text = ""
        for name in sorted(file.keys()):
            data = bytes(file.get_tensor(name).flatten().view(torch.uint8).tolist())
            if crc32(data) != metadata[f"reel.crc32:{name}"]:
                sys.exit(f"{path}: {name} does not match its checksum")
            stored = file.get_slice(name)
            text += f"{name}\n{stored.get_dtype()}\n{stored.get_shape()}\n"
    expected = metadata.pop("reel.header_crc32")
    text += "".join(f"{k}\n{v}\n" for k, v in sorted(metadata.items()) if k.startswith("reel."))
    if crc32(text.encode()) != expected:
        sys.exit(f"{path}: the header does not match its checksum")
    print(f"{path.name} is a checkpoint of format {metadata['reel.format']}")


if __name__ == "__main__":
    write_every_dtype()
    write_sharded_model()
    write_checkpoint_with_a_digest()
    for checkpoint in sorted(GOLDEN.glob("checkpoint_*.safetensors")):
        check_checkpoint(checkpoint)
