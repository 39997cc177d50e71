"""Floating-point formats as data. A value of any format is held in a float64.

The *ordinal* of a value is its place in the format's order: 0 for ±0, 1 for the least positive
value, -1 for its negative, and so on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fpcheck.reference.arithmetic import modes, names
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats, Integers, as_floats
from fpcheck.reference.errors import BadInput, NotCovered

MAX_ENUMERATED = 2**24
_EXPONENT_FIELD = np.int64(0x7FF << 52)  # of a float64


@dataclass(frozen=True, repr=False)
class Format:
    """A binary format with subnormals. Get one from `get_format`.

    `encoding` is "ieee", or one of the three without ∞: "fn" keeps -0, "fnuz" has none, and "fnu"
    has only positive values. Those overflow to NaN, or to the largest value of that sign when
    `saturates`. The "fn" formats of 4 and 6 bits have no NaN, so they always saturate.
    """

    exponent_bits: int
    mantissa_bits: int
    encoding: names.Encoding = "ieee"
    saturates: bool = False

    def __post_init__(self) -> None:
        if not self.has_nan:
            object.__setattr__(self, "saturates", True)
        if self.dtype_name is None:
            self._check_layout()
        if self.saturates and self.has_infinity:
            raise BadInput("only a format without ∞ can saturate")

    def _check_layout(self) -> None:
        if self.exponent_bits < 2 or self.mantissa_bits < 1:
            raise BadInput(f"{self.name} is no format: it takes 2 exponent bits and 1 mantissa bit")
        if self.exponent_bits > 11 or self.mantissa_bits > 52:
            raise NotCovered(f"{self.name} is wider than float64 (e11m52), the widest format held")
        if self.encoding != "ieee":
            raise BadInput(f"no e{self.exponent_bits}m{self.mantissa_bits}{self.encoding} format")

    def __repr__(self) -> str:
        return f"get_format({self.name!r})"

    def __str__(self) -> str:
        return self.name

    @property
    def _layout(self) -> names.Layout:
        return names.Layout(self.exponent_bits, self.mantissa_bits, self.encoding)

    @cached_property
    def name(self) -> str:
        """The NumPy or ml_dtypes name where there is one, else `e<E>m<M>`."""
        generic = f"e{self.exponent_bits}m{self.mantissa_bits}"
        name = names.DTYPE_NAMES.get(self._layout, generic)
        return f"{name}_sat" if self.saturates and self.has_nan else name

    @property
    def dtype_name(self) -> str | None:
        return names.DTYPE_NAMES.get(self._layout)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The NumPy or ml_dtypes type that holds these values, if any."""
        import ml_dtypes

        name = self.dtype_name
        return None if name is None else np.dtype(getattr(ml_dtypes, name, name))

    @property
    def bits(self) -> int:
        sign_bits = 1 if self.is_signed else 0
        return sign_bits + self.exponent_bits + self.mantissa_bits

    @cached_property
    def is_signed(self) -> bool:
        """Whether there are negative values and a zero. Only float8_e8m0fnu has neither."""
        return self.encoding != "fnu"

    @cached_property
    def has_nan(self) -> bool:
        return self._layout not in names.DTYPES_WITHOUT_NAN

    @property
    def has_infinity(self) -> bool:
        return self.encoding == "ieee"

    @property
    def has_negative_zero(self) -> bool:
        return self.encoding in ("ieee", "fn")

    @cached_property
    def emin(self) -> int:
        """The exponent of the least normal value."""
        exponent_bias = (1 << (self.exponent_bits - 1)) - 1
        if not self.is_signed:
            return -exponent_bias  # it has no subnormals, so an exponent field of 0 is normal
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
        patterns = 1 << (self.exponent_bits + self.mantissa_bits)
        zeros = 1 if self.is_signed else 0
        # Bit patterns without a sign bit that stand for ∞ or NaN.
        reserved = {"ieee": 1 << self.mantissa_bits, "fn": 1, "fnuz": 0, "fnu": 1}[self.encoding]
        return patterns - zeros - (reserved if self.has_nan else 0)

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

    def require_signed(self, purpose: str) -> "Format":
        """This format, refused unless it has the zero and the signs that `purpose` needs."""
        if not self.is_signed:
            raise BadInput(
                f"{self} holds only the scales of blocks: it has no zero and no negative values, "
                f"so it cannot be used for {purpose}"
            )
        return self

    def round(self, values: ArrayLike, mode: RoundingMode = "nearest-even") -> Floats:
        """Round float64 values once into the format. NaN stays NaN, even where there is none."""
        x = as_floats(values)
        # The steps work in place, since fresh memory costs more than the arithmetic.
        ulp, rounded = np.empty_like(x), np.empty_like(x)
        with np.errstate(all="ignore"):
            # The exponent field alone is the power of two below |x|.
            np.bitwise_and(x.view(np.int64), _EXPONENT_FIELD, out=ulp.view(np.int64))
            np.maximum(ulp, 2.0**self.emin, out=ulp)
            ulp *= 2.0**-self.mantissa_bits
            modes.round_to_whole(np.divide(x, ulp, out=rounded), mode)
            rounded *= ulp
            if not self.has_negative_zero:
                rounded += 0.0  # -0 + 0 is +0
            fits = np.abs(rounded, out=ulp) <= self.largest  # ∞ has become NaN, so it does not
            if not fits.all():
                rounded = np.where(fits, rounded, np.copysign(self._overflows(x, mode), x))
                rounded = np.where(np.isnan(x) | np.isnan(rounded), np.nan, rounded)
            if not self.is_signed:
                return np.where(x > 0, np.maximum(rounded, self.smallest), np.nan)
        return rounded

    def _overflows(self, x: Floats, mode: RoundingMode) -> Floats | float:
        """The magnitude of what each number becomes if it is ±∞, or rounds past the largest."""
        if mode in ("nearest-even", "nearest-away"):
            return self.overflow
        above = self._overflow_in(mode, is_negative=False)
        below = self._overflow_in(mode, is_negative=True)
        return np.where(np.isinf(x), self.overflow, np.where(x < 0, below, above))

    def _overflow_in(self, mode: RoundingMode, *, is_negative: bool) -> float:
        """The magnitude of what a finite number becomes if it rounds past the largest value."""
        stops = modes.stops_at_largest(mode, is_negative=is_negative)
        return self.largest if stops else self.overflow

    def round_exact(self, number: Fraction | int, mode: RoundingMode = "nearest-even") -> float:
        """Round a rational once into the format. Zero is +0; an underflow keeps its sign."""
        return self.round_ratio(number.numerator, number.denominator, mode)

    def round_ratio(
        self, numerator: int, denominator: int, mode: RoundingMode = "nearest-even"
    ) -> float:
        """`round_exact` of a fraction with a positive denominator, in any terms."""
        if mode != "nearest-even":
            modes.rounding_mode(mode)
        if numerator <= 0 and not self.is_signed:
            return math.nan
        size, is_negative = abs(numerator), numerator < 0
        if size == 0:
            return 0.0
        # The bit lengths give the exponent of the fraction, or one too many.
        exponent = size.bit_length() - denominator.bit_length()
        if size << max(-exponent, 0) < denominator << max(exponent, 0):
            exponent -= 1
        exponent = max(exponent, self.emin)
        ulp_exponent = exponent - self.mantissa_bits
        dividend, divisor = size << max(-ulp_exponent, 0), denominator << max(ulp_exponent, 0)
        ulps = modes.rounded_quotient(dividend, divisor, mode, is_negative=is_negative)
        if ulps == 0 and not self.is_signed:
            return self.smallest
        if ((exponent - self.emin) << self.mantissa_bits) + ulps > self.largest_ordinal:
            result = self._overflow_in(mode, is_negative=is_negative)
        else:
            result = math.ldexp(ulps, ulp_exponent)
        if is_negative and (result != 0 or self.has_negative_zero):
            return -result
        return result

    def contains(self, values: ArrayLike) -> NDArray[np.bool_]:
        """Which of `values` the format holds. -0 counts as 0."""
        x = as_floats(values)
        return np.asarray((self.round(x) == x) | (np.isnan(x) & self.has_nan))

    def require(self, values: ArrayLike, name: str) -> Floats:
        """`values` as float64 with one kind of NaN, refused unless the format holds them all."""
        x = as_floats(values).copy()
        if self.name == "float32":  # the processor's own cast is much the quickest test
            with np.errstate(all="ignore"):
                if (x.astype(np.float32) == x).all():
                    return x
        size = np.abs(x)
        extra_bits = x.view(np.uint64) & np.uint64((1 << (52 - self.mantissa_bits)) - 1)
        is_subnormal = (size < 2.0**self.emin) & (x != 0)
        # Only these need the slower test by rounding.
        is_doubtful = (extra_bits != 0) | ~(size <= self.largest) | is_subnormal
        doubtful = x[is_doubtful] if self.is_signed else x.ravel()
        foreign = doubtful[~self.contains(doubtful)]
        if foreign.size:
            raise BadInput(f"{name} holds {foreign[0]}, which is no {self} value; round it first")
        x[np.isnan(x)] = np.nan
        if not self.has_negative_zero:
            x[x == 0] = 0.0
        return x

    @overload
    def ordinal(self, value: float) -> int: ...
    @overload
    def ordinal(self, value: NDArray[Any] | Sequence[Any]) -> Integers: ...
    def ordinal(self, value: Any) -> int | Integers:
        """The place of a value in the format's order: 0 for ±0, and one past the last for ∞.

        An array of values gives an array of places.
        """
        if not isinstance(value, float | int) and np.ndim(value) > 0:
            return self.ordinals(value)
        if math.isnan(value):
            raise BadInput("NaN has no ordinal")
        if math.isinf(value):
            place = self.largest_ordinal + 1
        else:
            exponent = max(math.frexp(value)[1] - 1, self.emin) if value else self.emin
            steps = int(math.ldexp(abs(value), self.mantissa_bits - exponent))
            place = ((exponent - self.emin) << self.mantissa_bits) + steps
        return -place if value < 0 else place

    @overload
    def from_ordinal(self, ordinal: int) -> float: ...
    @overload
    def from_ordinal(self, ordinal: NDArray[Any] | Sequence[Any]) -> Floats: ...
    def from_ordinal(self, ordinal: Any) -> float | Floats:
        """The value at a place, or at each of an array of places.

        Places past the last give what overflow gives.
        """
        if not isinstance(ordinal, int):
            values = self.from_ordinals(ordinal)
            return values if values.ndim else float(values)
        if ordinal <= 0 and not self.is_signed:
            return math.nan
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
        if not self.is_signed:
            return np.where(signed > 0, size, np.nan)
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
        lowest = -self.largest if self.is_signed else self.smallest
        if not low <= high or low > self.largest or high < lowest:
            return 1, 0
        low, high = max(low, lowest), min(high, self.largest)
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


# The dtypes over which the default checks range, and those of 4 and 6 bits, which have no NaN.
NAMED_FORMATS = tuple(Format(*layout) for layout in names.USUAL_DTYPES)
NARROW_FORMATS = tuple(Format(*layout) for layout in names.DTYPES_WITHOUT_NAN)


def get_format(name: object) -> Format:
    """Look up `float16`, `bf16`, `float8_e4m3fn`, `e6m9` and the like. `_sat` saturates.

    A dtype or scalar type of NumPy, ml_dtypes, torch or jax will do for a name. A block format is
    refused: `blocks.get_any_format` finds those too.
    """
    if isinstance(name, Format):
        return name
    return _named_format(names.name_of(name))


@lru_cache(maxsize=256)  # a format works out its limits once, and declarations hold only its name
def _named_format(name: str) -> Format:
    layout, saturates = names.read_name(name)
    return Format(*layout, saturates=saturates)
