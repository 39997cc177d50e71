"""Portable networks in real frameworks, on drawn tables of ordinary sizes and of the whole range.

It prints two Markdown tables: the limits, and how many drawn tables each framework gives exactly.
An argument sets the number of rounds, each of which draws one table of each shape and range.
"""

import math
import sys
import time
from importlib.metadata import version

import numpy as np
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Layer,
    Network,
    Problem,
    RoundedActivation,
    build_network,
    get_activation,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.constructions.portable.anchors import read_anchors
from fpcheck.reference.constructions.portable.limits import Limits
from fpcheck.reference.constructions.portable.random_tables import random_portable_problem
from fpcheck.targets.frameworks.jax_engine import JaxEngine, JitEngine
from fpcheck.targets.frameworks.onnx_engine import OnnxRuntimeEngine
from fpcheck.targets.frameworks.torch_engine import TorchEngine

ORDINARY_SPANS = {"float16": 2.0**4, "bfloat16": 2.0**20, "float32": 2.0**20, "float64": 2.0**20}
SHAPES = [(200, 1), (24, 8)]  # rows and inputs
ENGINES = {
    "torch": TorchEngine(),
    "jax": JaxEngine(),
    "jax.jit": JitEngine(),
    "ONNX Runtime": OnnxRuntimeEngine(),
}


def limits_row(activation: RoundedActivation) -> list[str]:
    def power(number: float) -> str:
        return "Ω" if number == activation.format.largest else f"2^{round(math.log2(number))}"

    limits = Limits(read_anchors(activation))
    most_x, most_h = input_bound(activation), upstream_bound(activation)
    return [
        power(most_x),
        power(limits.least_gap(most_x)),
        power(limits.least_value(0)),
        power(most_h),
        power(limits.least_upstream(most_h)),
        power(limits.most_gradient),
        f"2^{limits.product_exponent}",
    ]


def evenly_wide(network: Network) -> Network:
    """With idle units up to one width for all hidden layers. jax compiles each shape anew."""
    width = 256 * math.ceil(max(layer.outputs for layer in network.layers) / 256)
    layers, inputs = [], network.inputs
    for layer in network.layers:
        idle = 0 if layer is network.layers[-1] else width - layer.outputs
        indptr, bias = np.pad(layer.indptr, (0, idle), "edge"), np.pad(layer.bias, (0, idle))
        layers.append(Layer(inputs, indptr, layer.indices, layer.weights, bias))
        inputs = width
    return Network(network.activation, layers)


def is_exact(engine, network: Network, problem: Problem) -> bool:
    """On all rows at once. The frameworks that do not compile also get one row alone."""
    if isinstance(engine, JaxEngine):
        return gives_rows(engine, evenly_wide(network), problem, slice(None))
    steepest = int(np.abs(problem.g).max(axis=1).argmax())
    return all(gives_rows(engine, network, problem, rows) for rows in (slice(None), [steepest]))


def gives_rows(engine, network: Network, problem: Problem, rows) -> bool:
    x, h = problem.x[rows], problem.h[rows, None]
    if (engine.forward(network, x)[:, 0] != problem.f[rows]).any():
        return False
    if isinstance(engine, OnnxRuntimeEngine):
        return True
    return bool((engine.backward(network, x, h) == problem.g[rows]).all())


def score(engine, cases: list[tuple[Network, Problem]]) -> str:
    try:
        return f"{sum(is_exact(engine, *case) for case in cases)} of {len(cases)}"
    except NoKernel:
        return "no kernel"


def results_row(activation: RoundedActivation, rounds: int) -> list[str]:
    depths, cases = [], []
    for span in (ORDINARY_SPANS[activation.format.name], None):
        problems = [
            random_portable_problem(activation, rows=rows, inputs=inputs, seed=seed, span=span)
            for seed, (rows, inputs) in enumerate(SHAPES * rounds)
        ]
        networks = [build_network(problem, portable=True) for problem in problems]
        least, most = (extreme(network.depth for network in networks) for extreme in (min, max))
        depths.append(str(most) if least == most else f"{least} to {most}")
        cases += zip(networks, problems, strict=True)
    rows_run = sum(len(problem) for _, problem in cases)
    return [*depths, str(rows_run), *(score(engine, cases) for engine in ENGINES.values())]


def print_table(columns: list[str], row_of) -> None:
    print("| Format | σ |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 2) + "|")
    for fmt in ORDINARY_SPANS:
        for name in THEOREM_ACTIVATIONS:
            cells = row_of(get_activation(name, fmt))
            print(f"| {fmt} | {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    bounds = ["Most x", "Least gap beside it", "Least f", "Most h", "Least h beside it", "Most g"]
    print_table([*bounds, "Most f·h"], limits_row)
    print()
    depths = ["Depth, ordinary sizes", "Depth, whole range", "Rows"]
    print_table([*depths, *ENGINES], lambda activation: results_row(activation, rounds))
    versions = (f"{name} {version(name)}" for name in ("torch", "jax", "onnxruntime"))
    print(f"\n{', '.join(versions)}; {time.process_time():.0f} s")
