"""A known float in the fields that the circuits use: as Python values, and as Z3 terms."""

import math
from functools import lru_cache
from typing import NamedTuple

from fpcheck.props.solver.circuits import Float, exponent_width, infinite_exponent, zero_exponent
from fpcheck.props.solver.terms import truth, word
from fpcheck.reference import Format


class Fields(NamedTuple):
    """The fields of a `Float`, as Python values. The significand has its full width."""

    nan: bool
    infinite: bool
    zero: bool
    negative: bool
    exponent: int
    significand: int


def fields_of(fmt: Format, value: float) -> Fields:
    if value == 0:
        exponent, significand = zero_exponent(fmt), 0
    elif math.isfinite(value):
        fraction, exponent_above = math.frexp(abs(value))
        exponent, significand = exponent_above - 1, int(math.ldexp(fraction, fmt.mantissa_bits + 1))
    else:
        exponent, significand = infinite_exponent(fmt), 1 << fmt.mantissa_bits
    return Fields(
        nan=math.isnan(value),
        infinite=math.isinf(value),
        zero=value == 0,
        negative=math.copysign(1, value) < 0,
        exponent=exponent,
        significand=significand,
    )


@lru_cache(maxsize=4096)
def constant(fmt: Format, hex_value: str) -> Float:
    """The value is given as text, since the cache would take -0.0 for 0.0."""
    fields = fields_of(fmt, float.fromhex(hex_value))
    digits = f"{fields.significand:b}".rstrip("0") or "0"  # fewer bits, smaller multipliers
    return Float(
        nan=truth(fields.nan),
        infinite=truth(fields.infinite),
        zero=truth(fields.zero),
        negative=truth(fields.negative),
        exponent=word(fields.exponent, exponent_width(fmt)),
        significand=word(int(digits, 2), len(digits)),
        quantum=fmt.emax if fields.zero else fields.exponent - len(digits) + 1,
    )
