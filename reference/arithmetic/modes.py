"""The six rounding modes, as ways to round a number of ulps to a whole number."""

from typing import Literal, get_args

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput

RoundingMode = Literal["nearest-even", "nearest-away", "toward-zero", "up", "down", "to-odd"]
ROUNDING_MODES: tuple[RoundingMode, ...] = get_args(RoundingMode)


def rounding_mode(name: object) -> RoundingMode:
    """The mode of that name. Any other name is refused."""
    if not isinstance(name, str) or name not in ROUNDING_MODES:
        known = ", ".join(ROUNDING_MODES)
        raise BadInput(f"unknown rounding mode {str(name)[:40]!r}: use one of {known}")
    return name


def stops_at_largest(mode: RoundingMode, *, is_negative: bool) -> bool:
    """Whether a finite number beyond a format's range becomes the largest value of its sign."""
    if mode == "up":
        return is_negative
    if mode == "down":
        return not is_negative
    return mode in ("toward-zero", "to-odd")


def round_to_whole(ulps: Floats, mode: RoundingMode) -> None:
    """Round each entry to a whole number, in place. A zero result keeps the entry's sign."""
    if mode == "nearest-even":
        np.rint(ulps, out=ulps)
    elif mode == "toward-zero":
        np.trunc(ulps, out=ulps)
    elif mode == "up":
        np.ceil(ulps, out=ulps)
    elif mode == "down":
        np.floor(ulps, out=ulps)
    elif rounding_mode(mode) == "nearest-away":
        whole = np.trunc(ulps)
        carry = np.trunc(2 * (ulps - whole))  # ±1 where the fraction is a half or more
        np.copysign(whole + carry, ulps, out=ulps)
    else:
        # Between two even numbers, the sum of their halves is the odd number in the middle.
        half = ulps / 2
        np.add(np.floor(half), np.ceil(half), out=ulps)


def rounded_quotient(size: int, divisor: int, mode: RoundingMode, *, is_negative: bool) -> int:
    """The magnitude of ±size/divisor, rounded to a whole number."""
    whole, remainder = divmod(size, divisor)
    if mode == "nearest-even":
        goes_outward = 2 * remainder > divisor or (2 * remainder == divisor and whole % 2 == 1)
    elif mode == "nearest-away":
        goes_outward = 2 * remainder >= divisor
    elif mode == "toward-zero":
        goes_outward = False
    elif mode == "up":
        goes_outward = remainder != 0 and not is_negative
    elif mode == "down":
        goes_outward = remainder != 0 and is_negative
    else:
        goes_outward = remainder != 0 and whole % 2 == 0
    return whole + 1 if goes_outward else whole
