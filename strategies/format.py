"""Floating-point formats, and rounding modes."""

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from fpcheck.reference.arithmetic.formats import NAMED_FORMATS, NARROW_FORMATS, Format
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES, RoundingMode
from fpcheck.reference.constructions.ranges import is_theorem_format

# Formats shrink toward the front of this list, so the odd ones with 3 and 2 exponent bits are last.
_GENERIC = [
    Format(exponent_bits, mantissa_bits)
    for exponent_bits in (4, 5, 6, 7, 8, 9, 10, 11, 3, 2)
    for mantissa_bits in range(1, 53)
]
_SATURATING = [fmt.saturating() for fmt in NAMED_FORMATS if not fmt.has_infinity]


def formats(*, max_bits: int = 64, narrow: bool = False) -> st.SearchStrategy[Format]:
    """Any format of at most `max_bits` bits: named, saturating or generic.

    With `narrow`, also FP4 and FP6, which have neither ∞ nor NaN.
    """
    groups = [[*NAMED_FORMATS, *_SATURATING], _GENERIC]
    if narrow:
        groups.append(list(NARROW_FORMATS))
    return _from_groups(groups, max_bits)


def rounding_modes() -> st.SearchStrategy[RoundingMode]:
    """One of the six modes. They shrink toward nearest-even."""
    return st.sampled_from(ROUNDING_MODES)


def theorem_formats(*, max_bits: int = 64, named: bool = True) -> st.SearchStrategy[Format]:
    """The formats that the theorems are stated for; without `named`, the generic ones alone.

    Each exponent width is as likely as another, since the narrow ones leave the least room.
    """
    generic = [fmt for fmt in _GENERIC if is_theorem_format(fmt) and fmt not in NAMED_FORMATS]
    groups = [[fmt for fmt in generic if fmt.exponent_bits == width] for width in range(4, 12)]
    if named:
        named_group = [fmt for fmt in NAMED_FORMATS if is_theorem_format(fmt)]
        groups = [named_group] * 4 + groups  # a third of all draws
    return _from_groups(groups, max_bits)


def _from_groups(groups: list[list[Format]], max_bits: int) -> st.SearchStrategy[Format]:
    """Draw a group, and then one of its formats of at most `max_bits` bits."""
    fitting = [[fmt for fmt in group if fmt.bits <= max_bits] for group in groups]
    fitting = [group for group in fitting if group]
    if not fitting:
        raise InvalidArgument(f"no such format has at most {max_bits} bits")
    return st.sampled_from(fitting).flatmap(st.sampled_from)
