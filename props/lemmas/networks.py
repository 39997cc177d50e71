"""Whole networks as lemmas: both passes, for symbolic inputs and upstream gradients."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import add, and_
from typing import NamedTuple

from fpcheck.props.solver import Clauses, Implication, Lemma, Number, lemma, where
from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Format,
    Layer,
    Network,
    Problem,
    build_value_network,
    get_activation,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.constructions.ranges import is_theorem_format


class Passes(NamedTuple):
    """The outputs and the input gradients of a network.

    Only stored weights are applied. That equals the dense sums wherever `all_finite` holds, which
    says that nothing infinite or NaN would have met a weight of 0.
    """

    outputs: list[Number]
    gradients: list[Number]
    all_finite: Truth


def _apply(layer: Layer, inputs: Sequence[Number]) -> list[Number]:
    """Each unit's sum, from left to right and with the bias last."""
    sums = []
    for unit, bias in enumerate(layer.bias.tolist()):
        entries = range(layer.indptr[unit], layer.indptr[unit + 1])
        terms = [inputs[layer.indices[entry]] * float(layer.weights[entry]) for entry in entries]
        if bias != 0 or not terms:
            terms.append(inputs[0].constant(bias))
        sums.append(reduce(add, terms))
    return sums


def network_passes(network: Network, x: Sequence[Number], upstream: Sequence[Number]) -> Passes:
    """Run the forward pass on `x`, and the backward pass on the gradients `upstream`."""
    values = list(x)
    multiplied_by_weights = list(x)
    slopes_by_layer = []
    for layer in network.layers[:-1]:
        activated = [total.activate(network.activation) for total in _apply(layer, values)]
        values = [value for value, _ in activated]
        slopes_by_layer.append([slope for _, slope in activated])
        multiplied_by_weights += values

    gradients = list(upstream)
    for layer in reversed(network.layers):
        multiplied_by_weights += gradients
        gradients = _apply(layer.transposed, gradients)
        if slopes_by_layer:
            slopes = slopes_by_layer.pop()
            gradients = [g * slope for g, slope in zip(gradients, slopes, strict=True)]
    return Passes(
        all_finite=reduce(and_, (number.is_finite() for number in multiplied_by_weights)),
        outputs=_apply(network.layers[-1], values),
        gradients=gradients,
    )


@cache
def three_point_network(activation: str, fmt: Format) -> tuple[Problem, Network]:
    """Two neighbours and a far point, with values from both ends of the range."""
    problem = Problem(
        get_activation(activation, fmt),
        x=[0.0, fmt.smallest, -1.5],
        f=[1.25, 2.0 ** (fmt.emax - fmt.mantissa_bits), -fmt.smallest],
        h=[0, 0, 0],
        g=[0, 0, 0],
    )
    return problem, build_value_network(problem)


def _table_value(problem: Problem, x: Number) -> Number:
    """The problem's f at x, and 0 off the table."""
    value = x.constant(0)
    for point, f in zip(problem.x[:, 0].tolist(), problem.f.tolist(), strict=True):
        value = where(x == point, x.constant(f), value)
    return value


def lemma_3_4(activation: str) -> Lemma:
    """The paper's Lemma 3.4, for one built network of that activation."""

    def applies(fmt: Format) -> bool:
        return is_theorem_format(fmt) and (activation == "relu" or fmt.bits <= 8)

    @lemma("lemma-3.4", applies=applies, activation=activation)
    def built_network(x: Number, y: Number) -> Clauses:
        """A network built for three points has their values, 0 elsewhere, and no gradient.

        The input x and the upstream gradient y range over all that the theorems allow.
        """
        problem, network = three_point_network(activation, x.format)
        (output,), (gradient,), all_finite = network_passes(network, [x], [y])
        expected = _table_value(problem, x)
        x_in_range = abs(x) <= input_bound(network.activation)
        y_in_range = abs(y) <= upstream_bound(network.activation)
        in_range = x_in_range & y_in_range
        return Clauses(
            {"claim": Implication(in_range, all_finite & (output == expected) & (gradient == 0))},
            {"constant": Implication(in_range, output == 0)},
        )

    return built_network


LEMMAS = tuple(lemma_3_4(activation) for activation in THEOREM_ACTIVATIONS)
