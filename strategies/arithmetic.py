"""Declarations of how an engine does its arithmetic."""

from dataclasses import replace
from typing import Any

from hypothesis import strategies as st

from fpcheck.reference import Arithmetic, Format, get_format
from fpcheck.reference.accumulation.declaration import BIAS_PLACES
from fpcheck.reference.accumulation.orders import ALTERNATE_PAIRS
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES

_ACCUMULATORS = ("float16", "bfloat16", "float32", "float64")
_FLUSHING: tuple[bool | str, ...] = (False, False, False, True, "inputs", "outputs")
_SELDOM = st.sampled_from([False, False, False, True])
_SIZES = st.integers(1, 4) | st.sampled_from([8, 16, 64, 256])
_MODES = st.sampled_from(ROUNDING_MODES)
_BITS = st.sampled_from([23, 24, 25, 13, 31]) | st.integers(1, 60)
_KERNEL_FORMATS = st.sampled_from([*_ACCUMULATORS, "tf32", "float8_e4m3fn", "float8_e5m2"])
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
def arithmetics(draw: st.DrawFn, fmt: str | Format, *, kernels: bool = False) -> Arithmetic:
    """Declarations that fix the result of every sum. Each field takes every value that does so.

    Only with `kernels` do they have what matrix kernels add: formats for the operands and the
    output, split sums, fused blocks, and the order `swapped-pairs`.
    """
    fmt = get_format(fmt)
    wider = [name for name in _ACCUMULATORS if _is_wider(get_format(name), fmt)]
    plain = Arithmetic(
        accumulator=draw(st.sampled_from([None, *wider])),
        fma=draw(st.booleans()),
        rounds_products=draw(_SELDOM),
        order=draw(_ORDERS),
        bias=draw(st.sampled_from(BIAS_PLACES)),
        flushes_subnormals=draw(st.sampled_from(_FLUSHING)),
        saturates=draw(_SELDOM),
    )
    if not kernels:
        return plain
    fields = draw(_kernel_formats()) | draw(_splits())
    accumulator = replace(plain, **fields).accumulator_for(fmt)
    if draw(st.booleans()):
        fields |= draw(_fused_blocks(accumulator))
    elif draw(_SELDOM):
        fields["order"] = "swapped-pairs"
    return replace(plain, **fields)


@st.composite
def _kernel_formats(draw: st.DrawFn) -> dict[str, Any]:
    fields = {"output": draw(st.none() | _KERNEL_FORMATS), "output_rounding": draw(_MODES)}
    if draw(st.booleans()):
        fields |= {"operands": draw(_KERNEL_FORMATS), "operand_rounding": draw(_MODES)}
    return fields


@st.composite
def _splits(draw: st.DrawFn) -> dict[str, Any]:
    key = draw(st.sampled_from([None, "split_k", "split_size"]))
    if key is None:
        return {}
    return {
        key: draw(_SIZES.filter(lambda size: size > 1)),
        "partials": draw(st.none() | _KERNEL_FORMATS),
    }


@st.composite
def _fused_blocks(draw: st.DrawFn, accumulator: Format) -> dict[str, Any]:
    block_size = draw(_SIZES)
    fields = {
        "block_size": block_size,
        "order": "left-to-right",
        "rounds_products": False,
        "block_rounding": draw(_MODES),
        "block_bits": draw(st.none() | st.integers(1, accumulator.mantissa_bits)),
    }
    if block_size % 2 == 0 and draw(_SELDOM):
        fields["order"] = ALTERNATE_PAIRS
    if not draw(_SELDOM):
        fields["alignment_bits"] = draw(_BITS)
        if draw(_SELDOM):
            fields["late_join_bits"] = draw(_BITS)
    return fields
