"""Floats read from drawn bytes. A draw costs Hypothesis far more than reading one does.

A float is a *code* of one byte, and some bytes of *detail*. The code picks a boundary value, or the
reach of the exponent, the length of the mantissa and a step to a neighbour. The detail has the
sign, the exponent and the mantissa. Lower bytes mean simpler floats, so shrinking works on them.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from hypothesis.errors import InvalidArgument

from fpcheck.reference import Format

_CODES_OF_A_KIND = 85  # of boundary values, then of exponents near 0, then of any exponent
_MODERATE_REACH = 4
_STEPS = (0, 0, 0, 1, -1)  # in ulps, which reaches the neighbours of short mantissas
# Short mantissas make ties and exact results. The last lengths are cut to the format's own.
_MANTISSA_LENGTHS = (0, 1, 2, 3, 5, 8, 12, 16, 24, *[52] * 8)
_BYTES_BEFORE_MANTISSA = 4  # the sign, the exponent's side of 0, and its distance in two
_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Exponents(NamedTuple):
    """`above` counts the exponents from `centre` up, and `below` those under it."""

    centre: int
    above: int
    below: int

    def read(self, side: int, distance: int) -> int:
        """`side` has 8 bits and `distance` 16. All exponents are about equally likely."""
        if side * (self.above + self.below) < 256 * self.above:
            return self.centre + (distance * self.above >> 16)
        return self.centre - 1 - (distance * self.below >> 16)


class Decoder:
    """Reads the values of a format in [low, high]. Get one from `decoder_for`."""

    def __init__(
        self, fmt: Format, low: float, high: float, allow_infinity: bool, allow_nan: bool
    ) -> None:
        self._format = fmt
        self._first, self._last = fmt.ordinal_range(low, high)
        if self._first > self._last:
            raise InvalidArgument(f"{fmt} has no finite value in [{low}, {high}]")
        self._boundary_values = _boundary_values(fmt, self._first, self._last)
        if allow_infinity and fmt.has_infinity:
            self._boundary_values += [end for end in (high, low) if math.isinf(end)]
        if allow_nan and fmt.has_nan:
            self._boundary_values.append(math.nan)

        least, most = _exponent_range(fmt, self._first, self._last)
        centre = min(max(0, least), most)
        self._anywhere = _Exponents(centre, above=most - centre + 1, below=centre - least)
        self._moderate = _Exponents(
            centre,
            above=min(self._anywhere.above, _MODERATE_REACH + 1),
            below=min(self._anywhere.below, _MODERATE_REACH),
        )
        self._mantissa_bytes = math.ceil(fmt.mantissa_bits / 8)
        self.detail_bytes = _BYTES_BEFORE_MANTISSA + self._mantissa_bytes

    def read(self, code: int, detail: bytes) -> float:
        kind, variant = divmod(code, _CODES_OF_A_KIND)
        if kind == 0:
            return self._boundary_values[variant % len(self._boundary_values)]
        fmt, first, last = self._format, self._first, self._last
        exponents = self._moderate if kind == 1 else self._anywhere
        exponent = exponents.read(side=detail[1], distance=detail[2] << 8 | detail[3])
        length, step = divmod(variant, len(_STEPS))
        mantissa = self._mantissa(detail[_BYTES_BEFORE_MANTISSA:], _MANTISSA_LENGTHS[length])
        ordinal = ((exponent - fmt.emin + 1) << fmt.mantissa_bits) + mantissa + _STEPS[step]
        ordinal = max(ordinal, 0)
        if last <= 0 or (detail[0] >= 128 and first < 0):
            ordinal = -ordinal
        if not first <= ordinal <= last:
            ordinal = first + (ordinal - first) % (last - first + 1)
        return fmt.from_ordinal(ordinal)

    def _mantissa(self, digits: bytes, length: int) -> int:
        """The lowest bit of the first byte leads, so small bytes are short mantissas."""
        width = self._format.mantissa_bits
        length = min(length, width)
        bits = int.from_bytes(digits.translate(_REVERSED))
        return bits >> (8 * self._mantissa_bytes - length) << (width - length)


@lru_cache(maxsize=1024)
def decoder_for(
    fmt: Format, low: float, high: float, allow_infinity: bool = False, allow_nan: bool = False
) -> Decoder:
    return Decoder(fmt, low, high, allow_infinity, allow_nan)


def _boundary_values(fmt: Format, first: int, last: int) -> list[float]:
    """The telling finite values with ordinals from `first` to `last`, the simplest first.

    The first of them and both ends come up again.
    """
    one, two, half = (fmt.ordinal(float(fmt.round(x))) for x in (1, 2, 0.5))
    least_normal = 1 << fmt.mantissa_bits
    sizes = [0, one, two, half, 1, 2, 3, least_normal, least_normal - 1, one + 1, one - 1]
    ordinals = [sign * size for size in sizes for sign in (1, -1)]
    ordinals += [last, first, last - 1, first + 1]
    in_range = [ordinal for ordinal in dict.fromkeys(ordinals) if first <= ordinal <= last]
    values = [fmt.from_ordinal(ordinal) for ordinal in in_range]
    if first <= 0 <= last and fmt.has_negative_zero:
        values.append(-0.0)
    most_telling = [values[0], values[0], fmt.from_ordinal(last), fmt.from_ordinal(first)]
    return values + most_telling


def _exponent_range(fmt: Format, first: int, last: int) -> tuple[int, int]:
    """The least and greatest exponent between two ordinals. emin - 1 stands for the subnormals."""
    smallest = 0 if first <= 0 <= last else min(abs(first), abs(last))
    largest = max(abs(first), abs(last))
    least, most = ((size >> fmt.mantissa_bits) + fmt.emin - 1 for size in (smallest, largest))
    return least, most
