"""Small ReLU classifiers."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import Format, Layer, Network, get_activation, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.strategies.number import reverse_bits

# The first byte of a drawn number picks its sign: a tenth are 0, and the rest are half and half.
_FIRST_POSITIVE, _FIRST_NEGATIVE = 26, 141


class _Kind(NamedTuple):
    """A kind of network: the exponents that scale its layers, and how many of them are hidden."""

    hidden: st.SearchStrategy[int]
    output: st.SearchStrategy[int]
    min_hidden_layers: int = 0
    max_hidden_layers: int = 2
    has_one_large_bias: bool = False


class _DrawnLayer(NamedTuple):
    """A layer whose number of inputs is still open."""

    weight_exponent: int
    bias_exponent: int
    units: list[list[float]]  # each starts with its bias and ends with its weights


@st.composite
def classifiers(
    draw: st.DrawFn, fmt: str | Format, *, max_inputs: int = 4, max_width: int = 6
) -> Network:
    """ReLU networks of up to three layers, with two or three outputs.

    A layer's weights share a scale, and so do its biases. Scales range over the whole format.
    A network shrinks toward one layer, with weights and biases of 0, 1 and short mantissas.
    """
    fmt = get_format(fmt)
    kind = draw(_kinds(fmt))
    inputs = draw(st.integers(1, max_inputs))
    hidden, output = draw(_drawn_layers(fmt, kind, max_inputs, max_width))

    layers = []
    for drawn in [*hidden, output]:
        numbers = np.array(drawn.units)
        biases = np.ldexp(numbers[:, 0], min(drawn.bias_exponent, fmt.emax))
        if kind.has_one_large_bias:
            biases[:] = 8 * biases[0]
        weights = np.ldexp(numbers[:, -inputs:], min(drawn.weight_exponent, fmt.emax))
        layers.append(_layer(fmt, weights, biases))
        inputs = len(drawn.units)
    return Network(get_activation("relu", fmt), layers)


@lru_cache(maxsize=256)  # making a strategy takes longer than drawing from it
def _drawn_layers(
    fmt: Format, kind: _Kind, max_inputs: int, max_width: int
) -> st.SearchStrategy[tuple[list[_DrawnLayer], _DrawnLayer]]:
    """The hidden layers, and the output layer.

    Layers and units are lists, and every unit draws the same number of weights. The shrinker can
    then delete any of them and leave the others as they are.
    """
    units = _spread_numbers(fmt, count=1 + max(max_inputs, max_width))
    hidden_units = st.lists(units, min_size=1, max_size=max_width)
    output_units = st.lists(units, min_size=2, max_size=3)
    hidden_layers = st.builds(_DrawnLayer, kind.hidden, kind.hidden, hidden_units)
    return st.tuples(
        st.lists(hidden_layers, min_size=kind.min_hidden_layers, max_size=kind.max_hidden_layers),
        st.builds(_DrawnLayer, kind.output, kind.output, output_units),
    )


@lru_cache(maxsize=64)
def _kinds(fmt: Format) -> st.SearchStrategy[_Kind]:
    near_one = st.integers(-2, 2)
    large = st.integers(0, fmt.mantissa_bits)
    subnormal = st.just(fmt.emin - 1)
    extreme = st.sampled_from([fmt.emin - 2, fmt.emin // 2, fmt.emax // 2, fmt.emax - 2, fmt.emax])
    anywhere = extreme | st.integers(fmt.emin - fmt.mantissa_bits, fmt.emax)
    huge = st.integers(fmt.emax - 2, fmt.emax)
    mixtures = [near_one, near_one | large, near_one | anywhere, near_one | huge, large | subnormal]
    linear = _Kind(hidden=near_one, output=near_one, max_hidden_layers=0)
    kinds = [
        *(_Kind(hidden=mixture, output=mixture) for mixture in mixtures),
        # Here it matters most whether an engine flushes subnormal weights to 0.
        _Kind(hidden=large, output=subnormal, min_hidden_layers=1),
        # Error bounds are tightest on one layer, so a small fault in them shows only here.
        linear,
        # These logits differ by little beside their shared bias, so they often round to a tie.
        linear._replace(has_one_large_bias=True),
    ]
    return st.sampled_from(kinds)


def _spread_numbers(fmt: Format, count: int) -> st.SearchStrategy[list[float]]:
    """`count` numbers spread evenly over (-2, 2). They shrink to 0, 1, 1/2, 3/2, 1/4 and so on.

    They are read from one string of bytes, which Hypothesis draws evenly and shrinks byte by byte.
    With a draw for each number, most of its test cases would differ in one weight alone.
    """
    width = 1 + math.ceil(min(fmt.mantissa_bits + 4, 53) / 8)  # a sign, and a full mantissa

    def read(drawn: bytes) -> list[float]:
        starts = range(0, len(drawn), width)
        return [_read_number(drawn[start : start + width]) for start in starts]

    return st.binary(min_size=count * width, max_size=count * width).map(read)


def _read_number(drawn: bytes) -> float:
    sign_byte, digits = drawn[0], drawn[1:]
    if sign_byte < _FIRST_POSITIVE:
        return 0.0
    bits = 8 * len(digits)
    size = math.ldexp(reverse_bits(int.from_bytes(digits), bits), 1 - bits)
    return size if sign_byte < _FIRST_NEGATIVE else -size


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
