"""Classifiers and inputs on which a tensor core loses as much as it can, all in one direction."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from fpcheck.reference import Arithmetic, Format, Layer, Network, get_activation
from fpcheck.reference.accumulation.declaration import BIAS_PLACES
from fpcheck.reference.accumulation.unit_table import operand_name
from fpcheck.reference.accumulation.units import UNITS, named_arithmetic
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats


@st.composite
def runs_on_units(draw: st.DrawFn, fmt: Format) -> tuple[str, Arithmetic]:
    """The name of a unit that takes the format, and one way to run on it.

    The ways differ in the accumulator, the size of a block, the split, the place of the bias, and
    how float32 becomes tf32.
    """
    unit = draw(st.sampled_from([unit for unit in UNITS if operand_name(fmt) in unit.formats]))
    name = draw(st.sampled_from(unit.cards))
    fields = named_arithmetic(name, fmt, accumulator=get_format(unit.accumulator)).as_dict()
    fields["bias"] = draw(st.sampled_from(BIAS_PLACES))
    if "block_size" in fields and "order" not in fields:
        fields["block_size"] = draw(st.sampled_from([fields["block_size"], 1, 2]))
    if "split_size" not in fields:
        fields["split_k"] = draw(st.sampled_from([1, 1, 2, 5]))
    if fmt.name == "float32":
        fields["operand_rounding"] = draw(st.sampled_from(["toward-zero", "nearest-away"]))
    return name, Arithmetic(**fields)


def _just_below(fmt: Format, exponent: int) -> tuple[float, float]:
    """Two values of the format whose product is a little under 2^exponent."""
    half = exponent // 2
    return fmt.next_down(max(2.0**half, fmt.smallest)), float(fmt.round(2.0 ** (exponent - half)))


@st.composite
def _lossy_sums(draw: st.DrawFn, fmt: Format, rules: Arithmetic) -> tuple[Floats, Floats]:
    """Weights and inputs for a large product, many small ones, and the large one taken away.

    Each small one is just small enough to be lost. Zeros may give each a block of its own.
    """
    accumulator = rules.accumulator_for(fmt)
    # A term is lost under one ulp where a step cuts, and under half of one where it rounds.
    kept_bits = rules.block_bits_for(fmt)
    if rules.block_rounding != "toward-zero":
        kept_bits += 1
    kept_bits = draw(st.sampled_from([kept_bits, kept_bits, rules.alignment_bits or kept_bits]))
    half_top = min(fmt.emax, accumulator.emax // 2, 7)
    large = [2.0**half_top, 2.0**half_top]
    if draw(st.booleans()):  # a subnormal factor is aligned as if it were normal
        large = [fmt.smallest, 2.0**fmt.emax]
        half_top = (fmt.emin + fmt.emax) // 2
    small = _just_below(fmt, 2 * half_top - kept_bits)
    count, gap = draw(st.integers(1, 40)), draw(st.sampled_from([0, 0, 3, 15]))
    pairs = [large, *([small, *[(0.0, 0.0)] * gap] * count), (-large[0], large[1])]
    weights, inputs = np.array(pairs).T
    return weights, inputs


@st.composite
def _lossy_operands(draw: st.DrawFn, fmt: Format) -> tuple[Floats, Floats]:
    """Weights and inputs whose bits beyond those of tf32 are all set."""
    count = draw(st.integers(1, 8))
    all_set = fmt.next_down(float(fmt.round(1 + 2.0 ** -min(10, fmt.mantissa_bits))))
    weights, inputs = (draw(st.sampled_from([all_set, 1.0])) for _ in range(2))
    return np.full(count, weights), np.full(count, inputs)


@st.composite
def one_sided_cases(draw: st.DrawFn, fmt: Format, rules: Arithmetic) -> dict[str, Any]:
    """A `network`, and an input `x` at which its first logit is such a sum.

    The second logit is a smaller constant, which the first falls under if a run loses enough.
    """
    weights, x = draw(_lossy_sums(fmt, rules) | _lossy_operands(fmt))
    share = draw(st.sampled_from([0.25, 0.5, 0.75, 1 - 2**-9, 1 - 2**-11]))
    threshold = float(fmt.round(min(float(weights @ x) * share, fmt.largest)))
    if draw(st.booleans()):
        hidden = Layer.from_dense([weights], [0.0])
        layers = [hidden, Layer.from_dense([[1.0], [0.0]], [0.0, threshold])]
    else:
        sign = draw(st.sampled_from([1.0, -1.0]))
        layers = [Layer.from_dense([sign * weights, 0 * weights], [0.0, sign * threshold])]
    return {"network": Network(get_activation("relu", fmt), layers), "x": x.tolist()}
