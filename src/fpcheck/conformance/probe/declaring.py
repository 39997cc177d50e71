"""From the size ranges that the probe found to a declaration: one scheme, and its exceptions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fpcheck.conformance.probe.schemes import UNKNOWN, Scheme
from fpcheck.conformance.probe.size_ranges import SizeRange
from fpcheck.reference import Arithmetic

# Each size of batch that is probed, and the (least, most) sizes that it is taken to stand for.
BATCHES = {1: (1, 1), 4: (2, 8), 40: (9, None)}
_ANY_SIZE = (1, None)

WhenEntry = dict[str, Any]  # one entry of `Arithmetic.when`


def is_regular(ranges: Sequence[SizeRange]) -> bool:
    """Whether every range is explained, and the scheme changes at most once as sums get longer.

    Where it changes more often, the lengths that were tried have seldom shown the whole pattern.
    """
    counts = Counter((size_range.direction, size_range.batch) for size_range in ranges)
    is_explained = all(size_range.scheme != UNKNOWN for size_range in ranges)
    return is_explained and max(counts.values()) <= 2


def declare_schemes(base: Arithmetic, ranges: Sequence[SizeRange]) -> Arithmetic:
    """`base` with the scheme that has the fewest exceptions, and a `when` entry for each."""
    forward = [size_range.scheme for size_range in ranges if size_range.direction == "forward"]
    exceptions = {scheme: _exceptions_to(scheme, ranges) for scheme in dict.fromkeys(forward[::-1])}
    main = min(exceptions, key=lambda scheme: len(exceptions[scheme]))

    entries = [_entry_for(size_range, main) for size_range in exceptions[main]]
    entries = _join_adjacent_batches(entries)
    entries = [_without_unlimited_sizes(entry) for entry in entries]
    entries = _join_directions(entries)
    return replace(main.applied_to(base), when=[*base.when, *entries])


def _exceptions_to(scheme: Scheme, ranges: Sequence[SizeRange]) -> list[SizeRange]:
    in_direction = {"forward": scheme, "backward": scheme._replace(bias="last")}  # it has no bias
    return [
        size_range
        for size_range in ranges
        if not size_range.allows(in_direction[size_range.direction])
    ]


def _entry_for(size_range: SizeRange, main: Scheme) -> WhenEntry:
    """The sums of the range, and the fields in which its scheme differs from the main one."""
    scheme = size_range.scheme
    entry: WhenEntry = {
        "direction": size_range.direction,
        "terms": (size_range.first, size_range.last),
        "batch": BATCHES[size_range.batch],
    }
    if scheme.order != main.order:
        entry["order"] = scheme.order
    if scheme.bias != main.bias and size_range.direction == "forward":
        entry["bias"] = scheme.bias
    if scheme.fma != main.fma:
        entry["fma"] = scheme.fma
    return entry


def _without(entry: WhenEntry, left_out: str) -> WhenEntry:
    return {key: value for key, value in entry.items() if key != left_out}


def _join_adjacent_batches(entries: Sequence[WhenEntry]) -> list[WhenEntry]:
    """Entries that are alike but for their batches, such as (1, 1) and (2, 8), become one."""
    joined: list[WhenEntry] = []
    for entry in entries:
        least, most = entry["batch"]
        for earlier in joined:
            earlier_least, earlier_most = earlier["batch"]
            is_alike = _without(earlier, "batch") == _without(entry, "batch")
            if is_alike and earlier_most == least - 1:
                earlier["batch"] = (earlier_least, most)
                break
        else:
            joined.append(dict(entry))
    return joined


def _without_unlimited_sizes(entry: WhenEntry) -> WhenEntry:
    return {key: value for key, value in entry.items() if value != _ANY_SIZE}


def _join_directions(entries: list[WhenEntry]) -> list[WhenEntry]:
    """A single exception that holds in both directions needs one entry."""
    if [entry["direction"] for entry in entries] != ["forward", "backward"]:
        return entries
    forward, backward = (_without(entry, "direction") for entry in entries)
    return [forward] if forward == backward else entries
