"""Small ReLU classifiers, and the ways in which an engine may run them."""

from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import Arithmetic, Format, Layer, Network, get_activation, get_format
from fpcheck.reference.accumulation.declaration import BIAS_PLACES
from fpcheck.reference.arrays import Floats

_FLUSHING: tuple[bool | str, ...] = (False, False, False, True, "inputs", "outputs")
_SELDOM = st.sampled_from([False, False, False, True])
_SIZES = st.integers(1, 4) | st.sampled_from([8, 16, 64, 256])
_ORDERS = st.one_of(
    st.sampled_from(["left-to-right", "right-to-left"]),
    st.sampled_from(["pairwise", "pairwise(adjacent)", "pairwise(long-first)"]),
    st.builds("blocks({})".format, _SIZES),
    st.builds(
        "lanes({}{}{})".format,
        _SIZES,
        st.sampled_from(["", ", tree", ", fold"]),
        st.sampled_from(["", ", tail"]),
    ),
)


def _network(fmt: Format, layers: list[tuple[Floats, Floats]]) -> Network:
    finite = ([fmt.round(np.clip(it, -fmt.largest, fmt.largest)) for it in pair] for pair in layers)
    return Network(get_activation("relu", fmt), [Layer.from_dense(*it) for it in finite])


@st.composite
def classifiers(
    draw: st.DrawFn, fmt: str | Format, *, max_inputs: int = 4, max_width: int = 6
) -> Network:
    """Up to three layers. Each layer's weights and biases have a scale, from ω to Ω or near 1."""
    fmt = get_format(fmt)
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    hidden = draw(st.lists(st.integers(1, max_width), max_size=2))
    widths = [draw(st.integers(1, max_inputs)), *hidden, draw(st.integers(2, 3))]
    ends = st.sampled_from([fmt.emin - 2, fmt.emin // 2, fmt.emax // 2, fmt.emax - 2, fmt.emax])
    wild = ends | st.integers(fmt.emin - fmt.mantissa_bits, fmt.emax)
    mild = st.integers(-2, 2)
    large, subnormal = st.integers(0, fmt.mantissa_bits), st.just(fmt.emin - 1)
    scales = draw(st.sampled_from([mild, mild | large, mild | wild, large | subnormal]))

    def numbers(*shape: int) -> Floats:
        sparse = rng.uniform(-1.99, 1.99, shape) * (rng.random(shape) < 0.9)
        return np.ldexp(sparse, min(draw(scales), fmt.emax))

    return _network(fmt, [(numbers(m, n), numbers(m)) for n, m in pairwise(widths)])


@st.composite
def cancelling_biases(draw: st.DrawFn, fmt: str | Format) -> Network:
    """Logits (t, x) over the reals, for a small t > 0, where x passes a hidden bias of 2^k.

    The output bias takes that away again, and in the format it takes x's low bits along.
    """
    fmt = get_format(fmt)
    large = 2.0 ** min(draw(st.integers(-2, 3)) + fmt.mantissa_bits, fmt.emax - 1)
    level = fmt.ulp(large) * draw(st.sampled_from([1 / 16, 1 / 8, 1 / 4]))
    hidden = np.ones((1, 1)), np.array([large])
    return _network(fmt, [hidden, (np.array([[0.0], [1.0]]), np.array([level, -large]))])


@st.composite
def arithmetics(draw: st.DrawFn, fmt: str | Format) -> Arithmetic:
    """Declarations that fix every sum, with each value of each field that does."""
    fmt = get_format(fmt)
    wider = [
        it.name
        for it in map(get_format, ("float16", "bfloat16", "float32", "float64"))
        if it.mantissa_bits > fmt.mantissa_bits and it.emax >= fmt.emax and it.emin <= fmt.emin
    ]
    return Arithmetic(
        accumulator=draw(st.sampled_from([None, *wider])),
        fma=draw(st.booleans()),
        rounds_products=draw(_SELDOM),
        order=draw(_ORDERS),
        bias=draw(st.sampled_from(BIAS_PLACES)),
        flushes_subnormals=draw(st.sampled_from(_FLUSHING)),
        saturates=draw(_SELDOM),
    )
