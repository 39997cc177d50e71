"""Portable networks in the stock layers of real frameworks."""

from functools import partial
from itertools import product

import numpy as np
import pytest

from fpcheck.reference import THEOREM_ACTIVATIONS, build_network, get_activation
from fpcheck.reference.constructions.portable.random_tables import random_portable_problem

SPANS = {"float16": 2.0**4, "bfloat16": 2.0**20, "float32": 2.0**20, "float64": 2.0**20}
MODULES = {"relu": "ReLU", "elu": "ELU", "gelu": "GELU", "swish": "SiLU"}


def drawn_cases(name, fmt):
    """Tables of ordinary sizes and tables that fill the limits, each with its network."""
    activation = get_activation(name, fmt)
    for seed, (span, inputs) in enumerate(product([SPANS[fmt], None], [1, 8])):
        problem = random_portable_problem(activation, rows=12, inputs=inputs, seed=seed, span=span)
        yield problem, build_network(problem, portable=True)


def sequential(torch, network):
    name, modules = network.activation.name, []
    for layer in network.layers:
        linear = torch.nn.Linear(layer.inputs, layer.outputs, dtype=torch.float64)
        linear.load_state_dict(
            {"weight": torch.tensor(layer.dense()), "bias": torch.tensor(layer.bias)}
        )
        modules += [linear, getattr(torch.nn, MODULES.get(name, name.title()))()]
    return torch.nn.Sequential(*modules[:-1]).to(getattr(torch, network.format.name))


@pytest.mark.parametrize("fmt", SPANS)
@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_stock_pytorch_gives_the_table_in_any_batch(name, fmt):
    torch = pytest.importorskip("torch")
    for problem, network in drawn_cases(name, fmt):
        model = sequential(torch, network).requires_grad_(False)
        for rows in ([0], np.arange(33) % len(problem)):
            x = torch.tensor(problem.x[rows]).to(getattr(torch, fmt)).requires_grad_()
            values = model(x)[:, 0]
            values.backward(torch.tensor(problem.h[rows]).to(x.dtype))
            assert values.tolist() == problem.f[rows].tolist()
            assert x.grad.tolist() == problem.g[rows].tolist()


@pytest.mark.parametrize("fmt", ["float16", "float32"])
@pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)
def test_onnx_runtime_gives_the_values(name, fmt):
    pytest.importorskip("onnxruntime")
    from fpcheck.targets.frameworks.onnx_engine import OnnxRuntimeEngine

    for problem, network in drawn_cases(name, fmt):
        assert OnnxRuntimeEngine().forward(network, problem.x)[:, 0].tolist() == problem.f.tolist()


@pytest.mark.parametrize(("name", "fmt"), [("gelu", "bfloat16"), ("swish", "float16")])
def test_compiled_jax_gives_the_table(name, fmt):
    """jax's default GELU is the tanh form, which has the same anchors."""
    jax = pytest.importorskip("jax")
    activation = get_activation(name, fmt)
    problem = random_portable_problem(activation, rows=12, inputs=2, seed=1, span=SPANS[fmt])
    layers = build_network(problem, portable=True).layers

    def model(weights, x):
        for number, (matrix, bias) in enumerate(weights):
            if number > 0:
                x = getattr(jax.nn, name)(x)
            x = x @ matrix.T + bias
        return x[:, 0]

    def both_passes(weights, x, upstream):
        values, pull_back = jax.vjp(partial(model, weights), x)
        return values, pull_back(upstream)[0]

    arrays = [(layer.dense(), layer.bias) for layer in layers], problem.x, problem.h
    arrays = jax.tree.map(lambda array: jax.device_put(array.astype(problem.format.dtype)), arrays)
    values, gradients = jax.jit(both_passes)(*arrays)
    assert values.tolist() == problem.f.tolist()
    assert gradients.tolist() == problem.g.tolist()


def test_the_command_builds_one_and_refuses_what_is_out_of_range(fpcheck):
    build = "build t.csv --activation gelu --format float16 --portable -o n"
    table = "x,f,h,g\n-1.5,0.25,1.0,1.125\n2.0,-100.0,0.5,3.0\n"
    assert fpcheck(build, table)[0] == 0
    assert fpcheck("run n t.csv")[:2] == (0, table)
    status, _, printed = fpcheck(build, "x,f,h,g\n1,1,1,1\n2,1000,64,1\n")
    assert status == 3
    assert "row 3: f = 1000.0 is out of a portable network's range" in printed
