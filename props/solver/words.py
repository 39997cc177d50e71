"""Circuits on words, which are Z3 bit-vectors. They know nothing of floats."""

from functools import lru_cache
from typing import Any

import z3

Word = Any  # a Z3 bit-vector term
Bit = Any  # a Z3 formula


# z3's own If, And, Or, Not and Extract coerce their arguments, which takes longer than solving the
# small lemmas. These take ready terms, and Z3 still checks the sorts.
_CONTEXT = z3.main_ctx()


def choose(condition: Bit, a: Any, b: Any) -> Any:
    """`a` if the condition holds, else `b`. They are two words, or two formulas."""
    kind = z3.BoolRef if isinstance(a, z3.BoolRef) else z3.BitVecRef
    return kind(z3.Z3_mk_ite(_CONTEXT.ref(), condition.ast, a.ast, b.ast), _CONTEXT)


def _gate(make: Any, bits: tuple[Bit, ...]) -> Bit:
    c_array = z3.Ast * len(bits)
    operands = c_array(*(formula.ast for formula in bits))
    return z3.BoolRef(make(_CONTEXT.ref(), len(bits), operands), _CONTEXT)


def all_of(*bits: Bit) -> Bit:
    return _gate(z3.Z3_mk_and, bits)


def any_of(*bits: Bit) -> Bit:
    return _gate(z3.Z3_mk_or, bits)


def negated(condition: Bit) -> Bit:
    return z3.BoolRef(z3.Z3_mk_not(_CONTEXT.ref(), condition.ast), _CONTEXT)


def _slice(source: Word, high: int, low: int) -> Word:
    return z3.BitVecRef(z3.Z3_mk_extract(_CONTEXT.ref(), high, low, source.ast), _CONTEXT)


@lru_cache(maxsize=4096)
def word(value: int, width: int) -> Word:
    """A constant."""
    return z3.BitVecVal(value, width)


def bit(source: Word, place: int) -> Bit:
    """One bit as a formula. Negative places count from the top."""
    place %= source.size()
    single = _slice(source, place, place)
    return z3.BoolRef(z3.Z3_mk_eq(_CONTEXT.ref(), single.ast, word(1, 1).ast), _CONTEXT)


def as_word(condition: Bit, width: int = 1) -> Word:
    """1 if the condition holds, else 0."""
    return choose(condition, word(1, width), word(0, width))


def top(source: Word, count: int) -> Word:
    """The `count` most significant bits."""
    size = source.size()
    return _slice(source, size - 1, size - count)


def bottom(source: Word, count: int) -> Word:
    """The `count` least significant bits."""
    return _slice(source, count - 1, 0)


def padded(source: Word, width: int) -> Word:
    """Zeros appended below, up to `width`."""
    missing = width - source.size()
    return z3.Concat(source, word(0, missing)) if missing > 0 else source


def signed_to(source: Word, width: int) -> Word:
    """A signed number at another width, which must hold it."""
    if width > source.size():
        return z3.SignExt(width - source.size(), source)
    if width < source.size():
        return bottom(source, width)
    return source


def signed_width(*numbers: int) -> int:
    """The fewest bits that hold each of the numbers in two's complement."""
    magnitudes = [-number - 1 if number < 0 else number for number in numbers]
    return 1 + max(magnitudes).bit_length()


def with_sticky(source: Word, width: int) -> Word:
    """The leading `width` bits, the last of which is set if any bit from there on is."""
    if source.size() <= width:
        return padded(source, width)
    leading = top(source, width - 1)
    rest = bottom(source, source.size() - width + 1)
    return z3.Concat(leading, as_word(rest != 0))


def shift_right_sticky(source: Word, distance: Word) -> Word:
    """A right shift by an unsigned distance, which gathers the lost bits in the last one."""
    width = source.size()
    stages = min((width - 1).bit_length(), distance.size())
    lost = []
    for stage in reversed(range(stages)):
        step = 1 << stage
        taken = bit(distance, stage)
        lost.append(all_of(taken, bottom(source, step) != 0))
        source = choose(taken, z3.ZeroExt(step, top(source, width - step)), source)
    if stages < distance.size():
        shifts_all_out = top(distance, distance.size() - stages) != 0
        lost.append(all_of(shifts_all_out, source != 0))
        source = choose(shifts_all_out, word(0, width), source)
    return source | as_word(any_of(*lost), width)


def normalise(source: Word) -> tuple[Word, Word]:
    """A non-zero word shifted left until its top bit is set, and the unsigned distance."""
    width = source.size()
    distance_bits = [word(0, 1)]
    for stage in reversed(range((width - 1).bit_length())):
        step = 1 << stage
        top_is_zero = top(source, step) == 0
        source = choose(top_is_zero, padded(bottom(source, width - step), width), source)
        distance_bits.append(as_word(top_is_zero))
    return source, z3.Concat(distance_bits)


def partial_products(left: Word, right: Word) -> list[Word]:
    """`left` times the last 1, 2, ... bits of `right`, each built on the one before."""
    size = left.size()
    rows = [choose(bit(right, place), left, word(0, size)) for place in range(right.size())]
    totals = [z3.ZeroExt(1, rows[0])]
    for settled_bits, row in enumerate(rows[1:], start=1):  # no later row changes these low bits
        upper = z3.ZeroExt(1, top(totals[-1], size)) + z3.ZeroExt(1, row)
        totals.append(z3.Concat(upper, bottom(totals[-1], settled_bits)))
    return totals
