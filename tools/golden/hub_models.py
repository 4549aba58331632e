"""Records what `transformers` makes of four published models, and has examples/models compare."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor

Tensors = dict[str, Tensor]
# The inputs under the names that check.cpp reads, and the arguments of the model's forward.
Batch = tuple[Tensors, dict[str, Tensor | bool]]


def images() -> Batch:
    given = {"images": torch.rand(2, 3, 160, 288) * 2 - 1, "labels": torch.tensor([281, 7])}
    return given, {"pixel_values": given["images"], "interpolate_pos_encoding": True}


def text(start: int, length: int) -> Tensors:
    tokens = torch.randint(5, 20000, (2, length + 1))
    tokens[:, 0] = start
    return {"ids": tokens[:, :-1].clone(), "labels": tokens[:, 1:].clone()}


def speech_to_text() -> Batch:
    given = {"mels": torch.randn(2, 80, 3000) / 2, **text(50258, 20)}
    return given, {"input_features": given["mels"], "decoder_input_ids": given["ids"]}


def text_to_text() -> Batch:
    """Both texts are longer than the farthest distance that has a bucket of its own."""
    source = torch.randint(5, 20000, (2, 150))
    source[1, 90:] = 0
    given = {"source": source, **text(0, 140)}
    masks = {"attention_mask": source != 0}
    return given, {"input_ids": source, "decoder_input_ids": given["ids"], **masks}


def speech_to_letters() -> Batch:
    time = torch.arange(24000) / 16000
    sound = torch.sin(torch.tensor([[900.0], [1400.0]]) * time * (1 + time)) + torch.randn(2, 24000)
    letters = torch.randint(1, 32, (2, 17))
    letters[1, 11:] = 0
    labels = letters.masked_fill(letters == 0, -100)
    return {"sound": sound, "labels": letters}, {"input_values": sound, "labels": labels}


@dataclass(frozen=True)
class Published:
    repository: str
    kind: str  # Its class in transformers.
    batch: Callable[[], Batch]


MODELS = {
    "vit": Published("google/vit-base-patch16-224", "ViTForImageClassification", images),
    "whisper": Published("openai/whisper-tiny", "WhisperForConditionalGeneration", speech_to_text),
    "t5": Published("google-t5/t5-small", "T5ForConditionalGeneration", text_to_text),
    "wav2vec2": Published("facebook/wav2vec2-base-960h", "Wav2Vec2ForCTC", speech_to_letters),
}


def record(published: Published, weights: str) -> Tensors:
    """Gradients go by their names in the file, which transformers changes as it loads them."""
    model = getattr(transformers, published.kind).from_pretrained(published.repository).eval()
    given, arguments = published.batch()
    output = model(**{"labels": given["labels"], **arguments})
    output.loss.backward()
    stored = load_file(weights)
    gradients = {
        next(name for name, value in stored.items() if torch.equal(value, each)): each.grad
        for each in model.parameters()
        if each.grad is not None
    }
    results = {
        "logits": output.logits,
        "loss": output.loss,
        "trained": torch.tensor(len(gradients)),
    }
    everything = {**given, **results, **gradients}
    return {name: value.detach().contiguous() for name, value in everything.items()}


def agrees(name: str, program: Path) -> bool:
    published = MODELS[name]
    weights = hf_hub_download(published.repository, "model.safetensors")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        recorded = Path(scratch, "recorded.safetensors")
        save_file(record(published, weights), recorded)
        print(published.repository, flush=True)
        return subprocess.run([program, name, weights, recorded], check=False).returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev check-models", description=__doc__)
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MODELS)}; by default all")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in MODELS]:
        parser.error(f"no model is named {unknown[0]}; there are {', '.join(MODELS)}")
    transformers.logging.set_verbosity_error()
    if differing := [name for name in options.names or MODELS if not agrees(name, options.program)]:
        sys.exit(f"Reel and transformers differ on {', '.join(differing)}.")
