"""The known faults, each in words. Where several fit a failure, the earlier one is named."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.causes import faulty
from fpcheck.conformance.causes.declarable import (
    OPERAND_MODES,
    Fields,
    any_split,
    narrower_operands,
    operand_cause,
)
from fpcheck.conformance.causes.faulty import Change, Cuts
from fpcheck.reference import Arithmetic, DeclaredEngine, Format, get_format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arithmetic.operations import flushed

_USUAL_TYPES = ("bfloat16", "float16", "tf32", "float32")
_SPLIT_COUNTS = (2, 3, 4, 8, 16)

_READ_AS_ZERO = "subnormal inputs are read as zero"
_FLUSHED = "subnormal results are flushed to zero"
_READ_AND_FLUSHED = "subnormal inputs and results are flushed to zero"
_SATURATES = "overflow saturates at the largest value"
_ROUNDED_TWICE = "a result is rounded twice, first to a wider type and then to the format"

_OUTPUT_MODES = {
    "nearest-away": "ties round away from zero, not to even",
    "toward-zero": "results are truncated toward zero, not rounded to nearest",
    "nearest-even": "results are rounded to nearest, with ties to even",
    "up": "results are rounded up",
    "down": "results are rounded down",
    "to-odd": "results are rounded to odd",
}

_SOME_FLUSHING = [{"flushes_subnormals": "sometimes"}]
_DECLARABLE: dict[str, list[Fields]] = {
    _READ_AS_ZERO: _SOME_FLUSHING,
    _FLUSHED: _SOME_FLUSHING,
    _READ_AND_FLUSHED: _SOME_FLUSHING,
}


class KnownFault(NamedTuple):
    """`engine` adds the fault to a declaration that fixes every sum.

    If the fault may be meant, `declarable` has fields that would allow it, the strictest first.
    """

    cause: str
    engine: Callable[[Arithmetic], DeclaredEngine]
    declarable: Sequence[Fields] = ()


def known_faults(
    fmt: Format, rules: Arithmetic, direction: Direction, open_fields: set[str]
) -> list[KnownFault]:
    """`open_fields` are those that the `rules` leave open, in which no choice is a fault."""
    accumulator, output = rules.accumulator_for(fmt), rules.output_for(fmt)
    return [
        *_other_summation(fmt, direction, open_fields),
        *_other_range_handling(),
        *_flushing_on_load_or_store(fmt, output),
        *_other_output(fmt, output),
        *_wrong_roundings(output),
        *_shortened_operands(fmt),
        *_wrong_activations(),
        *_lost_specials(fmt, output),
        *_wrong_bias(),
        *_lost_terms(direction),
        *_narrow_partial_sums(output, accumulator, direction),
    ]


def _tampering(cause: str, **changes: Change) -> KnownFault:
    def engine(arithmetic: Arithmetic) -> DeclaredEngine:
        return faulty.Tampering(arithmetic, **changes)

    return KnownFault(cause, engine, declarable=_DECLARABLE.get(cause, ()))


# Engines that are right for another declaration.


def _with_when_entry(entry: Fields, arithmetic: Arithmetic) -> DeclaredEngine:
    return faulty.Faultless(replace(arithmetic, when=[*arithmetic.when, entry]))


def _with_fields(fields: Fields, arithmetic: Arithmetic) -> DeclaredEngine:
    return faulty.Faultless(replace(arithmetic, **fields))


def _changes_of_sums(fmt: Format, direction: Direction) -> Iterator[tuple[str, Fields]]:
    the_sum = f"the {direction} sum"
    yield f"{the_sum} runs in reverse", {"order": "right-to-left"}
    yield f"{the_sum} runs left to right", {"order": "left-to-right"}
    yield f"{the_sum} fuses each product with its addition (FMA)", {"fma": True}
    yield f"{the_sum} rounds each product before it is added (no FMA)", {"fma": False}
    for name in dict.fromkeys([fmt.name, "float32", "float64"]):
        cause, fields = f"{the_sum} is accumulated in {name}", Fields(accumulator=name)
        yield cause, fields
        yield f"{cause}, from products rounded to {fmt}", fields | {"rounds_products": True}
        yield f"{cause}, and the bias added after rounding", fields | {"bias": "after-rounding"}
    yield "the bias is added first", {"bias": "first"}
    yield "the bias is added last", {"bias": "last"}
    yield "the bias is added after rounding", {"bias": "after-rounding"}
    for order in ("pairwise", "pairwise(adjacent)", "pairwise(long-first)"):
        yield f"{the_sum} is pairwise", {"order": order}
    for size in _powers_of_two(2, 4096):
        yield f"{the_sum} runs in blocks of {size}", {"order": f"blocks({size})"}
        if size <= 64:
            for options in ("", ", tree", ", fold", ", tail", ", tree, tail", ", fold, tail"):
                yield f"{the_sum} runs in {size} lanes", {"order": f"lanes({size}{options})"}


def _other_summation(
    fmt: Format, direction: Direction, open_fields: set[str]
) -> Iterator[KnownFault]:
    """A backward pass also runs forward sums, so its fault may be in either, or in both."""
    for faulty_direction in dict.fromkeys([direction, "forward"]):
        for cause, fields in _changes_of_sums(fmt, faulty_direction):
            if open_fields.isdisjoint(fields):
                in_one_direction = fields | {"direction": faulty_direction}
                yield KnownFault(cause, partial(_with_when_entry, in_one_direction))
                yield KnownFault(cause, partial(_with_when_entry, fields))


def _other_range_handling() -> Iterator[KnownFault]:
    changes: dict[str, Fields] = {
        _READ_AS_ZERO: {"flushes_subnormals": "inputs"},
        _FLUSHED: {"flushes_subnormals": "outputs"},
        _READ_AND_FLUSHED: {"flushes_subnormals": True},
        "subnormals are not flushed": {"flushes_subnormals": False},
        _SATURATES: {"saturates": True},
        "overflow does not saturate": {"saturates": False},
    }
    for cause, fields in changes.items():
        yield KnownFault(cause, partial(_with_fields, fields), _DECLARABLE.get(cause, [fields]))


# Rounding.


def _flushing_on_load_or_store(fmt: Format, output: Format) -> Iterator[KnownFault]:
    """A declaration flushes in every operation. A kernel may do so as it loads or stores alone."""
    flush, flush_output = partial(flushed, fmt), partial(flushed, output)
    yield _tampering(_READ_AS_ZERO, values=flush, weights=flush)
    yield _tampering(_READ_AS_ZERO, values=flush, weights=flush, bias=flush)
    yield _tampering(_READ_AS_ZERO, values=flush)
    yield _tampering("subnormal weights are read as zero", weights=flush)
    yield _tampering(_FLUSHED, results=flush_output)
    yield _tampering(_READ_AND_FLUSHED, values=flush, weights=flush, results=flush_output)


def _wrong_roundings(fmt: Format) -> Iterator[KnownFault]:
    roundings: list[tuple[str, faulty.Rounding]] = [
        (_OUTPUT_MODES["nearest-away"], faulty.with_ties_away),
        (_OUTPUT_MODES["toward-zero"], faulty.truncated),
        (_SATURATES, faulty.saturating_if_finite),
    ]
    for name in _USUAL_TYPES:
        roundings.append((_ROUNDED_TWICE, partial(faulty.rounded_twice, get_format(name))))
    for cause, rounding in roundings:
        for only_into in (None, fmt):
            yield KnownFault(cause, partial(faulty.Misrounding, rounding, only_into))
    yield KnownFault(_ROUNDED_TWICE, faulty.FusingInFloat64)


def _other_output(fmt: Format, output: Format) -> Iterator[KnownFault]:
    """The last rounding alone, in another mode or into a narrower format than the declared one."""
    for mode, cause in _OUTPUT_MODES.items():
        fields = {"output_rounding": mode}
        yield KnownFault(cause, partial(_with_fields, fields), declarable=[fields])
    for narrow in dict.fromkeys([fmt, get_format("float16"), get_format("bfloat16")]):
        if narrow.mantissa_bits < output.mantissa_bits:
            fields = {"output": narrow.name}
            cause = f"results are rounded to {narrow}, where {output} is expected"
            yield KnownFault(cause, partial(_with_fields, fields), declarable=[fields])
            yield KnownFault(cause, partial(faulty.Tampering, results=narrow.round), [fields])


def _shortened_operands(fmt: Format) -> Iterator[KnownFault]:
    for name in narrower_operands(fmt):
        for mode in OPERAND_MODES:
            cause, fields = operand_cause(name, mode), {"operands": name, "operand_rounding": mode}
            on_some_shapes = fields | {"operand_rounding": UNSPECIFIED}
            shorten = partial(get_format(name).round, mode=mode)
            engine = partial(faulty.Tampering, values=shorten, weights=shorten)
            yield KnownFault(cause, engine, declarable=[fields, on_some_shapes])
        yield _tampering(f"the weights are rounded to {name}", weights=get_format(name).round)


# Activations, ∞ and NaN.


def _wrong_activations() -> Iterator[KnownFault]:
    slope_too_early = "σ′ is multiplied in before the backward sum, not after it"
    for cause, engine in (
        ("σ′(0) is the slope on the right, as if ReLU′(0) were 1", faulty.RightSlope),
        ("σ′ is computed from the rounded output of σ, not from its input", faulty.SlopeFromOutput),
        ("σ′ is evaluated at the output of σ, not at its input", faulty.SlopeAtOutput),
        ("a gradient is masked where σ′ is 0, so ∞⊗0 gives 0 and not NaN", faulty.Masking),
        ("σ turns NaN into 0", faulty.LosingNan),
        (slope_too_early, faulty.SlopeOnWeights),
        (slope_too_early, faulty.SlopeOnUpstream),
        (slope_too_early, faulty.SlopeOnProducts),
    ):
        yield KnownFault(cause, engine)


def _replacing(nan: float = np.nan, posinf: float = np.inf, neginf: float = -np.inf) -> Change:
    return partial(np.nan_to_num, nan=nan, posinf=posinf, neginf=neginf)


def _lost_specials(fmt: Format, output: Format) -> Iterator[KnownFault]:
    nan_to_zero = _replacing(nan=0)
    all_to_zero = _replacing(nan=0, posinf=0, neginf=0)
    all_to_finite = _replacing(nan=0, posinf=fmt.largest, neginf=-fmt.largest)
    saturated = {"posinf": output.largest, "neginf": -output.largest}
    on_inputs = {
        "NaN and ∞ inputs are read as 0": all_to_zero,
        "NaN inputs are read as 0": nan_to_zero,
        "infinite inputs are read as 0": _replacing(posinf=0, neginf=0),
        "NaN inputs are read as 0, and infinite ones as the largest value": all_to_finite,
    }
    on_results = {
        "NaN results are turned into 0": nan_to_zero,
        "NaN and infinite results are turned into 0": all_to_zero,
        "NaN results are turned into 0, and overflow saturates": _replacing(nan=0, **saturated),
        _SATURATES: _replacing(**saturated),
        "infinite results have the wrong sign": _replacing(posinf=-np.inf, neginf=np.inf),
        "infinite results are all +∞": _replacing(neginf=np.inf),
        "infinite results are turned into NaN": _replacing(posinf=np.nan, neginf=np.nan),
    }
    for cause, change in on_inputs.items():
        yield _tampering(cause, values=change)
    for cause, change in on_results.items():
        yield _tampering(cause, results=change)
    cause = "zero weights are skipped, so 0⊗∞ and 0⊗NaN do not give NaN"
    yield KnownFault(cause, faulty.SkippingZeros)


# Parts of a sum.


def _powers_of_two(least: int, most: int) -> list[int]:
    return [2**exponent for exponent in range(least.bit_length() - 1, most.bit_length())]


def _splits_into(count: int) -> list[Cuts]:
    """The usual ways to split a sum into so many parts: evenly, with a short last or a long one."""
    later = np.arange(1, count)
    return [
        lambda terms: later * (terms // count) + np.minimum(later, terms % count),
        lambda terms: later * math.ceil(terms / count),
        lambda terms: later * (terms // count),
    ]


def _cuts_every(length: int) -> Cuts:
    return lambda terms: np.arange(length, terms, length)


def _cut_after_whole_runs(length: int) -> Cuts:
    """A sum that is shorter than one run stays whole."""
    return lambda terms: np.array([terms if terms < length else terms - terms % length])


def _cut_after_first(length: int) -> Cuts:
    return lambda terms: np.array([length])


def _wrong_bias() -> Iterator[KnownFault]:
    yield _tampering("the bias is added twice", bias=lambda bias: 2 * bias)
    yield _tampering("the bias is left out", bias=np.zeros_like)


def _lost_terms(direction: Direction) -> Iterator[KnownFault]:
    def dropping(what: str, cuts: Cuts) -> KnownFault:
        engine = partial(faulty.DroppingLastPart, direction, cuts)
        return KnownFault(f"the {direction} sum drops {what}", engine)

    longest_first = _powers_of_two(2, 8192)[::-1]
    for length in longest_first:
        what = f"the terms after its last whole run of {length}"
        yield dropping(what, _cut_after_whole_runs(length))
    for length in longest_first:
        yield dropping(f"the terms after its first {length}", _cut_after_first(length))
    yield dropping("its last term", lambda terms: np.array([terms - 1]))
    for count in _SPLIT_COUNTS:
        for cuts in _splits_into(count):
            yield dropping(f"the last of {count} splits", cuts)


def _narrow_partial_sums(
    fmt: Format, accumulator: Format, direction: Direction
) -> Iterator[KnownFault]:
    splits = [cuts for count in _SPLIT_COUNTS for cuts in _splits_into(count)]
    splits += [_cuts_every(length) for length in _powers_of_two(16, 4096)]
    for narrow in dict.fromkeys([fmt, get_format("bfloat16"), get_format("float16")]):
        if narrow.mantissa_bits >= accumulator.mantissa_bits:
            continue
        cause = f"the {direction} sum is split, and its partial sums are rounded to {narrow}"
        types = [(narrow, None), (None, narrow), (narrow, narrow)]
        for cuts, (part_type, total_type) in product(splits, types):
            engine = partial(faulty.RoundingParts, cuts, part_type, total_type)
            yield KnownFault(cause, engine, declarable=[any_split(narrow.name)])
