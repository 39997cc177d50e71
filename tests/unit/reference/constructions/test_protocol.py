"""A second construction serves the public builders without a change to them."""

import inspect
import math

import pytest

from fpcheck.reference import (
    BadInput,
    Layer,
    Network,
    NotCovered,
    Problem,
    build_gradient_network,
    build_network,
    build_shallowest,
    build_value_network,
    evaluate,
    get_activation,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.constructions import builders, selection
from fpcheck.reference.constructions.protocol import Construction, DepthRange, refuse


class Lines:
    """A construction for the identity activation, and tables of one row with h = 1.

    The network is the line with slope g through (x, f). Its first weights are powers of two, so its
    depth follows the table, and it promises nothing off the table.
    """

    def require_format(self, fmt):
        if fmt.name != "float8_e4m3fn":
            raise NotCovered("lines need e4m3fn")

    def require_activation(self, activation):
        self.require_format(activation.format)
        if activation.name != "x":
            refuse(activation, "it is not the identity")

    def require_several_losses(self, activation):
        refuse(activation, "a line has one slope")

    def input_bound(self, activation):
        return 2.0

    def upstream_bound(self, activation):
        return 1.0

    def value_limit(self, activation, largest_upstream):
        return 8.0

    def describe_limits(self):
        return "Lines have one row."

    def depths(self, request):
        needed = 1 + max(math.frexp(request.table.g[0, 0])[1], 0)
        return DepthRange(least=needed, full=needed, most=10)

    def build(self, request, depth, progress):
        table = request.table
        if len(table) > 1 or table.h[0] != 1:
            refuse(table.activation, "a line fits one row with h = 1")
        slope = table.g[0, 0] if request.gradients else 0.0
        value = table.f[0] if request.values else 0.0
        doublings = [Layer.from_dense([[2.0]], [0.0])] * (depth - 1)
        last = Layer.from_dense([[slope / 2 ** (depth - 1)]], [value - slope * table.x[0, 0]])
        if progress:
            progress(1)
        return Network(table.activation, [*doublings, last])


IDENTITY = get_activation("x", "e4m3fn")


@pytest.fixture
def with_lines(monkeypatch):
    monkeypatch.setattr(selection, "CONSTRUCTIONS", (*selection.CONSTRUCTIONS, Lines()))


def one_row():
    return Problem(IDENTITY, x=[1], f=[5], h=[1], g=[3])


def value_and_gradient(network):
    values, gradients = evaluate(network, [[1.0]], [[1.0]])
    return values.item(), gradients.item()


@pytest.mark.parametrize(
    "construction",
    [*selection.CONSTRUCTIONS, Lines()],
    ids=lambda construction: type(construction).__name__,
)
def test_a_construction_has_every_member_of_the_protocol(construction):
    members = [name for name in vars(Construction) if not name.startswith("_")]
    assert "build" in members
    for name in members:
        wanted = inspect.signature(getattr(Construction, name)).parameters
        assert list(inspect.signature(getattr(type(construction), name)).parameters) == list(wanted)


def test_a_construction_that_is_not_listed_is_used_only_on_request():
    with pytest.raises(NotCovered):
        build_network(one_row())
    network = builders.build_with(Lines(), builders.theorem_request(one_row()))
    assert value_and_gradient(network) == (5, 3)


def test_every_builder_uses_the_construction_that_covers_the_activation(with_lines):
    problem, rows_done = one_row(), []
    assert value_and_gradient(build_network(problem, progress=rows_done.append)) == (5, 3)
    assert rows_done == [1]
    assert value_and_gradient(build_value_network(problem)) == (5, 0)
    assert value_and_gradient(build_gradient_network(problem)) == (0, 3)


def test_the_depths_are_those_of_that_construction(with_lines):
    problem = one_row()
    assert build_shallowest(problem).depth == builders.full_depth(problem) == 3
    assert build_network(problem, 4).depth == 4
    with pytest.raises(NotCovered, match="the builder covers depths 3 to 10; not 2"):
        build_network(problem, 2)


def test_the_bounds_and_limits_are_those_of_that_construction(with_lines):
    assert (input_bound(IDENTITY), upstream_bound(IDENTITY), value_limit(IDENTITY, 1)) == (2, 1, 8)
    assert selection.describe_limits()[-1] == "Lines have one row."
    selection.require_covered_format(IDENTITY.format)
    with pytest.raises(BadInput, match=r"x = 4\.0 is out of range"):
        Problem(IDENTITY, x=[4], f=[5], h=[1], g=[3])


def test_the_first_construction_keeps_its_activations_and_gives_the_refusal(with_lines):
    relu = get_activation("relu", "float16")
    assert build_network(Problem(relu, x=[1], f=[5], h=[1], g=[3])).depth == 7
    with pytest.raises(NotCovered, match="no flat tail"):
        selection.construction_for(get_activation("x^2", "float16"))
