"""The workload own_cell under jax.jit. It takes Google Benchmark's flags, and answers as that does.

reel_fused.cpp is the twin. The time is that of the quickest way to write the loop over the steps.
"""

import json
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

WIDTH, STEPS, LEARNING_RATE = 64, 32, 1e-3
UNROLLS = (1, STEPS)

Parameters = list[jax.Array]
State = tuple[jax.Array, jax.Array]
Step = Callable[[Parameters, jax.Array], tuple[Parameters, jax.Array]]


def numbers(shape: tuple[int, ...], seed: int, scale: float = 1) -> jax.Array:
    """Those of bench::numbers."""
    words = np.random.RandomState(seed).randint(2**32, size=shape, dtype=np.uint32)
    return jnp.asarray(((words >> 8) * 2.0**-23 - 1) * scale, dtype=jnp.float32)


def start() -> tuple[Parameters, jax.Array]:
    shapes = (4 * WIDTH, WIDTH), (4 * WIDTH, WIDTH), (4 * WIDTH,)
    parameters = [numbers(shape, i + 2, WIDTH**-0.5) for i, shape in enumerate(shapes)]
    return parameters, jnp.stack([numbers((1, WIDTH), i) for i in range(STEPS)])


def compiled_step(unroll: int) -> Step:
    def loss(parameters: Parameters, inputs: jax.Array) -> jax.Array:
        weight_ih, weight_hh, bias = parameters

        def cell(state: State, x: jax.Array) -> tuple[State, None]:
            h, c = state
            i, f, g, o = jnp.split(x @ weight_ih.T + bias + h @ weight_hh.T, 4, axis=-1)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        zeros = jnp.zeros((1, WIDTH))
        (h, _), _ = jax.lax.scan(cell, (zeros, zeros), inputs, unroll=unroll)
        return h.sum()

    def step(parameters: Parameters, inputs: jax.Array) -> tuple[Parameters, jax.Array]:
        total, gradients = jax.value_and_grad(loss)(parameters, inputs)
        return [p - LEARNING_RATE * g for p, g in zip(parameters, gradients, strict=True)], total

    compiled: Step = jax.jit(step, donate_argnums=0)
    return compiled


def first_losses(step: Step) -> dict[str, float]:
    parameters, inputs = start()
    losses = {}
    for i in range(4):
        parameters, total = step(parameters, inputs)
        losses[f"result{i}"] = float(total)
    return losses


def seconds_for(step: Step, count: int = 300) -> float:
    parameters, inputs = start()
    for _ in range(2):  # The first round compiles and warms up.
        began = time.perf_counter()
        for _ in range(count):
            parameters, total = step(parameters, inputs)
        total.block_until_ready()
    return (time.perf_counter() - began) / count


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    if "--benchmark_filter=^check/own_cell/" in sys.argv:
        row = {"real_time": 0, **first_losses(compiled_step(1))}
    else:
        row = {"real_time": 1e6 * min(seconds_for(compiled_step(each)) for each in UNROLLS)}
    print(json.dumps({"context": {"library": f"JAX {jax.__version__}"}, "benchmarks": [row]}))


if __name__ == "__main__":
    main()
