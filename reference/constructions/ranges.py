"""The formats and ranges for which the theorems are stated.

A format has E exponent bits and M mantissa bits, and σ is the rounded activation.
"""

import math
from bisect import bisect_left
from collections.abc import Callable

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.errors import NotCovered

SATURATING = "float8_e4m3fn_sat"  # not a format of the theorems, but the construction covers it
_LEAST_EXPONENT = -1
LEAST_BOUND = 2.0**_LEAST_EXPONENT  # a smaller bound on x or h counts as none


def is_theorem_format(fmt: Format) -> bool:
    """Whether `fmt` is float16, or has ∞, E ≥ 4 and 2 ≤ M ≤ 2^(E-2)."""
    in_range = fmt.exponent_bits >= 4 and 2 <= fmt.mantissa_bits <= 2 ** (fmt.exponent_bits - 2)
    return fmt.has_infinity and (in_range or fmt.name == "float16")


def require_format(fmt: Format) -> None:
    """Refuse a format other than those of the theorems and the one saturating format."""
    if not (is_theorem_format(fmt) or fmt.name == SATURATING):
        needs = f"needs float16, {SATURATING}, or a format with ∞, E ≥ 4 and 2 ≤ M ≤ 2^(E-2)"
        raise NotCovered(
            f"the construction does not cover {fmt}: it {needs}",
            reason=f"the construction {needs}",
        )


def _span(activation: RoundedActivation) -> float:
    """The distance between σ's two limits; ∞ unless both exist and are finite."""
    low, high = (activation.at(side * math.inf).value for side in (-1, 1))
    overflows = activation.format.overflow in (abs(low), abs(high))
    return math.inf if overflows or math.isnan(high - low) else abs(high - low)


def stated_input_bound(activation: RoundedActivation) -> float:
    """Mσ, the largest |x|: 2^(emax-1) for a bounded σ, and otherwise 2^(emax-2)."""
    if math.isfinite(_span(activation)):
        return 2.0 ** (activation.format.emax - 1)
    return 2.0 ** (activation.format.emax - 2)


def stated_upstream_bound(activation: RoundedActivation) -> float:
    """Hσ, the largest |h|. For an unbounded σ that is the largest finite value.

    For a bounded σ it is 2^(M-1) divided by σ's span, with the span rounded up to a power of two
    of at least 1.
    """
    fmt, span = activation.format, _span(activation)
    if math.isinf(span):
        return fmt.largest
    return 2.0 ** (fmt.mantissa_bits - 1 - math.ceil(math.log2(max(span, 1))))


def largest_bound(stated: float, works: Callable[[float], bool]) -> float | None:
    """`stated` if it works, or else the largest power of two below it that does, if any."""
    if works(stated):
        return stated
    if not works(LEAST_BOUND):
        return None
    powers = [2.0**k for k in range(_LEAST_EXPONENT, math.ceil(math.log2(stated)))]
    first_failing = bisect_left(powers, True, key=lambda bound: not works(bound))
    return powers[first_failing - 1]
