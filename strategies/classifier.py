"""Small ReLU classifiers."""

import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import Format, Layer, Network, get_activation, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.strategies.number import reverse_bits


class _DrawnLayer(NamedTuple):
    """A layer whose number of inputs is still open."""

    weight_exponent: int
    bias_exponent: int
    units: list[tuple[float, ...]]  # each starts with its bias and ends with its weights


@st.composite
def classifiers(
    draw: st.DrawFn, fmt: str | Format, *, max_inputs: int = 4, max_width: int = 6
) -> Network:
    """ReLU networks of up to three layers, with two or three outputs.

    A layer's weights share a scale, and so do its biases. Scales range over the whole format.
    A network shrinks toward one layer, with weights and biases of 0, 1 and short mantissas.
    """
    fmt = get_format(fmt)
    exponents = draw(st.sampled_from(_kinds_of_scale(fmt)))
    inputs = draw(st.integers(1, max_inputs))

    # Layers and units are lists, and every unit draws the same number of weights. The shrinker
    # can then delete any of them and leave the others as they are.
    unit_length = 1 + max(max_inputs, max_width)
    units = st.tuples(*[_spread_numbers(fmt)] * unit_length)

    def drawn_layers(min_units: int, max_units: int) -> st.SearchStrategy[_DrawnLayer]:
        rows = st.lists(units, min_size=min_units, max_size=max_units)
        return st.builds(_DrawnLayer, exponents, exponents, rows)

    hidden = draw(st.lists(drawn_layers(1, max_width), max_size=2))
    layers = []
    for drawn in [*hidden, draw(drawn_layers(2, 3))]:
        numbers = np.array(drawn.units)
        biases = np.ldexp(numbers[:, 0], min(drawn.bias_exponent, fmt.emax))
        weights = np.ldexp(numbers[:, -inputs:], min(drawn.weight_exponent, fmt.emax))
        layers.append(_layer(fmt, weights, biases))
        inputs = len(drawn.units)
    return Network(get_activation("relu", fmt), layers)


def _kinds_of_scale(fmt: Format) -> list[st.SearchStrategy[int]]:
    """Strategies for the exponent of a scale. One network takes all of its scales from one."""
    near_one = st.integers(-2, 2)
    large = st.integers(0, fmt.mantissa_bits)
    subnormal = st.just(fmt.emin - 1)
    extreme = st.sampled_from([fmt.emin - 2, fmt.emin // 2, fmt.emax // 2, fmt.emax - 2, fmt.emax])
    anywhere = extreme | st.integers(fmt.emin - fmt.mantissa_bits, fmt.emax)
    return [near_one, near_one | large, near_one | anywhere, large | subnormal]


def _spread_numbers(fmt: Format) -> st.SearchStrategy[float]:
    """Numbers spread evenly over (-2, 2). They shrink to 0, ±1, ±1/2, ±3/2, ±1/4 and so on.

    Hypothesis favours small integers. Reversing their bits spreads those over the whole range too.
    """
    bits = min(fmt.mantissa_bits + 4, 53)  # so that small numbers have full mantissas too

    def spread(code: int) -> float:
        size = math.ldexp(reverse_bits(abs(code), bits), 1 - bits)
        return math.copysign(size, code)

    return st.integers(1 - 2**bits, 2**bits - 1).map(spread)


def _layer(fmt: Format, weights: Floats, biases: Floats) -> Layer:
    """The layer with each number rounded to the nearest finite value."""
    return Layer.from_dense(
        fmt.round(np.clip(weights, -fmt.largest, fmt.largest)),
        fmt.round(np.clip(biases, -fmt.largest, fmt.largest)),
    )


@st.composite
def cancelling_biases(draw: st.DrawFn, fmt: str | Format) -> Network:
    """Networks whose logits are (t, x) over the reals, for a small t > 0, but not in the format.

    The hidden unit adds a large power of two to x, and the output bias subtracts it again. In the
    format, that rounds away the low bits of x.
    """
    fmt = get_format(fmt)
    large = 2.0 ** min(draw(st.integers(-2, 3)) + fmt.mantissa_bits, fmt.emax - 1)
    small = fmt.ulp(large) * draw(st.sampled_from([1 / 16, 1 / 8, 1 / 4]))
    hidden = _layer(fmt, np.ones((1, 1)), np.array([large]))
    output = _layer(fmt, np.array([[0.0], [1.0]]), np.array([small, -large]))
    return Network(get_activation("relu", fmt), [hidden, output])
