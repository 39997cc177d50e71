"""Two networks under one output sum."""

import pytest
from hard_problems import (
    extreme_problem,
)

from fpcheck.reference import (
    BadInput,
    build_gradient_network,
    build_value_network,
    compose,
    get_activation,
)


def test_only_matching_networks_compose():
    problem = extreme_problem(get_activation("relu", "e4m3"))
    with pytest.raises(BadInput):
        compose(build_gradient_network(problem, 9), build_value_network(problem, 8))
