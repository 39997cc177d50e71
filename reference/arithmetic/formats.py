"""Floating-point formats as data. A value of any format is held in a float64.

The *ordinal* of a value is its place in the format's order: 0 for ±0, 1 for the least positive
value, -1 for its negative, and so on.
"""

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fpcheck.reference.arrays import Floats, Integers, as_floats
from fpcheck.reference.errors import BadInput, NotCovered

MAX_ENUMERATED = 2**24
_EXPONENT_FIELD = np.int64(0x7FF << 52)  # of a float64


@dataclass(frozen=True, repr=False)
class Format:
    """A binary format with subnormals that rounds to nearest, ties to even.

    `encoding` is "ieee", or one of the two without ∞: "fn" keeps -0, and "fnuz" has none.
    Those two overflow to NaN, or to the largest value of that sign when `saturates`.
    Get a format from `get_format`.
    """

    exponent_bits: int
    mantissa_bits: int
    encoding: Literal["ieee", "fn", "fnuz"] = "ieee"
    saturates: bool = False

    def __post_init__(self) -> None:
        if self.exponent_bits < 2 or self.mantissa_bits < 1:
            raise BadInput(f"{self.name} is no format: it takes 2 exponent bits and 1 mantissa bit")
        if self.exponent_bits > 11 or self.mantissa_bits > 52:
            raise NotCovered(f"{self.name} is wider than float64 (e11m52), the widest format held")
        if self.encoding != "ieee" and self._layout not in _DTYPE_NAMES:
            raise BadInput(f"no e{self.exponent_bits}m{self.mantissa_bits}{self.encoding} format")
        if self.saturates and self.has_infinity:
            raise BadInput("only a format without ∞ can saturate")

    def __repr__(self) -> str:
        return f"get_format({self.name!r})"

    def __str__(self) -> str:
        return self.name

    @property
    def _layout(self) -> tuple[int, int, str]:
        return self.exponent_bits, self.mantissa_bits, self.encoding

    @cached_property
    def name(self) -> str:
        """The NumPy or ml_dtypes name where there is one, else `e<E>m<M>`."""
        generic = f"e{self.exponent_bits}m{self.mantissa_bits}"
        name = _DTYPE_NAMES.get(self._layout, generic)
        return f"{name}_sat" if self.saturates else name

    @property
    def dtype_name(self) -> str | None:
        return _DTYPE_NAMES.get(self._layout)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The NumPy or ml_dtypes type that holds these values, if any."""
        import ml_dtypes

        name = self.dtype_name
        return None if name is None else np.dtype(getattr(ml_dtypes, name, name))

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def has_infinity(self) -> bool:
        return self.encoding == "ieee"

    @property
    def has_negative_zero(self) -> bool:
        return self.encoding != "fnuz"

    @cached_property
    def emin(self) -> int:
        """The exponent of the least normal value."""
        exponent_bias = (1 << (self.exponent_bits - 1)) - 1
        if self.encoding == "fnuz":
            exponent_bias += 1
        return 1 - exponent_bias

    @cached_property
    def emax(self) -> int:
        """The exponent of the largest value."""
        return self.emin + (self.largest_ordinal >> self.mantissa_bits) - 1

    @cached_property
    def largest_ordinal(self) -> int:
        """The number of positive finite values."""
        # Bit patterns without a sign bit that stand for ∞ or NaN.
        reserved = {"ieee": 1 << self.mantissa_bits, "fn": 1, "fnuz": 0}[self.encoding]
        return (1 << (self.bits - 1)) - 1 - reserved

    @cached_property
    def smallest(self) -> float:
        """The least positive value."""
        return math.ldexp(1.0, self.emin - self.mantissa_bits)

    @cached_property
    def largest(self) -> float:
        """The largest finite value."""
        return self.from_ordinal(self.largest_ordinal)

    @cached_property
    def overflow(self) -> float:
        """What a positive result beyond `largest` becomes: ∞, NaN or `largest`."""
        if self.has_infinity:
            return math.inf
        return self.largest if self.saturates else math.nan

    def saturating(self) -> "Format":
        """This format, with overflow to ±`largest` in place of NaN."""
        return replace(self, saturates=True)

    def round(self, values: ArrayLike) -> Floats:
        """Round float64 values once into the format."""
        x = as_floats(values)
        # The steps work in place, since fresh memory costs more than the arithmetic.
        ulp, rounded = np.empty_like(x), np.empty_like(x)
        with np.errstate(all="ignore"):
            # The exponent field alone is the power of two below |x|.
            np.bitwise_and(x.view(np.int64), _EXPONENT_FIELD, out=ulp.view(np.int64))
            np.maximum(ulp, 2.0**self.emin, out=ulp)
            ulp *= 2.0**-self.mantissa_bits
            np.rint(np.divide(x, ulp, out=rounded), out=rounded)
            rounded *= ulp
            if not self.has_negative_zero:
                rounded += 0.0  # -0 + 0 is +0
            fits = np.abs(rounded, out=ulp) <= self.largest  # ∞ has become NaN, so it does not
            if fits.all():
                return rounded
            rounded = np.where(fits, rounded, np.copysign(self.overflow, x))
        return np.where(np.isnan(x) | np.isnan(rounded), np.nan, rounded)

    def round_exact(self, number: Fraction | int) -> float:
        """Round a rational once into the format. Zero is +0; an underflow keeps its sign."""
        return self.round_ratio(number.numerator, number.denominator)

    def round_ratio(self, numerator: int, denominator: int) -> float:
        """`round_exact` of a fraction with a positive denominator, in any terms."""
        size = abs(numerator)
        if size == 0:
            return 0.0
        # The bit lengths give the exponent of the fraction, or one too many.
        exponent = size.bit_length() - denominator.bit_length()
        if size << max(-exponent, 0) < denominator << max(exponent, 0):
            exponent -= 1
        exponent = max(exponent, self.emin)
        ulp_exponent = exponent - self.mantissa_bits
        divisor = denominator << max(ulp_exponent, 0)
        ulps, remainder = divmod(size << max(-ulp_exponent, 0), divisor)
        if 2 * remainder > divisor or (2 * remainder == divisor and ulps % 2 == 1):
            ulps += 1
        ordinal = ((exponent - self.emin) << self.mantissa_bits) + ulps
        result = self.overflow if ordinal > self.largest_ordinal else math.ldexp(ulps, ulp_exponent)
        if numerator < 0 and (result != 0 or self.has_negative_zero):
            return -result
        return result

    def contains(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Which of `values` the format holds. NaN counts, and -0 counts as 0."""
        x = as_floats(values)
        return np.asarray((self.round(x) == x) | np.isnan(x))

    def require(self, values: ArrayLike, name: str) -> Floats:
        """`values` as float64 with one kind of NaN, refused unless the format holds them all."""
        x = as_floats(values).copy()
        size = np.abs(x)
        extra_bits = x.view(np.uint64) & np.uint64((1 << (52 - self.mantissa_bits)) - 1)
        is_subnormal = (size < 2.0**self.emin) & (x != 0)
        # Only these need the slower test by rounding.
        doubtful = x[(extra_bits != 0) | ~(size <= self.largest) | is_subnormal]
        foreign = doubtful[~self.contains(doubtful)]
        if foreign.size:
            raise BadInput(f"{name} holds {foreign[0]}, which is no {self} value; round it first")
        x[np.isnan(x)] = np.nan
        if not self.has_negative_zero:
            x[x == 0] = 0.0
        return x

    def ordinal(self, value: float) -> int:
        """The place of a value in the format's order: 0 for ±0, and one past the last for ∞."""
        if math.isinf(value):
            place = self.largest_ordinal + 1
        else:
            exponent = max(math.frexp(value)[1] - 1, self.emin) if value else self.emin
            steps = int(math.ldexp(abs(value), self.mantissa_bits - exponent))
            place = ((exponent - self.emin) << self.mantissa_bits) + steps
        return -place if value < 0 else place

    def from_ordinal(self, ordinal: int) -> float:
        """The value at a place. Places past the last give what overflow gives."""
        place = abs(ordinal)
        if place > self.largest_ordinal:
            return math.copysign(self.overflow, ordinal)
        binade = max((place >> self.mantissa_bits) - 1, 0)
        steps = place - (binade << self.mantissa_bits)
        return math.copysign(math.ldexp(steps, binade + self.emin - self.mantissa_bits), ordinal)

    def ordinals(self, values: ArrayLike) -> Integers:
        """`ordinal` of each value."""
        x = as_floats(values)
        if np.isnan(x).any():
            raise BadInput("NaN has no ordinal")
        size = np.minimum(np.abs(x), self.largest)
        exponent = np.frexp(np.maximum(size, 2.0**self.emin))[1].astype(np.int64) - 1
        steps = np.ldexp(size, self.mantissa_bits - exponent).astype(np.int64)
        place = ((exponent - self.emin) << self.mantissa_bits) + steps
        place += np.isinf(x)  # ∞ is one place past the largest value
        return np.where(x < 0, -place, place)

    def from_ordinals(self, ordinals: ArrayLike) -> Floats:
        """`from_ordinal` of each place."""
        signed = np.asarray(ordinals, dtype=np.int64)
        place = np.minimum(np.abs(signed), self.largest_ordinal)
        binade = np.maximum((place >> self.mantissa_bits) - 1, 0)
        steps = (place - (binade << self.mantissa_bits)).astype(np.float64)
        size = np.ldexp(steps, binade + self.emin - self.mantissa_bits)
        size = np.where(np.abs(signed) > self.largest_ordinal, self.overflow, size)
        return np.where(signed < 0, -size, size)

    def next_up(self, value: float) -> float:
        """The neighbour above."""
        return value if math.isnan(value) else self.from_ordinal(self.ordinal(value) + 1)

    def next_down(self, value: float) -> float:
        """The neighbour below."""
        return value if math.isnan(value) else self.from_ordinal(self.ordinal(value) - 1)

    def ulp(self, value: float) -> float:
        """The spacing of the binade that holds a finite `value`."""
        exponent = math.frexp(max(abs(value), 2.0**self.emin))[1] - 1
        return math.ldexp(1.0, exponent - self.mantissa_bits)

    def ordinal_range(self, low: float = -math.inf, high: float = math.inf) -> tuple[int, int]:
        """The first and last place of a finite value in [low, high]; first > last if none."""
        if not low <= high or low > self.largest or high < -self.largest:
            return 1, 0
        low, high = max(low, -self.largest), min(high, self.largest)
        first, last = self.ordinal(low), self.ordinal(high)
        if self.from_ordinal(first) < low:
            first += 1
        if self.from_ordinal(last) > high:
            last -= 1
        return first, last

    def values(self, low: float = -math.inf, high: float = math.inf) -> Floats:
        """Every finite value in [low, high], ascending, with one zero."""
        first, last = self.ordinal_range(low, high)
        if last - first >= MAX_ENUMERATED:
            raise NotCovered(
                f"{self} has {last - first + 1:,} values in that range; "
                f"at most {MAX_ENUMERATED:,} are listed"
            )
        return self.from_ordinals(np.arange(first, last + 1))


_DTYPE_NAMES: dict[tuple[int, int, Any], str] = {
    (5, 10, "ieee"): "float16",
    (8, 7, "ieee"): "bfloat16",
    (8, 23, "ieee"): "float32",
    (11, 52, "ieee"): "float64",
    (3, 4, "ieee"): "float8_e3m4",
    (4, 3, "ieee"): "float8_e4m3",
    (5, 2, "ieee"): "float8_e5m2",
    (4, 3, "fn"): "float8_e4m3fn",
    (4, 3, "fnuz"): "float8_e4m3fnuz",
    (5, 2, "fnuz"): "float8_e5m2fnuz",
}

NAMED_FORMATS = tuple(Format(*layout) for layout in _DTYPE_NAMES)

_ALIASES = {
    alias: layout
    for layout, aliases in {
        "e5m10": "float16 fp16 f16 half binary16",
        "e8m7": "bfloat16 bf16",
        "e8m10": "tf32",
        "e8m23": "float32 fp32 f32 single binary32",
        "e11m52": "float64 fp64 f64 double binary64",
    }.items()
    for alias in aliases.split()
}

_NAME = re.compile(
    r"(?P<eight_bits>float8_|fp8_|f8)?e(?P<exponent>[0-9]{1,4})m(?P<mantissa>[0-9]{1,4})"
    r"(?P<encoding>fn|fnuz)?(?P<saturates>_sat)?"
)


def get_format(name: str | Format) -> Format:
    """Look up `float16`, `bf16`, `float8_e4m3fn`, `e6m9` and the like. `_sat` saturates."""
    if isinstance(name, Format):
        return name
    text = name.strip().lower()
    parts = _NAME.fullmatch(_ALIASES.get(text, text))
    if parts is None:
        raise _unknown_format(name)
    exponent_bits, mantissa_bits = int(parts["exponent"]), int(parts["mantissa"])
    if parts["eight_bits"] and 1 + exponent_bits + mantissa_bits != 8:
        raise _unknown_format(name)
    encoding: Any = parts["encoding"] or "ieee"
    return Format(exponent_bits, mantissa_bits, encoding, saturates=bool(parts["saturates"]))


def _unknown_format(name: str) -> BadInput:
    known = ", ".join(fmt.name for fmt in NAMED_FORMATS)
    return BadInput(f"unknown format {name[:40]!r}: use {known}, or e<E>m<M>")
