"""Holds the finetune example against `transformers` and `peft`.

Without arguments it writes tiny models, and what `transformers` makes of them, to
tests/golden/finetune/. Given a model's folder and the program, it has the program tune that model,
and opens what it saved.
"""

import argparse
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from golden_file import GOLDEN
from peft import PeftModel
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor
from torch.nn import Module
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

PROMPT = "the tape"
TOKENS = 40
# Between them they have every option that the example follows.
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": {
        "tie_word_embeddings": True,
        "attention_bias": True,
        "mlp_bias": True,
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 50.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32,
        },
    },
    "qwen2": {"rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0}},
    "qwen3": {"head_dim": 8, "rms_norm_eps": 0.01},
    "mistral": {"sliding_window": None, "vocab_size": 60},
}


def windows_of(ids: list[int], length: int) -> Tensor:
    """Each has one token more, which is its last target."""
    return torch.tensor(ids).unfold(0, length + 1, length)


def held_out(windows: Tensor, batch: int) -> Tensor:
    """As in examples/common/text_model.h."""
    count = len(windows)
    held = min(8, count // 10 // batch) * batch
    return windows[[row for row in range(count) if (row + 1) * held // count > row * held // count]]


def loss_of(model: Module, windows: Tensor) -> Tensor:
    logits = model(windows[:, :-1]).logits.float()
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def likeliest(model: Module, prompt: list[int], count: int, end: int, known: int) -> list[int]:
    """Without a cache, and among the first `known` tokens."""
    ids = list(prompt)
    for _ in range(count):
        token = model(torch.tensor([ids]), use_cache=False).logits[0, -1, :known].argmax()
        if token == end:
            break
        ids.append(int(token))
    return ids


def training_losses(model: Module, windows: Tensor, steps: int, lr: float) -> list[float]:
    optimizer = torch.optim.Adam(model.parameters())
    warm_up = steps // 10
    losses = []
    for step in range(steps):
        falling = (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
        share = (step + 1) / (warm_up + 1) if step < warm_up else falling
        optimizer.param_groups[0]["lr"] = lr * share
        optimizer.zero_grad()
        loss = loss_of(model, windows)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
    return losses


def tiny_tokenizer(text: str) -> Tokenizer:
    """It has only the text's letters, so whatever a model writes is ASCII."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=TOKENS, special_tokens=["<end>"], show_progress=False)
    tokenizer.train_from_iterator([text], trainer)
    return tokenizer


def write_tiny_models(root: Path) -> None:
    root.mkdir(exist_ok=True)
    things = ["tape", "text", "graph", "loss", "step"]
    text = "".join(f"the {a} follows the {b}.\n" for a in things for b in things)
    tokenizer = tiny_tokenizer(text)
    tokenizer.save(str(root / "tokenizer.json"), pretty=False)
    (root / "text.txt").write_text(text)
    windows = windows_of(tokenizer.encode(text).ids, 8)
    for family, options in FAMILIES.items():
        config = AutoConfig.for_model(
            family,
            hidden_size=24,
            intermediate_size=20,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            max_position_embeddings=64,
            bos_token_id=0,
            eos_token_id=0,
            **{"vocab_size": TOKENS, **options},
        )
        model = AutoModelForCausalLM.from_config(config)
        for values in model.parameters():
            values.data += torch.randn_like(values) / 3
        folder = root / family
        model.bfloat16().save_pretrained(
            folder, max_shard_size="10kB" if family == "qwen3" else "1MB"
        )
        (folder / "generation_config.json").unlink()
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        ids = likeliest(model, tokenizer.encode(PROMPT).ids, 20, 0, TOKENS)
        (folder / "written.txt").write_text(tokenizer.decode(ids) + "\n")
        (folder / "held_out.txt").write_text(f"{loss_of(model, held_out(windows, 2)).item():.6f}\n")
        # One batch of all the windows, so that their order does not matter.
        losses = training_losses(model, windows, 10, 0.003)
        (folder / "losses.txt").write_text("".join(f"{loss:.6f}\n" for loss in losses))


def opened(folder: Path) -> Module:
    model: Module
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if any(report.values()):
        sys.exit(f"{folder} does not fit its config: {report}")
    return model


def agrees(what: str, apart: float, allowed: float) -> bool:
    print(f"{what}: {apart:.1e} apart (allowed: {allowed})")
    return apart <= allowed


def compare(folder: Path, program: Path, scratch: Path) -> bool:
    batch, length, count = 2, 32, 12
    text = (GOLDEN.parents[1] / "docs/architecture.md").read_text(encoding="utf-8")[3000:9000]
    (scratch / "text").write_text(text, encoding="utf-8")
    flags = f"--batch {batch} --length {length} --steps 10 --generate {count} --temperature 1e-6"
    command: list[str | Path] = [program, "--model", folder, "--text", scratch / "text"]
    command += ["--save", scratch, "--prompt", PROMPT, *flags.split()]
    log = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout
    print(log)
    before, after = map(float, re.findall(r"^held-out loss \w+: (.*)$", log, re.MULTILINE))

    tokenizer = AutoTokenizer.from_pretrained(scratch / "model")
    # That class may put its own way of splitting words in the place of the file's.
    ids = Tokenizer.from_file(str(scratch / "model/tokenizer.json")).encode(text).ids
    windows = held_out(windows_of(ids, length), batch)
    base, merged = opened(folder), opened(scratch / "model")
    checks = [agrees("the base model's loss", abs(loss_of(base, windows).item() - before), 2e-4)]
    adapted = PeftModel.from_pretrained(base, scratch / "adapter")
    for name, model in {"the merged model": merged, "the adapter": adapted}.items():
        checks.append(agrees(f"{name}'s loss", abs(loss_of(model, windows).item() - after), 2e-4))
    apart = (merged(windows[:batch]).logits - adapted(windows[:batch]).logits).abs().max().item()
    checks.append(agrees("the logits of those two", apart, 1e-3))
    written = tokenizer.decode(
        likeliest(merged, tokenizer.encode(PROMPT), count, tokenizer.eos_token_id, len(tokenizer))
    )
    is_same = log.endswith(f"\n{written}\n")
    print("the text that it writes:", "the same" if is_same else f"transformers has {written!r}")
    print("the held-out loss", "fell" if after < before else "did not fall")
    return all(checks) and is_same and after < before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", nargs=2, type=Path, metavar=("FOLDER", "PROGRAM"))
    arguments = parser.parse_args()
    logging.disable_progress_bar()
    torch.manual_seed(0)
    if arguments.compare:
        with torch.no_grad(), tempfile.TemporaryDirectory() as temporary:
            if not compare(arguments.compare[0], arguments.compare[1], Path(temporary)):
                sys.exit("Reel and transformers differ.")
    else:
        write_tiny_models(GOLDEN / "finetune")
