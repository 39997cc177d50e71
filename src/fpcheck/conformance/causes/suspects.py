"""The known faults, each in words. Where several fit a failure, the earlier one is named."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fpcheck.conformance.causes import faulty
from fpcheck.conformance.causes.faulty import Change, Cuts
from fpcheck.reference import Arithmetic, DeclaredEngine, Format, get_format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import flushed

_NARROW = tuple(map(get_format, ("bfloat16", "float16", "tf32", "float32")))
_READ_AS_ZERO = "subnormal inputs are read as zero"
_FLUSHED = "subnormal results are flushed to zero"
_READ_AND_FLUSHED = "subnormal inputs and results are flushed to zero"
_ROUNDED_TWICE = "a result is rounded twice, first to a wider type and then to the format"


class Suspect(NamedTuple):
    """`engine` adds the fault to a declaration that fixes every sum."""

    cause: str
    engine: Callable[[Arithmetic], DeclaredEngine]


def _changes_of_sums(fmt: Format, direction: Direction) -> Iterator[tuple[str, dict[str, Any]]]:
    the_sum = f"the {direction} sum"
    yield f"{the_sum} runs in reverse", {"order": "right-to-left"}
    yield f"{the_sum} runs left to right", {"order": "left-to-right"}
    yield f"{the_sum} fuses each product with its addition (FMA)", {"fma": True}
    yield f"{the_sum} rounds each product before it is added (no FMA)", {"fma": False}
    for wide in dict.fromkeys([fmt.name, "float32", "float64"]):
        yield f"{the_sum} is accumulated in {wide}", {"accumulator": wide}
        words = f"{the_sum} is accumulated in {wide}, from products rounded to {fmt}"
        yield words, {"accumulator": wide, "rounds_products": True}
        words = f"{the_sum} is accumulated in {wide}, and the bias added after rounding"
        yield words, {"accumulator": wide, "bias": "after-rounding"}
    for place, words in (
        ("first", "first"),
        ("last", "last"),
        ("after-rounding", "after rounding"),
    ):
        yield f"the bias is added {words}", {"bias": place}
    for order in ("pairwise", "pairwise(adjacent)", "pairwise(long-first)"):
        yield f"{the_sum} is pairwise", {"order": order}
    for size in (2**k for k in range(1, 13)):
        yield f"{the_sum} runs in blocks of {size}", {"order": f"blocks({size})"}
        if size <= 64:
            for options in ("", ", tree", ", fold", ", tail", ", tree, tail", ", fold, tail"):
                yield f"{the_sum} runs in {size} lanes", {"order": f"lanes({size}{options})"}


def _with_entry(entry: dict[str, Any], arithmetic: Arithmetic) -> DeclaredEngine:
    return faulty.Sound(replace(arithmetic, when=[*arithmetic.when, entry]))


def _with_habit(habit: dict[str, Any], arithmetic: Arithmetic) -> DeclaredEngine:
    return faulty.Sound(replace(arithmetic, **habit))


def _other_declarations(
    fmt: Format, direction: Direction, left_open: set[str]
) -> Iterator[Suspect]:
    for way in dict.fromkeys([direction, "forward"]):
        for cause, change in _changes_of_sums(fmt, way):
            if not left_open & change.keys():
                yield Suspect(cause, partial(_with_entry, change | {"direction": way}))
                yield Suspect(cause, partial(_with_entry, change))
    habits: dict[str, dict[str, Any]] = {
        _READ_AS_ZERO: {"flushes_subnormals": "inputs"},
        _FLUSHED: {"flushes_subnormals": "outputs"},
        _READ_AND_FLUSHED: {"flushes_subnormals": True},
        "subnormals are not flushed": {"flushes_subnormals": False},
        "overflow saturates at the largest value": {"saturates": True},
        "overflow does not saturate": {"saturates": False},
    }
    for cause, habit in habits.items():
        yield Suspect(cause, partial(_with_habit, habit))


def _flushing_at_the_edges(fmt: Format) -> Iterator[Suspect]:
    """A declaration flushes in every operation. A kernel may do so as it loads or stores alone."""
    flush = partial(flushed, fmt)
    loading = partial(faulty.Tampering, values=flush, weights=flush)
    yield Suspect(_READ_AS_ZERO, loading)
    yield Suspect(_READ_AS_ZERO, partial(loading, bias=flush))
    yield Suspect(_READ_AS_ZERO, partial(faulty.Tampering, values=flush))
    yield Suspect("subnormal weights are read as zero", partial(faulty.Tampering, weights=flush))
    yield Suspect(_FLUSHED, partial(faulty.Tampering, results=flush))
    yield Suspect(_READ_AND_FLUSHED, partial(loading, results=flush))


def _wrong_roundings(fmt: Format) -> Iterator[Suspect]:
    roundings: list[tuple[str, faulty.Rounding]] = [
        ("ties round away from zero, not to even", faulty.with_ties_away),
        ("results are truncated toward zero, not rounded to nearest", faulty.truncated),
    ]
    roundings += [(_ROUNDED_TWICE, partial(faulty.rounded_twice, first)) for first in _NARROW]
    for cause, rounding in roundings:
        for only_into in (None, fmt):
            yield Suspect(cause, partial(faulty.Misrounding, rounding, only_into))
    yield Suspect(_ROUNDED_TWICE, faulty.FusingInFloat64)
    for narrow in _NARROW:
        if narrow.mantissa_bits < fmt.mantissa_bits:
            name = "tf32" if narrow.name == "e8m10" else narrow.name
            truncated = partial(faulty.truncated, narrow)
            for cut in (narrow.round, truncated, partial(faulty.with_ties_away, narrow)):
                cause = f"the operands of each product are cut to {name}"
                yield Suspect(cause, partial(faulty.Tampering, values=cut, weights=cut))


def _lost_specials(fmt: Format) -> Iterator[Suspect]:
    top, inf = fmt.largest, np.inf

    def replacing(nan: float, above: float, below: float) -> Change:
        return partial(np.nan_to_num, nan=nan, posinf=above, neginf=below)

    for cause, change in {
        "NaN and ∞ inputs are read as 0": replacing(0, 0, 0),
        "NaN inputs are read as 0": replacing(0, inf, -inf),
        "infinite inputs are read as 0": replacing(np.nan, 0, 0),
        "NaN inputs are read as 0, and infinite ones as the largest value": replacing(0, top, -top),
    }.items():
        yield Suspect(cause, partial(faulty.Tampering, values=change))
    for cause, change in {
        "NaN results are turned into 0": replacing(0, inf, -inf),
        "NaN and infinite results are turned into 0": replacing(0, 0, 0),
        "NaN results are turned into 0, and overflow saturates": replacing(0, top, -top),
        "overflow saturates at the largest value": replacing(np.nan, top, -top),
        "infinite results have the wrong sign": replacing(np.nan, -inf, inf),
        "infinite results are all +∞": replacing(np.nan, inf, inf),
        "infinite results are turned into NaN": replacing(np.nan, np.nan, np.nan),
    }.items():
        yield Suspect(cause, partial(faulty.Tampering, results=change))
    yield Suspect(
        "zero weights are skipped, so 0⊗∞ and 0⊗NaN do not give NaN", faulty.SkippingZeros
    )


def _wrong_activations() -> Iterator[Suspect]:
    yield Suspect("σ′(0) is the slope on the right, as if ReLU′(0) were 1", faulty.RightSlope)
    cause = "σ′ is computed from the rounded output of σ, not from its input"
    yield Suspect(cause, faulty.SlopeFromOutput)
    yield Suspect("σ′ is evaluated at the output of σ, not at its input", faulty.SlopeAtOutput)
    yield Suspect("a gradient is masked where σ′ is 0, so ∞⊗0 gives 0 and not NaN", faulty.Masking)
    yield Suspect("σ turns NaN into 0", faulty.LosingNan)
    for engine in (faulty.SlopeFirst, faulty.SlopeOnUpstream, faulty.SlopeOnProducts):
        yield Suspect("σ′ is multiplied in before the backward sum, not after it", engine)


def _cuts_into(count: int) -> Iterator[Cuts]:
    """The three usual ways to deal terms into so many parts."""
    later = np.arange(1, count)
    yield lambda terms: later * (terms // count) + np.minimum(later, terms % count)
    yield lambda terms: later * -(-terms // count)
    yield lambda terms: later * (terms // count)


def _cuts_every(length: int) -> Cuts:
    return lambda terms: np.arange(length, terms, length)


def _after_whole_runs(length: int) -> Cuts:
    return lambda terms: np.array([terms - terms % length or terms])


def _only_first(length: int) -> Cuts:
    return lambda terms: np.array([length])


def _lost_terms(direction: Direction) -> Iterator[Suspect]:
    the_sum = f"the {direction} sum"
    yield Suspect("the bias is added twice", partial(faulty.Tampering, bias=lambda bias: 2 * bias))
    yield Suspect("the bias is left out", partial(faulty.Tampering, bias=np.zeros_like))
    for length in (2**k for k in range(13, 0, -1)):
        cause = f"{the_sum} drops the terms after its last whole run of {length}"
        yield Suspect(cause, partial(faulty.DroppingLastPart, direction, _after_whole_runs(length)))
    for length in (2**k for k in range(13, 0, -1)):
        cause = f"{the_sum} drops the terms after its first {length}"
        yield Suspect(cause, partial(faulty.DroppingLastPart, direction, _only_first(length)))
    cause = f"{the_sum} drops its last term"
    yield Suspect(
        cause, partial(faulty.DroppingLastPart, direction, lambda terms: np.array([terms - 1]))
    )
    for count in (2, 3, 4, 8, 16):
        for cuts in _cuts_into(count):
            cause = f"{the_sum} drops the last of {count} splits"
            yield Suspect(cause, partial(faulty.DroppingLastPart, direction, cuts))


def _narrow_parts(fmt: Format, wide: Format, direction: Direction) -> Iterator[Suspect]:
    splits = [cuts for count in (2, 3, 4, 8, 16) for cuts in _cuts_into(count)]
    splits += [_cuts_every(2**k) for k in range(4, 13)]
    for narrow in dict.fromkeys([fmt, *_NARROW[:2]]):
        if narrow.mantissa_bits < wide.mantissa_bits:
            cause = f"the {direction} sum is split, and its partial sums are rounded to {narrow}"
            for cuts in splits:
                for ways in ("parts", "totals", "parts and totals"):
                    yield Suspect(cause, partial(faulty.RoundingParts, cuts, narrow, ways))


def suspects(fmt: Format, wide: Format, direction: Direction, left_open: set[str]) -> list[Suspect]:
    """For sums in `wide`. `left_open` names the fields that the declaration leaves open."""
    return [
        *_other_declarations(fmt, direction, left_open),
        *_flushing_at_the_edges(fmt),
        *_wrong_roundings(fmt),
        *_wrong_activations(),
        *_lost_specials(fmt),
        *_lost_terms(direction),
        *_narrow_parts(fmt, wide, direction),
    ]
