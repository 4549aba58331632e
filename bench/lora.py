"""Times a LoRA step of a Llama-like model in Reel and in PyTorch, and takes their peak memory.

Both start from the same weights, adapter and batch, and their losses must agree. A step is forward,
backward, a clip and Adam. Each side is a process of its own, and they take their steps in turn.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from peft.helpers import disable_input_dtype_casting
from safetensors.torch import load_file, save_file
from tables import Table, digits, duration, verdict
from transformers import AutoModelForCausalLM
from transformers.utils import logging

RANK = 8
TARGETS = {"f32": 2.0, "bf16": 1.4}
TOLERANCES = {"f32": 1e-4, "bf16": 2e-2}
# Besides Reel's way with bf16, PyTorch may keep even the adapters and the loss in it.
IDIOMS = {"f32": ["f32"], "bf16": ["autocast", "all bf16"]}
WARM_UP = 1


def adapted(folder: Path, idiom: str) -> torch.nn.Module:
    dtype = torch.float32 if idiom == "f32" else torch.bfloat16
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="sdpa")
    config = LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    model: torch.nn.Module = get_peft_model(
        base, config, autocast_adapter_dtype=idiom != "all bf16"
    )
    return model.train()


def torch_side(folder: Path, work: Path, idiom: str) -> None:
    """Speaks as lora.cpp does."""
    values = load_file(work)
    windows = values.pop("windows")
    model = adapted(folder, idiom)
    set_peft_model_state_dict(model, values)
    trained = [each for each in model.parameters() if each.requires_grad]
    optimizer = torch.optim.Adam(trained, lr=1e-4, fused=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        with (
            torch.autocast("cpu", torch.bfloat16, enabled=idiom == "autocast"),
            disable_input_dtype_casting(model),
        ):
            logits = model(windows[:, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
        del logits
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        print(time.perf_counter() - start, loss.item(), flush=True)


class Side:
    def __init__(self, name: str, command: list[str | Path], threads: int) -> None:
        self.name = name
        self.seconds: list[float] = []
        self.losses: list[float] = []
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "OMP_NUM_THREADS": str(threads)},
        )

    def step(self) -> None:
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"{self.name} stopped, with status {self.process.wait()}.")
        seconds, loss = map(float, line.split())
        self.seconds.append(seconds)
        self.losses.append(loss)

    def median(self) -> float:
        return statistics.median(self.seconds[WARM_UP:])

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def has_bf16_instructions() -> bool:
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(
        Path("/proc/cpuinfo").read_text().split()
    )


def write_work(path: Path, flags: argparse.Namespace) -> None:
    torch.manual_seed(0)
    values = get_peft_model_state_dict(adapted(flags.model, "autocast"))
    values["windows"] = torch.randint(1000, (flags.batch, flags.length + 1))
    save_file(values, path)


def compare(precision: str, work: Path, flags: argparse.Namespace) -> list[list[str]]:
    commands: dict[str, list[str | Path]] = {"Reel": [flags.program, flags.model, work, precision]}
    if precision == "bf16" and not has_bf16_instructions():
        print("PyTorch's bf16 is left out: without the instructions, a step of it takes minutes.")
    else:
        script = [sys.executable, "-B", __file__, "--model", flags.model, "--side", work]
        commands |= {f"PyTorch, {idiom}": [*script, idiom] for idiom in IDIOMS[precision]}
    with contextlib.ExitStack() as stack:
        reel, *others = sides = [Side(*each, flags.threads) for each in commands.items()]
        for side in sides:
            stack.enter_context(side.process)
        for _ in range(WARM_UP + flags.steps):
            for side in sides:
                side.step()
        peaks = [side.peak_megabytes() for side in sides]
    rows = [
        [precision, side.name, duration(side.median()), digits(peak), "", "", ""]
        for side, peak in zip(sides, peaks, strict=True)
    ]
    if others:
        torch.testing.assert_close(
            reel.losses, others[0].losses, rtol=TOLERANCES[precision], atol=0
        )
        ratio = min(side.median() for side in others) / reel.median()
        is_met = ratio >= TARGETS[precision] and peaks[0] == min(peaks)
        rows[0][-3:] = [digits(ratio), digits(TARGETS[precision]), verdict(is_met)]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="the model's folder")
    parser.add_argument("--program", type=Path, help="bench_lora")
    parser.add_argument("--batch", type=int, default=4, help="windows in a batch")
    parser.add_argument("--length", type=int, default=128, help="tokens in a window")
    parser.add_argument("--steps", type=int, default=7, help="timed steps; the median counts")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--precision", choices=TARGETS, nargs="+", default=list(TARGETS))
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    logging.disable_progress_bar()
    if flags.side:
        torch_side(flags.model, *flags.side)
        return
    if not flags.program:
        parser.error("--program is required")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder) / "work.safetensors"
        write_work(work, flags)
        rows = [row for each in flags.precision for row in compare(each, work, flags)]
    print(f"{flags.batch} x {flags.length} tokens, rank {RANK}, threads: {flags.threads}")
    heading = ["Precision", "Side", "Step", "Peak MB", "Times as fast", "Target", "Met"]
    print(Table(heading, rows).text(), end="")


if __name__ == "__main__":
    main()
