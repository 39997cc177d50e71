"""Built networks, run as dense matrices in NumPy's and ml_dtypes' own types."""

import numpy as np
import pytest
from hard_problems import (
    assert_numpy_agrees,
    each_theorem_activation,
    extreme_problem,
    several_losses,
)

from fpcheck.reference import (
    Problem,
    build_network,
    build_shallowest,
    get_activation,
)


@each_theorem_activation
@pytest.mark.parametrize("fmt", ["e4m3", "e5m2", "float16", "bfloat16", "float32", "float64"])
def test_dense_numpy_agrees_at_the_extremes(name, fmt):
    problem = extreme_problem(get_activation(name, fmt))
    assert_numpy_agrees(build_network(problem, 9), problem)


@each_theorem_activation
@pytest.mark.parametrize("fmt", ["e4m3", "float16"])
def test_dense_numpy_agrees_on_several_losses(name, fmt):
    problem = several_losses(get_activation(name, fmt))
    network = build_network(problem)
    assert network.depth == 15
    assert_numpy_agrees(network, problem)


@pytest.mark.parametrize(
    "formula", ["log(sigmoid(x))", "-max(x, 0)", "sigmoid(-x)", "min(x, 0); slope(0) = 1"]
)
def test_mirror_images_are_covered(formula):
    problem = extreme_problem(get_activation(formula, "float16"))
    assert_numpy_agrees(build_network(problem, 8), problem)


@each_theorem_activation
@pytest.mark.parametrize("points", [np.linspace(-1, 1, 101), np.arange(64.0), np.arange(9) * 1e-3])
def test_a_uniform_grid_takes_depth_5(name, points):
    activation, rng = get_activation(name, "float32"), np.random.default_rng(0)
    sizes = 2 ** rng.uniform(-8, 8, (3, len(points))) * rng.choice([1, -1], (3, len(points)))
    problem = Problem(activation, *activation.format.round([points, *sizes]))
    network = build_shallowest(problem)
    assert network.depth == 5
    assert_numpy_agrees(network, problem)
