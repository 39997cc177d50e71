"""⊕ and ⊗ for compiled code, and the ways they round.

Compiled loops compute in a *working type*, float32 or float64, and round each result into the
format. A *rule* holds the constants of one way to round. numba compiles each loop once for each
kind of rule.

A compiled loop takes code only from its own file and from those that `compiling` watches, as it
does this one.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import AnyArray

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Native(NamedTuple):
    """The format is the working type, so nothing is left to round."""

    unused: bool = False  # numba cannot type a record with no field


class Shortened(NamedTuple):
    """The format is float32 without its last `dropped` bits: round the bit pattern."""

    dropped: np.uint32


class Veltkamp(NamedTuple):
    """Veltkamp's split, which rounds to nearest even in three operations. It knows nothing of
    overflow or underflow, so it stands in for `Shortened` only where neither can happen."""

    splitter: np.float32


class Shifted(NamedTuple):
    """Add and subtract a constant whose ulp in the working type is the format's ulp.

    That constant is `shift` times the value's binade, kept between the two binades given. Scaling
    the result up and down again overflows the working type exactly where the format overflows.
    """

    least_binade: Any
    last_binade: Any
    shift: Any
    scale_up: Any
    scale_down: Any


class ShiftedFinite(NamedTuple):
    """As `Shifted`, for the formats without ∞. A result beyond `largest` becomes `overflow`."""

    least_binade: Any
    last_binade: Any
    shift: Any
    largest: Any
    overflow: Any


class Compensated(NamedTuple):
    """The format is too wide to round twice: break ties by the exact error of the first step."""

    mantissa_bits: int
    emin: int
    largest: float


Rule = Native | Shortened | Veltkamp | Shifted | ShiftedFinite | Compensated


@cache
def working_type_and_rule(fmt: Format) -> tuple[type[np.floating[Any]], Rule]:
    """Pick the fastest way that still rounds as if once.

    Rounding twice is harmless when the working type has 2p + 2 significand bits for the format's p
    and holds every product that lies near a tie. With 8 exponent bits, float32 does so up to p = 8.
    """
    exponent_bits, precision = fmt.exponent_bits, fmt.mantissa_bits + 1
    if fmt.name in ("float32", "float64"):
        return np.dtype(fmt.name).type, Native()
    if exponent_bits == 8 and precision <= 8:
        return np.float32, Shortened(dropped=np.uint32(24 - precision))
    if exponent_bits == 11 or precision > 25:
        rule = Compensated(mantissa_bits=fmt.mantissa_bits, emin=fmt.emin, largest=fmt.largest)
        return np.float64, rule
    if exponent_bits <= 7 and precision <= 11:
        return np.float32, _shifting_rule(fmt, np.float32)
    return np.float64, _shifting_rule(fmt, np.float64)


def _shifting_rule(fmt: Format, working_type: Any) -> Shifted | ShiftedFinite:
    limits = np.finfo(working_type)
    least_binade = working_type(2.0**fmt.emin)
    last_binade = working_type(2.0 ** (fmt.emax + 1))
    shift = working_type(1.5 * 2.0 ** (limits.nmant - fmt.mantissa_bits))
    if not fmt.has_infinity:
        return ShiftedFinite(
            least_binade=least_binade,
            last_binade=last_binade,
            shift=shift,
            largest=working_type(fmt.largest),
            overflow=working_type(fmt.overflow),
        )
    scale = 2.0 ** (limits.maxexp - 1 - fmt.emax)
    return Shifted(
        least_binade=least_binade,
        last_binade=last_binade,
        shift=shift,
        scale_up=working_type(scale),
        scale_down=working_type(1 / scale),
    )


def _magnitude_range(values: AnyArray) -> tuple[float, float]:
    """The least non-zero magnitude of float32 values (0 if there is none), and the largest."""
    sizes = values.view(np.uint32) & np.uint32(0x7FFFFFFF)  # these order as the magnitudes do
    largest = sizes.max(initial=0)
    sizes -= np.uint32(1)  # zeros wrap around to the top, so the minimum passes over them
    least = (int(sizes.min(initial=0xFFFFFFFF)) + 1) & 0xFFFFFFFF
    low, high = np.array([least, largest], dtype=np.uint32).view(np.float32).tolist()
    return low, high


def rule_chooser(rule: Rule, weights: AnyArray, bias: AnyArray) -> Callable[[AnyArray], Rule]:
    """For one layer, a function from a block of its inputs to the fastest rule that is right."""
    if not isinstance(rule, Shortened):
        return lambda values: rule
    veltkamp = Veltkamp(splitter=np.float32(2 ** int(rule.dropped) + 1))
    least_weight, largest_weight = _magnitude_range(weights)
    _, largest_bias = _magnitude_range(bias)

    def choose(values: AnyArray) -> Rule:
        least_value, largest_value = _magnitude_range(values)
        cannot_underflow = least_weight * least_value >= 2.0**-126
        # A rounded sum is at most twice the sum of its terms' sizes; the splitter is below 2^23.
        largest_sum = len(values) * largest_weight * (largest_value + 1) + largest_bias
        return veltkamp if cannot_underflow and largest_sum < 2.0**100 else rule

    return choose


def inlined(function: _Function) -> _Function:
    """Let compiled code call the function."""
    return cast(_Function, register_jitable(function))


def always_inlined(function: _Function) -> _Function:
    """As `inlined`, for a function so long that the compiler would call it, and spill vectors."""
    return cast(_Function, register_jitable(forceinline=True)(function))


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


@_intrinsic
def _binade(_: Any, x: Any) -> Any:
    """The power of two at or below |x|: its exponent field alone."""

    def emit(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(x.bitwidth)
        field = word(0xFF << 23 if x.bitwidth == 32 else 0x7FF << 52)
        bits = builder.and_(builder.bitcast(arguments[0], word), field)
        return builder.bitcast(bits, arguments[0].type)

    return x(x), emit


@_intrinsic
def _drop_bits(_: Any, x: Any, count: Any) -> Any:
    """Round off the last `count` bits of a float32, ties to even.

    This is written in LLVM because numba widens integers to 64 bits, which would halve the number
    of values in a vector register.
    """

    def emit(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        bits, dropped = builder.bitcast(arguments[0], word), arguments[1]
        unit = builder.shl(word(1), dropped)
        odd = builder.and_(builder.lshr(bits, dropped), word(1))
        under_half = builder.sub(builder.lshr(unit, word(1)), word(1))
        bits = builder.add(builder.add(bits, under_half), odd)
        return builder.bitcast(builder.and_(bits, builder.neg(unit)), arguments[0].type)

    return x(x, count), emit


@inlined
def _round_by_shifting(x: Any, rule: Any) -> Any:
    """Round to the format's precision, with no regard to overflow."""
    binade = _binade(x)
    binade = binade if binade > rule.least_binade else rule.least_binade
    binade = binade if binade < rule.last_binade else rule.last_binade
    constant = binade * rule.shift
    return (x + constant) - constant


@inlined
def _round_head_and_tail(head: float, tail: float, scale: int, rule: Any) -> float:
    """Round (head + tail)·2^scale, where `head` is that sum rounded to float64."""
    quantum = max(math.frexp(head)[1] - 1 + scale, rule.emin) - rule.mantissa_bits
    steps = math.ldexp(head, scale - quantum)
    whole = np.rint(steps)
    if tail != 0 and abs(steps - whole) == 0.5:
        whole = steps + math.copysign(0.5, tail)
    result = math.ldexp(whole, quantum)
    return math.copysign(math.inf, head) if abs(result) > rule.largest else result


@inlined
def _halves(x: float) -> tuple[float, float]:
    """Two numbers of at most 26 bits that add up to x."""
    spread = x * 134217729.0  # 2^27 + 1, Veltkamp's splitter
    high = spread - (spread - x)
    return high, x - high


# The next three are names for compiled code to call. For each kind of rule, numba gets the body
# from the `_choose_` function that is registered at the end of this file.


def _round(x: Any, rule: Any) -> Any:
    """Round a value of the working type. The sign of a zero result is the caller's to restore."""
    raise NotImplementedError("compiled code only")


def add(a: Any, b: Any, rule: Any) -> Any:
    """a ⊕ b, but for the sign of zero."""
    raise NotImplementedError("compiled code only")


def multiply(a: Any, b: Any, rule: Any) -> Any:
    """a ⊗ b, but for the sign of zero."""
    raise NotImplementedError("compiled code only")


def _choose_round(x: Any, rule: Any) -> Any:
    def shifted_finite(x: Any, rule: Any) -> Any:
        rounded = _round_by_shifting(x, rule)
        return np.copysign(rule.overflow, x) if abs(rounded) > rule.largest else rounded

    def veltkamp(x: Any, rule: Any) -> Any:
        spread = x * rule.splitter
        return spread - (spread - x)

    return {
        Native: lambda x, rule: x,
        Shortened: lambda x, rule: _drop_bits(x, rule.dropped),
        Veltkamp: veltkamp,
        Shifted: lambda x, rule: _round_by_shifting(x, rule) * rule.scale_up * rule.scale_down,
        ShiftedFinite: shifted_finite,
    }[rule.instance_class]


def _choose_add(a: Any, b: Any, rule: Any) -> Any:
    def compensated(a: Any, b: Any, rule: Any) -> Any:
        head = a + b
        if head == 0 or not math.isfinite(head):
            return head
        tail = b - (head - a) if abs(a) >= abs(b) else a - (head - b)
        return _round_head_and_tail(head, tail, 0, rule)

    if rule.instance_class is Compensated:
        return compensated
    return lambda a, b, rule: _round(a + b, rule)


def _choose_multiply(a: Any, b: Any, rule: Any) -> Any:
    def compensated(a: Any, b: Any, rule: Any) -> Any:
        if a == 0 or b == 0 or not (math.isfinite(a) and math.isfinite(b)):
            return a * b
        left, left_scale = math.frexp(a)
        right, right_scale = math.frexp(b)
        # Dekker's product: head + tail is exactly left·right.
        left_high, left_low = _halves(left)
        right_high, right_low = _halves(right)
        head = left * right
        tail = (left_high * right_high - head) + left_high * right_low + left_low * right_high
        tail += left_low * right_low
        return _round_head_and_tail(head, tail, left_scale + right_scale, rule)

    def veltkamp(a: Any, b: Any, rule: Any) -> Any:
        # A product has so few bits that only the first of these terms is rounded, at the format's
        # ulp. When `a` is a weight, the compiler hoists both brackets out of the loop.
        return (a * rule.splitter) * b - (a * (rule.splitter - np.float32(1))) * b

    if rule.instance_class is Compensated:
        return compensated
    if rule.instance_class is Veltkamp:
        return veltkamp
    return lambda a, b, rule: _round(a * b, rule)


overload(_round, strict=False)(_choose_round)
overload(add, strict=False)(_choose_add)
overload(multiply, strict=False)(_choose_multiply)
