"""Portable networks in the stock layers of real frameworks."""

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
