"""⊕ and ⊗ for compiled code, and the ways they round.

Values travel in a *carrier*, float32 or float64. A *rule* holds the constants of one way to round;
numba compiles each loop once for each kind of rule.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload, register_jitable

from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Carried

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Native(NamedTuple):
    """The format is the carrier."""

    unused: bool = False


class Shortened(NamedTuple):
    """The format is float32 without its last `dropped` bits: round the bit pattern."""

    dropped: np.uint32


class Veltkamp(NamedTuple):
    """Veltkamp's split, which rounds to nearest even in three operations. It knows nothing of
    overflow or underflow, so it stands in for `Shortened` only where neither can happen."""

    splitter: np.float32


class Shifted(NamedTuple):
    """Add and subtract a constant whose ulp is the format's. Scaling up by `lift` overflows the
    carrier exactly where the format overflows."""

    least_binade: Any
    last_binade: Any
    shift: Any
    lift: Any
    drop: Any


class ShiftedFinite(NamedTuple):
    """As `Shifted`, for the formats without ∞."""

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
def carrier_and_rule(fmt: Format) -> tuple[type[np.floating[Any]], Rule]:
    """Pick the fastest way that still rounds as if once.

    Rounding twice is harmless when the carrier has 2p + 2 significand bits for the format's p and
    holds every product that lies near a tie. With 8 exponent bits, float32 does so up to p = 8.
    """
    exponent_bits, precision = fmt.exponent_bits, fmt.mantissa_bits + 1
    if fmt.name in ("float32", "float64"):
        return np.dtype(fmt.name).type, Native()
    if exponent_bits == 8 and precision <= 8:
        return np.float32, Shortened(np.uint32(24 - precision))
    if exponent_bits == 11 or precision > 25:
        return np.float64, Compensated(fmt.mantissa_bits, fmt.emin, fmt.largest)
    carrier: Any = np.float32 if exponent_bits <= 7 and precision <= 11 else np.float64
    info = np.finfo(carrier)
    shifting = 2.0**fmt.emin, 2.0 ** (fmt.emax + 1), 1.5 * 2.0 ** (info.nmant - fmt.mantissa_bits)
    if not fmt.has_infinity:
        return carrier, ShiftedFinite(*map(carrier, (*shifting, fmt.largest, fmt.overflow)))
    lift = 2.0 ** (info.maxexp - 1 - fmt.emax)
    return carrier, Shifted(*map(carrier, (*shifting, lift, 1 / lift)))


def _extent(values: Carried) -> tuple[float, float]:
    """The least non-zero magnitude of float32 values (0 if there is none), and the largest."""
    sizes = values.view(np.uint32) & np.uint32(0x7FFFFFFF)
    largest = sizes.max(initial=0)
    sizes -= np.uint32(1)  # zeros wrap around
    least = (int(sizes.min(initial=0xFFFFFFFF)) + 1) & 0xFFFFFFFF
    low, high = np.array([least, largest], dtype=np.uint32).view(np.float32).tolist()
    return low, high


def rule_chooser(rule: Rule, weights: Carried, bias: Carried) -> Callable[[Carried], Rule]:
    """For one layer, a function from a block of its inputs to the fastest rule that is right."""
    if not isinstance(rule, Shortened):
        return lambda values: rule
    quick = Veltkamp(np.float32(2 ** int(rule.dropped) + 1))
    (least, largest), largest_bias = _extent(weights), _extent(bias)[1]

    def choose(values: Carried) -> Rule:
        low, high = _extent(values)
        # A rounded sum is at most twice the sum of its terms' sizes; the splitter is below 2^23.
        reach = len(values) * largest * (high + 1) + largest_bias
        return quick if least * low >= 2.0**-126 and reach < 2.0**100 else rule

    return choose


def _inlined(function: _Function) -> _Function:
    return cast(_Function, register_jitable(function))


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
    """Round off the last `count` bits of a float32, ties to even. numba's integers are 64 bits
    wide, which would halve the lanes."""

    def emit(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        bits, dropped = builder.bitcast(arguments[0], word), arguments[1]
        unit = builder.shl(word(1), dropped)
        odd = builder.and_(builder.lshr(bits, dropped), word(1))
        under_half = builder.sub(builder.lshr(unit, word(1)), word(1))
        bits = builder.add(builder.add(bits, under_half), odd)
        return builder.bitcast(builder.and_(bits, builder.neg(unit)), arguments[0].type)

    return x(x, count), emit


@_inlined
def _shift(x: Any, rule: Any) -> Any:
    binade = _binade(x)
    binade = binade if binade > rule.least_binade else rule.least_binade
    binade = binade if binade < rule.last_binade else rule.last_binade
    constant = binade * rule.shift
    return (x + constant) - constant


@_inlined
def _settle(head: float, tail: float, scale: int, rule: Any) -> float:
    """Round (head + tail)·2^scale, where `head` is that sum rounded to float64."""
    quantum = max(math.frexp(head)[1] - 1 + scale, rule.emin) - rule.mantissa_bits
    steps = math.ldexp(head, scale - quantum)
    whole = np.rint(steps)
    if tail != 0 and abs(steps - whole) == 0.5:
        whole = steps + math.copysign(0.5, tail)
    result = math.ldexp(whole, quantum)
    return math.copysign(math.inf, head) if abs(result) > rule.largest else result


@_inlined
def _halves(x: float) -> tuple[float, float]:
    spread = x * 134217729.0  # 2^27 + 1, Veltkamp's splitter
    high = spread - (spread - x)
    return high, x - high


def _round(x: Any, rule: Any) -> Any:
    """Round a carrier value. The sign of a zero result is the caller's to restore."""
    raise NotImplementedError("compiled code only")


def add(a: Any, b: Any, rule: Any) -> Any:
    """a ⊕ b, but for the sign of zero."""
    raise NotImplementedError("compiled code only")


def multiply(a: Any, b: Any, rule: Any) -> Any:
    """a ⊗ b, but for the sign of zero."""
    raise NotImplementedError("compiled code only")


def _choose_round(x: Any, rule: Any) -> Any:
    def shifted_finite(x: Any, rule: Any) -> Any:
        rounded = _shift(x, rule)
        return np.copysign(rule.overflow, x) if abs(rounded) > rule.largest else rounded

    def veltkamp(x: Any, rule: Any) -> Any:
        spread = x * rule.splitter
        return spread - (spread - x)

    return {
        Native: lambda x, rule: x,
        Shortened: lambda x, rule: _drop_bits(x, rule.dropped),
        Veltkamp: veltkamp,
        Shifted: lambda x, rule: _shift(x, rule) * rule.lift * rule.drop,
        ShiftedFinite: shifted_finite,
    }[rule.instance_class]


def _choose_add(a: Any, b: Any, rule: Any) -> Any:
    def compensated(a: Any, b: Any, rule: Any) -> Any:
        head = a + b
        if head == 0 or not math.isfinite(head):
            return head
        tail = b - (head - a) if abs(a) >= abs(b) else a - (head - b)
        return _settle(head, tail, 0, rule)

    if rule.instance_class is Compensated:
        return compensated
    return lambda a, b, rule: _round(a + b, rule)


def _choose_multiply(a: Any, b: Any, rule: Any) -> Any:
    def compensated(a: Any, b: Any, rule: Any) -> Any:
        if a == 0 or b == 0 or not (math.isfinite(a) and math.isfinite(b)):
            return a * b
        (left, left_scale), (right, right_scale) = math.frexp(a), math.frexp(b)
        (p, q), (r, s) = _halves(left), _halves(right)
        head = left * right
        tail = ((p * r - head) + p * s + q * r) + q * s  # Dekker's exact product
        return _settle(head, tail, left_scale + right_scale, rule)

    def veltkamp(a: Any, b: Any, rule: Any) -> Any:
        # A product has so few bits that only the first of these terms is rounded, at the format's
        # ulp. With `a` a weight, both brackets leave the loop.
        return (a * rule.splitter) * b - (a * (rule.splitter - np.float32(1))) * b

    special = {Compensated: compensated, Veltkamp: veltkamp}
    return special.get(rule.instance_class, lambda a, b, rule: _round(a * b, rule))


overload(_round, strict=False)(_choose_round)
overload(add, strict=False)(_choose_add)
overload(multiply, strict=False)(_choose_multiply)
