"""The engine against the same ordered sums vectorised in NumPy or ml_dtypes, on one core.

Both sides run the forward and backward pass of one dense ReLU network on one batch, and must agree
bit for bit. Each time is the best of five.
"""

import timeit
from functools import partial
from typing import Any

import numpy as np

from fpcheck.reference import Layer, Network, evaluate, get_activation
from fpcheck.reference.arrays import same_bits

WIDTH, DEPTH, BATCH = 256, 3, 1024


def ordered_sums(matrix: Any, values: Any) -> Any:
    """One array operation for each column, over all units and the whole batch."""
    total = values[:, :1] * matrix[:, 0]
    product = np.empty_like(total)
    for column in range(1, matrix.shape[1]):
        total += np.multiply(values[:, column, None], matrix[:, column], out=product)
    return total


def peer(layers: list[tuple[Any, Any]], x: Any, gradient: Any) -> tuple[Any, Any]:
    """Both passes in the arrays' own type."""
    slopes = []
    for index, (matrix, bias) in enumerate(layers):
        if index:
            slopes.append((x > 0).astype(x.dtype))
            x = np.where(x > 0, x, np.zeros_like(x))
        x = ordered_sums(np.asfortranarray(matrix), x) + bias
    for matrix, _ in reversed(layers):
        gradient = ordered_sums(matrix.T, gradient)
        if slopes:
            gradient *= slopes.pop()
    return x, gradient


def measure(name: str) -> None:
    rng = np.random.default_rng(0)
    activation = get_activation("relu", name)
    fmt = activation.format

    def draw(*shape: int, scale: float = 1.0) -> Any:
        return fmt.round(rng.normal(0, scale, shape)).astype(fmt.dtype)

    dense = [(draw(WIDTH, WIDTH, scale=WIDTH**-0.5), draw(WIDTH)) for _ in range(DEPTH)]
    network = Network(activation, [Layer.from_dense(*layer) for layer in dense])
    x, upstream = draw(BATCH, WIDTH), draw(BATCH, WIDTH)
    run_engine = partial(evaluate, network, x, upstream)
    run_peer = partial(peer, dense, x, upstream)
    if not same_bits(run_engine(), run_peer()).all():
        raise SystemExit(f"{name}: the engine and its peer disagree")
    ours = min(timeit.repeat(run_engine, number=1, repeat=5))
    theirs = min(timeit.repeat(run_peer, number=1, repeat=5))
    work = 2 * DEPTH * WIDTH * WIDTH * BATCH
    print(f"{name:12} {work / ours:10.2e} {work / theirs:10.2e} {theirs / ours:6.1f}x", flush=True)


if __name__ == "__main__":
    print(f"{'format':12} {'engine/s':>10} {'peer/s':>10} {'ratio':>7}   (multiply-adds)")
    for format_name in ("float16", "bfloat16", "float8_e5m2", "float8_e4m3fn", "float32"):
        measure(format_name)
