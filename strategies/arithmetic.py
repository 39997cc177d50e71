"""Declarations of how an engine does its arithmetic."""

from hypothesis import strategies as st

from fpcheck.reference import Arithmetic, Format, get_format
from fpcheck.reference.accumulation.declaration import BIAS_PLACES

_ACCUMULATORS = ("float16", "bfloat16", "float32", "float64")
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


def _is_wider(accumulator: Format, fmt: Format) -> bool:
    return (
        accumulator.mantissa_bits > fmt.mantissa_bits
        and accumulator.emax >= fmt.emax
        and accumulator.emin <= fmt.emin
    )


@st.composite
def arithmetics(draw: st.DrawFn, fmt: str | Format) -> Arithmetic:
    """Declarations that fix the result of every sum. Each field takes every value that does so."""
    fmt = get_format(fmt)
    wider = [name for name in _ACCUMULATORS if _is_wider(get_format(name), fmt)]
    return Arithmetic(
        accumulator=draw(st.sampled_from([None, *wider])),
        fma=draw(st.booleans()),
        rounds_products=draw(_SELDOM),
        order=draw(_ORDERS),
        bias=draw(st.sampled_from(BIAS_PLACES)),
        flushes_subnormals=draw(st.sampled_from(_FLUSHING)),
        saturates=draw(_SELDOM),
    )
