"""Floats of any format.

`hypothesis.strategies.floats` reaches few values of a narrow format, so these draw sign, exponent
and mantissa themselves, and mix in a table of boundary values.
"""

import math
from functools import lru_cache

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from fpcheck.reference import Format
from fpcheck.reference.arithmetic.formats import get_format


def floats(
    fmt: str | Format,
    *,
    min_value: float = -math.inf,
    max_value: float = math.inf,
    allow_infinity: bool = False,
    allow_nan: bool = False,
) -> st.SearchStrategy[float]:
    """Values of the format in [min_value, max_value]. They shrink toward 0, 1 and short mantissas.

    Both zeros, the smallest and the largest magnitude, the ends of the range, and the neighbours
    of powers of two are all common.
    """
    return _floats(get_format(fmt), min_value, max_value, allow_infinity, allow_nan)


def floats_within(fmt: str | Format, bound: float) -> st.SearchStrategy[float]:
    """`floats` of magnitude at most `bound`."""
    return floats(fmt, min_value=-bound, max_value=bound)


def reverse_bits(number: int, width: int) -> int:
    """`number` with its `width` bits in reverse order. Small numbers become short mantissas."""
    return int(f"{number:0{width}b}"[::-1], 2)


@lru_cache(maxsize=1024)
def _floats(
    fmt: Format, low: float, high: float, allow_infinity: bool, allow_nan: bool
) -> st.SearchStrategy[float]:
    first, last = fmt.ordinal_range(low, high)
    if first > last:
        raise InvalidArgument(f"{fmt} has no finite value in [{low}, {high}]")
    boundary_values = _boundary_values(fmt, first, last)
    if allow_infinity and fmt.has_infinity:
        boundary_values += [end for end in (high, low) if math.isinf(end)]
    if allow_nan and fmt.has_nan:
        boundary_values.append(math.nan)

    least, most = _exponent_range(fmt, first, last)
    nearest_zero = min(max(0, least), most)
    moderate = st.integers(max(least, nearest_zero - 4), min(most, nearest_zero + 4))
    return st.one_of(
        st.sampled_from(boundary_values),
        _assembled(fmt, first, last, moderate),
        _assembled(fmt, first, last, st.integers(least, most)),
    )


def _boundary_values(fmt: Format, first: int, last: int) -> list[float]:
    """The telling finite values with ordinals from `first` to `last`, the simplest first."""
    one, two, half = (fmt.ordinal(float(fmt.round(x))) for x in (1, 2, 0.5))
    least_normal = 1 << fmt.mantissa_bits
    sizes = [0, one, two, half, 1, 2, 3, least_normal, least_normal - 1, one + 1, one - 1]
    ordinals = [sign * size for size in sizes for sign in (1, -1)]
    ordinals += [last, first, last - 1, first + 1]
    in_range = [ordinal for ordinal in dict.fromkeys(ordinals) if first <= ordinal <= last]
    values = [fmt.from_ordinal(ordinal) for ordinal in in_range]
    if first <= 0 <= last and fmt.has_negative_zero:
        values.append(-0.0)
    return values


def _exponent_range(fmt: Format, first: int, last: int) -> tuple[int, int]:
    """The least and greatest exponent between two ordinals. emin - 1 stands for the subnormals."""
    smallest = 0 if first <= 0 <= last else min(abs(first), abs(last))
    largest = max(abs(first), abs(last))
    least, most = ((size >> fmt.mantissa_bits) + fmt.emin - 1 for size in (smallest, largest))
    return least, most


def _assembled(
    fmt: Format, first: int, last: int, exponents: st.SearchStrategy[int]
) -> st.SearchStrategy[float]:
    """Values from an exponent, a mantissa and a sign, wrapped into the ordinals `first` to `last`.

    Some are moved one step, which reaches the neighbours of short mantissas.
    """
    width = fmt.mantissa_bits

    def assemble(exponent: int, reversed_mantissa: int, step: int, negative: bool) -> float:
        mantissa = reverse_bits(reversed_mantissa, width)
        ordinal = max(((exponent - fmt.emin + 1) << width) + mantissa + step, 0)
        if last <= 0 or (negative and first < 0):
            ordinal = -ordinal
        if not first <= ordinal <= last:
            ordinal = first + (ordinal - first) % (last - first + 1)
        return fmt.from_ordinal(ordinal)

    mantissas = st.integers(0, 2**width - 1)
    steps = st.sampled_from([0, 0, 0, 1, -1])
    return st.builds(assemble, exponents, mantissas, steps, st.booleans())
