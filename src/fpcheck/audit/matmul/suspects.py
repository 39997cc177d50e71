"""The known ways to get a matmul's arithmetic wrong. Where several fit, the earlier is named."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.matmul.calls import Call
from fpcheck.audit.matmul.judging import Judge
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.reference import Arithmetic, BadInput, Format
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import holds, read_declaration
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.units import UNITS, named_arithmetic, units_like
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arithmetic.operations import flushed
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls.allowed import usual_arithmetic

Fields = dict[str, Any]  # of a declaration
Change = Callable[[Floats], Floats]
Prediction = Callable[[Call], Bounds]

_USUAL_TYPES = ("float32", "tf32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
_OPERAND_MODES: tuple[RoundingMode, ...] = ("nearest-even", "toward-zero", "nearest-away")
_MODES: dict[RoundingMode, str] = {
    "nearest-even": "rounded to {}",
    "toward-zero": "cut toward zero to {}",
    "nearest-away": "rounded to {} with ties away from zero",
    "up": "rounded up to {}",
    "down": "rounded down to {}",
    "to-odd": "rounded to odd in {}",
}


class Suspect(NamedTuple):
    """`predict` gives what a kernel with this fault may return, for a call's distinct sums.

    It must account for every wrong result and, if it `is_a_whole_model`, for every right one too.
    Each of `remedies` is a change of the declaration that may admit the fault.
    """

    kind: Kind
    words: str
    predict: Prediction
    remedies: Sequence[Fields] = ()
    is_a_whole_model: bool = False


def amended(arithmetic: Arithmetic, fields: Fields, fmt: Format) -> Arithmetic | None:
    """None if the result would contradict itself. A `unit` replaces the whole declaration."""
    stated = {"output": arithmetic.output} if "unit" in fields else arithmetic.as_dict()
    try:
        return read_declaration(stated | fields, fmt)
    except BadInput:
        return None


def exact_suspects(judge: Judge) -> Iterator[Suspect]:
    """Those that say just what a wrong result is."""
    yield from _narrow_operands(judge)
    yield from _flushing(judge)
    yield from _ends_of_the_range(judge)
    yield from _last_roundings(judge)


def rounded_products(judge: Judge) -> Iterator[Suspect]:
    """This allows what a slightly narrow sum gives too, so that is to be ruled out first."""
    words = f"each product is rounded to {judge.format} before it is added"
    yield from _declared(judge, Kind.ROUNDED_PRODUCTS, words, {"rounds_products": True})


def _declared(
    judge: Judge, kind: Kind, words: str, *remedies: Fields, is_a_whole_model: bool = False
) -> Iterator[Suspect]:
    """The suspect that follows the first remedy, if that makes another declaration."""
    other = amended(judge.arithmetic, remedies[0], judge.format)
    if other not in (None, judge.arithmetic):
        predict = replace(judge, arithmetic=other).allowed
        yield Suspect(
            kind=kind,
            words=words,
            predict=predict,
            remedies=remedies,
            is_a_whole_model=is_a_whole_model,
        )


def _changing_operands(judge: Judge, change: Change) -> Iterator[tuple[str, Prediction]]:
    """Predictions for a change to one operand or to both, each with the words for which."""

    def of_a(call: Call) -> Call:
        return replace(call, rows=change(call.rows))

    def of_b(call: Call) -> Call:
        return replace(call, columns=change(call.columns))

    yield "a", lambda call: judge.allowed(of_a(call))
    yield "b", lambda call: judge.allowed(of_b(call))
    yield "a and b", lambda call: judge.allowed(of_a(of_b(call)))


def _changing_results(judge: Judge, change: Change) -> Prediction:
    """`change` must keep the order of the numbers in a range."""

    def predict(call: Call) -> Bounds:
        allowed = judge.allowed(call)
        low, high = (change(np.where(allowed.is_nan, np.nan, end)) for end in allowed)
        return Bounds(low, high).nan_where(np.isnan(low)).open_where(allowed.is_open)

    return predict


# Operands.


def _narrow_operands(judge: Judge) -> Iterator[Suspect]:
    fmt = judge.format
    as_given = amended(
        judge.arithmetic, {"operands": None, "operand_rounding": "nearest-even"}, fmt
    )
    if as_given is None:  # the accumulator holds only the declared operands
        return
    for name, mode in product(_USUAL_TYPES, _OPERAND_MODES):
        narrow = get_format(name)
        if holds(narrow, fmt):
            continue
        remedies = [{"operands": name, "operand_rounding": way} for way in (mode, UNSPECIFIED)]
        shorten = partial(_shortened, fmt, narrow, mode)
        for which, predict in _changing_operands(replace(judge, arithmetic=as_given), shorten):
            words = f"the numbers of {which} are {_MODES[mode].format(name)}"
            yield Suspect(
                kind=Kind.NARROW_OPERANDS, words=words, predict=predict, remedies=remedies
            )


def _shortened(fmt: Format, narrow: Format, mode: RoundingMode, numbers: Floats) -> Floats:
    return fmt.round(narrow.round(numbers, mode))


# The ends of the range.


def _flushing(judge: Judge) -> Iterator[Suspect]:
    kind = Kind.FLUSHED_SUBNORMALS
    ways: list[bool | str] = ["sometimes"]
    if judge.arithmetic.fixes_sums:
        ways = ["inputs", "outputs", True]
    remedies = [{"flushes_subnormals": way} for way in ways]
    for which, predict in _changing_operands(judge, partial(flushed, judge.format)):
        yield Suspect(
            kind=kind,
            words=f"subnormal numbers of {which} are read as 0",
            predict=predict,
            remedies=remedies,
        )
    predict = _changing_results(judge, partial(flushed, judge.output))
    yield Suspect(
        kind=kind, words="subnormal results are flushed to 0", predict=predict, remedies=remedies
    )
    words = "subnormal numbers are flushed to 0, as operands or along the way"
    for remedy in remedies:
        yield from _declared(judge, kind, words, remedy)


def _replacing(*, nan: float = np.nan, posinf: float = np.inf, neginf: float = -np.inf) -> Change:
    return partial(np.nan_to_num, nan=nan, posinf=posinf, neginf=neginf)


def _ends_of_the_range(judge: Judge) -> Iterator[Suspect]:
    largest = judge.output.largest
    words = f"results beyond {judge.output} stop at its largest value"
    clipped = _changing_results(judge, _replacing(posinf=largest, neginf=-largest))
    yield Suspect(
        kind=Kind.SATURATION, words=words, predict=clipped, remedies=[{"saturates": True}]
    )
    yield from _declared(judge, Kind.SATURATION, words, {"saturates": True})

    all_to_zero = _replacing(nan=0, posinf=0, neginf=0)
    all_to_finite = _replacing(nan=0, posinf=largest, neginf=-largest)
    on_results = [
        (Kind.LOST_NAN, "NaN results are turned into 0", _replacing(nan=0)),
        (Kind.LOST_NAN, "NaN and infinite results are turned into 0", all_to_zero),
        (Kind.LOST_NAN, "NaN becomes 0, and ∞ the largest value", all_to_finite),
        (
            Kind.LOST_INFINITY,
            "infinite results have the wrong sign",
            _replacing(posinf=-np.inf, neginf=np.inf),
        ),
        (
            Kind.LOST_INFINITY,
            "infinite results are turned into NaN",
            _replacing(posinf=np.nan, neginf=np.nan),
        ),
    ]
    for kind, words, change in on_results:
        yield Suspect(kind=kind, words=words, predict=_changing_results(judge, change))
    for what, change in (("NaN", _replacing(nan=0)), ("each NaN or ∞", all_to_zero)):
        for which, predict in _changing_operands(judge, change):
            yield Suspect(
                kind=Kind.LOST_NAN, words=f"in {which}, {what} is read as 0", predict=predict
            )

    words = "a sum with an infinite operand becomes NaN, as when padding multiplies it by 0"
    predict = partial(_nan_from_infinity, judge)
    yield Suspect(
        kind=Kind.SPURIOUS_NAN, words=words, predict=predict, remedies=[{"nan_from_infinity": True}]
    )


def _nan_from_infinity(judge: Judge, call: Call) -> Bounds:
    has_infinity = np.logical_or.outer(
        np.isinf(call.rows).any(axis=1), np.isinf(call.columns).any(axis=0)
    )
    return judge.allowed(call).nan_where(has_infinity)


# The last rounding.


def _last_roundings(judge: Judge) -> Iterator[Suspect]:
    output = judge.output
    for mode, rounded in _MODES.items():
        words = f"results are {rounded.format(output)}"
        yield from _declared(judge, Kind.OUTPUT_ROUNDING, words, {"output_rounding": mode})

    accumulator = judge.arithmetic.accumulator_for(judge.format)
    for name in _USUAL_TYPES:
        first = get_format(name)
        if first != output and not holds(first, accumulator):
            words = f"results are rounded to {name}, and from there to {output}"
            yield Suspect(
                kind=Kind.DOUBLE_ROUNDING,
                words=words,
                predict=partial(_rounded_twice, judge, first),
            )


def _rounded_twice(judge: Judge, first: Format, call: Call) -> Bounds:
    accumulator = judge.arithmetic.accumulator_for(judge.format)
    into_first = replace(judge.arithmetic, accumulator=accumulator.name, output=first.name)
    return _changing_results(replace(judge, arithmetic=into_first), judge.output.round)(call)


# Other ways to sum.


def whole_models(judge: Judge) -> Iterator[Suspect]:
    """The models of cards. Each gives every result to the bit."""
    fmt, seen = judge.format, set()
    for unit in UNITS:
        with suppress(BadInput):  # the card has no instruction for this format
            card, accumulator = unit.cards[0], get_format(unit.accumulator)
            model = named_arithmetic(card, fmt, output=judge.output, accumulator=accumulator)
            if model not in seen:
                seen.add(model)
                cards = ", ".join(units_like(model, fmt) or [card])
                words = f"it sums like the matrix unit of {cards}, in {accumulator}"
                fields = {"unit": card, "accumulator": accumulator.name}
                remedies = [fields, fields | {"order": UNSPECIFIED}]
                yield from _declared(
                    judge, Kind.TENSOR_CORE, words, *remedies, is_a_whole_model=True
                )


def other_orders(judge: Judge) -> Iterator[Suspect]:
    """These allow much, so they are the last to be tried."""
    if not judge.arithmetic.fixes_sums:
        return
    usual = usual_arithmetic(judge.format, output=judge.output).accumulator
    any_order = {"order": UNSPECIFIED, "fma": UNSPECIFIED}
    changes: dict[str, Fields] = {
        "its products are fused with their additions (FMA)": {"fma": True},
        "its products are rounded before they are added (no FMA)": {"fma": False},
        "it sums from right to left": {"order": "right-to-left"},
        "it sums pairwise": {"order": "pairwise"},
        f"it sums in {usual}, in another way than declared": any_order | {"accumulator": usual},
        "it sums in another order or precision than declared": any_order,
    }
    for words, fields in changes.items():
        yield from _declared(judge, Kind.OTHER_ORDER, words, fields, is_a_whole_model=True)


def narrow_sums(judge: Judge, bits: int) -> Suspect:
    """Some part of a sum was seen to keep only that many significant bits."""
    names = [name for name in _USUAL_TYPES if get_format(name).mantissa_bits == bits - 1]
    store = names[-1] if names else f"e8m{bits - 1}"
    words = f"a sum, or a part of one, is kept to {bits} significant bits"
    if names:
        words += f", as in {store}"
    remedies = [{"split_k": UNSPECIFIED, "partials": store}, {"accumulator": store}]
    return Suspect(
        kind=Kind.NARROW_SUMS,
        words=words,
        predict=partial(_summed_in, judge, get_format(store)),
        remedies=remedies,
    )


def _summed_in(judge: Judge, store: Format, call: Call) -> Bounds:
    """Wide enough for a store that is cut and not rounded, after every term."""
    sizes = np.abs(call.rows) @ np.abs(call.columns)
    terms = (call.rows != 0).astype(float) @ (call.columns != 0)
    error = terms * (sizes * 2.0**-store.mantissa_bits + store.smallest)
    total = call.rows @ call.columns
    low, high = judge.output.round(total - error), judge.output.round(total + error)
    return Bounds(low, high).open_where(~(sizes < store.largest))
