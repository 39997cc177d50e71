"""Formats, and floats of any format.

`hypothesis.strategies.floats` reaches few values of a narrow format, so these draw sign, exponent
and mantissa themselves, and mix in a table of boundary values.
"""

import math
from fractions import Fraction
from functools import lru_cache
from typing import Literal

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from fpcheck.reference.arithmetic.formats import NAMED_FORMATS, Format, get_format
from fpcheck.reference.constructions.ranges import is_theorem_format

_GENERIC = [Format(e, m) for e in (4, 5, 6, 7, 8, 9, 10, 11, 3, 2) for m in range(1, 53)]
_SATURATING = [fmt.saturating() for fmt in NAMED_FORMATS if not fmt.has_infinity]


def formats(*, max_bits: int = 64) -> st.SearchStrategy[Format]:
    """Any format of at most `max_bits` bits: named, saturating or generic."""
    return _among([[*NAMED_FORMATS, *_SATURATING], _GENERIC], max_bits)


def theorem_formats(*, max_bits: int = 64, named: bool = True) -> st.SearchStrategy[Format]:
    """The formats that the theorems are stated for; without `named`, the generic ones alone.

    Each exponent width is as likely as another, since the narrow ones leave the least room.
    """
    generic = [fmt for fmt in _GENERIC if is_theorem_format(fmt) and fmt not in NAMED_FORMATS]
    groups = [[fmt for fmt in generic if fmt.exponent_bits == width] for width in range(4, 12)]
    known = [fmt for fmt in NAMED_FORMATS if is_theorem_format(fmt)]
    return _among([known] * 4 * named + groups, max_bits)


def _among(groups: list[list[Format]], max_bits: int) -> st.SearchStrategy[Format]:
    fitting = [kept for group in groups if (kept := [f for f in group if f.bits <= max_bits])]
    if not fitting:
        raise InvalidArgument(f"no such format has at most {max_bits} bits")
    return st.sampled_from(fitting).flatmap(st.sampled_from)


def floats(
    fmt: str | Format,
    *,
    min_value: float = -math.inf,
    max_value: float = math.inf,
    allow_infinity: bool = False,
    allow_nan: bool = False,
) -> st.SearchStrategy[float]:
    """Values of the format in [min_value, max_value]. They shrink toward 0, 1 and short mantissas.

    ±0, ±ω, ±Ω, the ends of the range, and the neighbours of powers of two are all common.
    """
    return _floats(get_format(fmt), min_value, max_value, allow_infinity, allow_nan)


def floats_within(fmt: str | Format, bound: float) -> st.SearchStrategy[float]:
    """`floats` of magnitude at most `bound`."""
    return floats(fmt, min_value=-bound, max_value=bound)


@lru_cache(maxsize=1024)
def _floats(
    fmt: Format, low: float, high: float, allow_infinity: bool, allow_nan: bool
) -> st.SearchStrategy[float]:
    first, last = fmt.ordinal_range(low, high)
    if first > last:
        raise InvalidArgument(f"{fmt} has no finite value in [{low}, {high}]")
    width = fmt.mantissa_bits
    marks = [fmt.ordinal(float(fmt.round(x))) for x in (0, 1, 2, 0.5)]
    marks += [1, 2, 3, 1 << width, (1 << width) - 1, marks[1] + 1, marks[1] - 1]
    places = [sign * place for place in marks for sign in (1, -1)]
    places += [last, first, last - 1, first + 1]
    landmarks = [fmt.from_ordinal(it) for it in dict.fromkeys(places) if first <= it <= last]
    if first <= 0 <= last and fmt.has_negative_zero:
        landmarks.append(-0.0)
    if allow_infinity and fmt.has_infinity:
        landmarks += [end for end in (high, low) if math.isinf(end)]
    if allow_nan:
        landmarks.append(math.nan)

    def assemble(exponent: int, reversed_mantissa: int, step: int, negative: bool) -> float:
        mantissa = int(f"{reversed_mantissa:0{width}b}"[::-1], 2)
        place = max(((exponent - fmt.emin + 1) << width) + mantissa + step, 0)
        place = -place if last <= 0 or (negative and first < 0) else place
        if not first <= place <= last:
            place = first + (place - first) % (last - first + 1)
        return fmt.from_ordinal(place)

    # Exponent emin - 1 stands for the subnormals.
    sizes = (0 if first <= 0 <= last else min(abs(first), abs(last))), max(abs(first), abs(last))
    least, most = ((size >> width) + fmt.emin - 1 for size in sizes)
    middle = min(max(0, least), most)
    rest = st.integers(0, 2**width - 1), st.sampled_from([0, 0, 0, 1, -1]), st.booleans()
    moderate = st.integers(max(least, middle - 4), min(most, middle + 4))
    return st.one_of(
        st.sampled_from(landmarks),
        st.builds(assemble, moderate, *rest),
        st.builds(assemble, st.integers(least, most), *rest),
    )


def _odd_numbers(least: int, most: int) -> st.SearchStrategy[int]:
    return st.integers(least // 2, (most - 1) // 2).map(lambda half: 2 * half + 1)


def _highest_exponent(fmt: Format, whole: int) -> int:
    """The greatest k for which whole·2^k is at most Ω."""
    exponent = fmt.emax + 1 - whole.bit_length()
    return exponent - (whole * Fraction(2) ** exponent > fmt.largest)


def _tied_product(draw: st.DrawFn, fmt: Format) -> tuple[float, float]:
    """A product of odd numbers ties if it has one bit too many, or if its last bit is at ω/2."""
    precision, lowest = fmt.mantissa_bits + 1, fmt.emin - fmt.mantissa_bits
    bits = draw(st.integers(1, precision // 2 + 1))
    first = draw(_odd_numbers(2 ** (bits - 1), 2**bits - 1))
    least = (2**precision // first + 1) | 1
    most = min((2 ** (precision + 1) - 1) // first, 2**precision - 1)
    if least <= most and draw(st.integers(0, 3)) < 3:
        second = draw(_odd_numbers(least, most))
        exponent = draw(st.integers(lowest - 1, _highest_exponent(fmt, first * second)))
    else:
        second, exponent = draw(_odd_numbers(1, most)), lowest - 1
    shift = draw(
        st.integers(
            max(lowest, exponent - _highest_exponent(fmt, second)),
            min(_highest_exponent(fmt, first), exponent - lowest),
        )
    )
    return math.ldexp(first, shift), math.ldexp(second, exponent - shift)


def _tied_sum(draw: st.DrawFn, fmt: Format) -> tuple[float, float]:
    """A value and half the gap to a neighbour. Whole ulps may then move from one to the other."""
    value = draw(floats(fmt, min_value=2.0 ** (fmt.emin + 1)))
    half_gap = (value - fmt.next_down(value)) / 2
    if half_gap >= fmt.smallest and draw(st.booleans()):
        return value, -half_gap
    ulps = draw(st.just(0) | st.integers(0, 2**fmt.mantissa_bits - 1))
    return value - ulps * fmt.ulp(value), (ulps + 0.5) * fmt.ulp(value)


@st.composite
def ties(
    draw: st.DrawFn, fmt: str | Format, *, operation: Literal["add", "multiply"] = "add"
) -> tuple[float, float]:
    """Pairs whose exact sum, or product, lies halfway between two neighbours."""
    fmt, signs = get_format(fmt), st.sampled_from([1, -1])
    sign = draw(signs)
    if operation == "multiply":
        a, b = _tied_product(draw, fmt)
        a *= draw(signs)
    else:
        a, b = _tied_sum(draw, fmt)
    return (sign * b, sign * a) if draw(st.booleans()) else (sign * a, sign * b)
