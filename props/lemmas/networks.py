"""Whole networks as lemmas: both passes, for symbolic inputs and upstream gradients."""

from collections.abc import Sequence
from functools import cache, reduce
from operator import add, and_

from fpcheck.props.solver import Clauses, Implication, Lemma, Number, lemma, where
from fpcheck.props.solver.numbers import Truth
from fpcheck.reference import (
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


def _apply(layer: Layer, values: Sequence[Number]) -> list[Number]:
    sums = []
    for row, bias in enumerate(layer.bias.tolist()):
        entries = range(layer.indptr[row], layer.indptr[row + 1])
        terms = [values[layer.indices[k]] * float(layer.weights[k]) for k in entries]
        sums.append(reduce(add, terms + [values[0].constant(bias)] * (bias != 0 or not terms)))
    return sums


def network_passes(
    network: Network, x: Sequence[Number], upstream: Sequence[Number]
) -> tuple[list[Number], list[Number], Truth]:
    """The outputs, D(x, upstream), and whether everything that meets a weight is finite.

    Only stored weights are applied. Where the third result holds, the dense sums are equal.
    """
    values, slopes, meeting = list(x), [], [*x]
    for layer in network.layers[:-1]:
        responses = [pre.activate(network.activation) for pre in _apply(layer, values)]
        values = [value for value, _ in responses]
        slopes.append([slope for _, slope in responses])
        meeting += values
    gradient = list(upstream)
    for layer in reversed(network.layers):
        meeting += gradient
        gradient = _apply(layer.transposed, gradient)
        if slopes:
            gradient = [g * slope for g, slope in zip(gradient, slopes.pop(), strict=True)]
    finite = reduce(and_, (it.is_finite() for it in meeting))
    return _apply(network.layers[-1], values), gradient, finite


@cache
def _built(name: str, fmt: Format) -> tuple[Problem, Network]:
    """Two neighbours and a far point, with values from both ends of the range."""
    x, f = [0.0, fmt.smallest, -1.5], [1.25, 2.0 ** (fmt.emax - fmt.mantissa_bits), -fmt.smallest]
    problem = Problem(get_activation(name, fmt), x, f, [0] * 3, [0] * 3)
    return problem, build_value_network(problem)


def lemma_3_4(name: str) -> Lemma:
    """Lemma 3.4 for one built network of that activation."""

    def applies(fmt: Format) -> bool:
        return is_theorem_format(fmt) and (name == "relu" or fmt.bits <= 8)

    @lemma("lemma-3.4", applies=applies, activation=name)
    def built_network(x: Number, y: Number) -> Clauses:
        """A built network has f = f* and D(x, y) = 0 for every x in X and every |y| ≤ Hσ."""
        problem, network = _built(name, x.format)
        (value,), (gradient,), finite = network_passes(network, [x], [y])
        target = x.constant(0)
        for point, f in zip(problem.x[:, 0].tolist(), problem.f.tolist(), strict=True):
            target = where(x == point, x.constant(f), target)
        in_range = (abs(x) <= input_bound(network.activation)) & (
            abs(y) <= upstream_bound(network.activation)
        )
        return Clauses(
            {"claim": Implication(in_range, finite & (value == target) & (gradient == 0))},
            {"constant": Implication(in_range, value == 0)},
        )

    return built_network
