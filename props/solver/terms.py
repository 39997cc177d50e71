"""Z3 terms that are quick to build.

z3's own operators coerce their arguments and ask the library for each width, which takes longer
than solving the small lemmas. These take ready terms, and Z3 still checks the sorts.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeVar, cast

import z3

_CONTEXT = z3.main_ctx()
_HANDLE = _CONTEXT.ref()


class Bit(z3.BoolRef):  # type: ignore[misc]
    """A formula. One that is the negation of another keeps that as `opposite`."""

    def __init__(self, ast: Any, opposite: "Bit | None" = None) -> None:
        super().__init__(ast, _CONTEXT)
        self.opposite = opposite

    def __and__(self, other: Any) -> Any:
        return all_of(self, other) if isinstance(other, Bit) else super().__and__(other)

    def __or__(self, other: Any) -> Any:
        return any_of(self, other) if isinstance(other, Bit) else super().__or__(other)

    def __invert__(self) -> "Bit":
        return negated(self)


class Word(z3.BitVecRef):  # type: ignore[misc]
    """A bit-vector. Its order is the signed one, and an integer beside it takes its width."""

    __hash__ = z3.BitVecRef.__hash__

    def __init__(self, ast: Any, width: int) -> None:
        super().__init__(ast, _CONTEXT)
        self._width = width

    def size(self) -> int:
        return self._width

    def _apply(self, make: Any, other: "Word | int") -> Any:
        operand = word(other, self._width) if isinstance(other, int) else other
        return make(_HANDLE, self.ast, operand.ast)

    def __add__(self, other: "Word | int") -> "Word":
        return Word(self._apply(z3.Z3_mk_bvadd, other), self._width)

    def __sub__(self, other: "Word | int") -> "Word":
        return Word(self._apply(z3.Z3_mk_bvsub, other), self._width)

    def __and__(self, other: "Word | int") -> "Word":
        return Word(self._apply(z3.Z3_mk_bvand, other), self._width)

    def __or__(self, other: "Word | int") -> "Word":
        return Word(self._apply(z3.Z3_mk_bvor, other), self._width)

    def __xor__(self, other: "Word | int") -> "Word":
        return Word(self._apply(z3.Z3_mk_bvxor, other), self._width)

    def __lshift__(self, other: "Word | int") -> "Word":
        return Word(self._apply(z3.Z3_mk_bvshl, other), self._width)

    def __rshift__(self, other: "Word | int") -> "Word":
        """Zeros come in at the top."""
        return Word(self._apply(z3.Z3_mk_bvlshr, other), self._width)

    def __invert__(self) -> "Word":
        return Word(z3.Z3_mk_bvnot(_HANDLE, self.ast), self._width)

    def __eq__(self, other: "Word | int") -> Bit:  # type: ignore[override]
        return Bit(self._apply(z3.Z3_mk_eq, other))

    def __ne__(self, other: "Word | int") -> Bit:  # type: ignore[override]
        return negated(self == other)

    def __lt__(self, other: "Word | int") -> Bit:
        return Bit(self._apply(z3.Z3_mk_bvslt, other))

    def __gt__(self, other: "Word | int") -> Bit:
        return Bit(self._apply(z3.Z3_mk_bvsgt, other))

    def __le__(self, other: "Word | int") -> Bit:
        return negated(self > other)

    def __ge__(self, other: "Word | int") -> Bit:
        return negated(self < other)

    def exceeds_unsigned(self, other: "Word | int") -> Bit:
        return Bit(self._apply(z3.Z3_mk_bvugt, other))


Term = TypeVar("Term", bound=Bit | Word)

TRUE, FALSE = Bit(z3.Z3_mk_true(_HANDLE)), Bit(z3.Z3_mk_false(_HANDLE))


def truth(value: bool) -> Bit:
    return TRUE if value else FALSE


def free_bit(name: str) -> Bit:
    variable = z3.Bool(name)
    return Bit(variable.ast)


def free_word(name: str, width: int) -> Word:
    variable = z3.BitVec(name, width)
    return Word(variable.ast, width)


@lru_cache(maxsize=4096)
def word(value: int, width: int) -> Word:
    """A constant."""
    constant = z3.BitVecVal(value, width)
    return Word(constant.ast, width)


def identity(term: Bit | Word) -> int:
    """Equal terms have the same one, for as long as one of them is kept."""
    address: int = term.ast.value
    return address


def _gate(make: Any, bits: Sequence[Bit], neutral: Bit, decisive: Bit) -> Bit:
    operands = []
    for formula in bits:
        if formula is decisive:
            return decisive
        if formula is not neutral:
            operands.append(formula)
    if len(operands) < 2:
        return operands[0] if operands else neutral
    c_array = z3.Ast * len(operands)
    return Bit(make(_HANDLE, len(operands), c_array(*[formula.ast for formula in operands])))


def all_of(*bits: Bit) -> Bit:
    return _gate(z3.Z3_mk_and, bits, neutral=TRUE, decisive=FALSE)


def any_of(*bits: Bit) -> Bit:
    return _gate(z3.Z3_mk_or, bits, neutral=FALSE, decisive=TRUE)


def negated(condition: Bit) -> Bit:
    if condition is TRUE or condition is FALSE:
        return truth(condition is FALSE)
    if condition.opposite is not None:
        return condition.opposite
    return Bit(z3.Z3_mk_not(_HANDLE, condition.ast), opposite=condition)


def differ(a: Bit, b: Bit) -> Bit:
    """Negations are taken outside, so that a sum and that of the negated terms share an adder."""
    if a.opposite is not None:
        return negated(differ(a.opposite, b))
    if b.opposite is not None:
        return negated(differ(a, b.opposite))
    return Bit(z3.Z3_mk_xor(_HANDLE, a.ast, b.ast))


def choose(condition: Bit, a: Term, b: Term) -> Term:
    """`a` if the condition holds, else `b`. They are two words, or two formulas."""
    if condition is TRUE or identity(a) == identity(b):
        return a
    if condition is FALSE:
        return b
    chosen = z3.Z3_mk_ite(_HANDLE, condition.ast, a.ast, b.ast)
    return cast(Term, Word(chosen, a.size()) if isinstance(a, Word) else Bit(chosen))


def extract(source: Word, high: int, low: int) -> Word:
    """The bits from place `high` down to place `low`."""
    width = high - low + 1
    if width == source.size():
        return source
    return Word(z3.Z3_mk_extract(_HANDLE, high, low, source.ast), width)


def joined(first: Word, *others: Word) -> Word:
    """The words side by side, the first on top."""
    for other in others:
        first = Word(z3.Z3_mk_concat(_HANDLE, first.ast, other.ast), first.size() + other.size())
    return first


def sign_extended(source: Word, width: int) -> Word:
    return Word(z3.Z3_mk_sign_ext(_HANDLE, width - source.size(), source.ast), width)
