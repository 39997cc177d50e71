"""The compiled loops that find and measure the differences in a block of results.

They name no kinds. `digests` asks the `Classifier` for those.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference import Format
from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.rounding import inlined
from fpcheck.reference.arrays import Floats, Integers, Mask

Codes = NDArray[np.int32]

TRAITS = 8  # the number of codes that `measure` gives
CHAMPIONS = 4  # for each label: by ulps, absolute error, relative error, and large absolute error


class Spacing(NamedTuple):
    """Where the values of a format lie among those of float64."""

    least_normal: float
    least_normal_bits: int
    largest: float
    largest_ordinal: int
    mantissa_bits: int


def spacing_of(fmt: Format) -> Spacing:
    return Spacing(
        least_normal=2.0**fmt.emin,
        least_normal_bits=int(np.float64(2.0**fmt.emin).view(np.int64)),
        largest=fmt.largest,
        largest_ordinal=fmt.largest_ordinal,
        mantissa_bits=fmt.mantissa_bits,
    )


class Errors(NamedTuple):
    """Some places of a block in ascending order, and the size of the error at each."""

    places: Integers
    ulps: Floats
    absolute: Floats
    relative: Floats

    def first(self, count: int) -> "Errors":
        return Errors(*(column[:count] for column in self))  # type: ignore[arg-type]


@inlined
def _bits(number: float) -> Any:
    return np.float64(number).view(np.int64)


@inlined
def _differs(got: float, expected: float) -> Any:
    return (_bits(got) != _bits(expected)) & (expected == expected)


@inlined
def _ordinal(value: float, spacing: Spacing) -> Any:
    """Adding the least normal value to a subnormal one gives it the mantissa of a normal one."""
    size = abs(value)
    is_subnormal = size < spacing.least_normal
    normal = size + spacing.least_normal if is_subnormal else size
    steps = (_bits(normal) - spacing.least_normal_bits) >> (52 - spacing.mantissa_bits)
    steps += 0 if is_subnormal else 1 << spacing.mantissa_bits
    steps = min(steps, spacing.largest_ordinal + 1)  # which is that of ∞
    return -steps if value < 0 else steps


@inlined
def _needs_rounding(value: float, spacing: Spacing) -> Any:
    size = abs(value)
    shift = spacing.least_normal if size < spacing.least_normal else 0.0
    normal = size + shift
    has_more_bits = (_bits(normal) & ((1 << (52 - spacing.mantissa_bits)) - 1)) != 0
    is_off_grid = has_more_bits | (normal - shift != size) | (size > spacing.largest)
    return is_off_grid & (size < math.inf)


@compiled
def count_outcomes(got: Floats, expected: Floats, spacing: Spacing) -> tuple[int, int, int]:
    """How many results differ, how many have no expected one, and how many need rounding."""
    different = undefined = unrounded = 0
    for place in range(len(got)):
        different += _differs(got[place], expected[place])
        undefined += expected[place] != expected[place]
    if different or undefined:
        for place in range(len(got)):
            unrounded += _needs_rounding(got[place], spacing)
    return different, undefined, unrounded


@compiled
def collect(
    got: Floats, expected: Floats, places: Integers, got_there: Floats, expected_there: Floats
) -> None:
    """Copy out the differences. Each output needs room for one more than there are."""
    count = np.uint64(0)
    for place in range(len(got)):  # this has no jump, which the processor would often guess wrong
        places[count] = place
        got_there[count] = got[place]
        expected_there[count] = expected[place]
        count += np.uint64(_differs(got[place], expected[place]))


@compiled
def measure(
    got: Floats,
    expected: Floats,
    spacing: Spacing,
    max_ulps: float,
    atol: float,
    errors: Errors,
    codes: Codes,
) -> None:
    """The sizes of each error. Its code says if it is 0, beyond `max_ulps`, or within `atol`."""
    _, ulps, absolute, relative = errors
    for index in range(len(got)):
        steps = abs(_ordinal(got[index], spacing) - _ordinal(expected[index], spacing))
        ulps[index] = steps if got[index] == got[index] else math.inf
    for index in range(len(got)):
        error = abs(got[index] - expected[index])
        absolute[index] = error if error == error else math.inf
    for index in range(len(got)):
        share = np.divide(absolute[index], abs(expected[index]))
        share = share if share == share else math.inf
        relative[index] = share if absolute[index] > 0 else 0.0
    for index in range(len(got)):
        error = absolute[index]
        codes[index] = (error == 0) + 2 * (ulps[index] > max_ulps) + 4 * (error <= atol)


@compiled
def add_position(values: Floats, landmarks: Floats, weight: int, codes: Codes) -> None:
    """Add `weight` to a code twice for each landmark below its value, and once for an equal one."""
    for landmark in landmarks:
        for index in range(len(values)):
            value = values[index]
            codes[index] += (weight if value > landmark else 0) + (
                weight if value >= landmark else 0
            )


@compiled
def mark_jumps(
    got: Floats, expected: Floats, spacing: Spacing, max_ulps: float, steps: Floats, marks: Mask
) -> None:
    """Mark where the kernel moves by more than `max_ulps`, unless the function moves that way too.

    Entry i is for the move from place i to place i + 1. `steps` gets its length in ulps.
    """
    for index in range(len(got) - 1):
        got_before, got_after = got[index], got[index + 1]
        before, after = expected[index], expected[index + 1]
        step = float(_ordinal(got_after, spacing) - _ordinal(got_before, spacing))
        is_finite = (abs(got_before) < math.inf) & (abs(got_after) < math.inf)
        is_finite &= (abs(before) < math.inf) & (abs(after) < math.inf)
        is_against = ((step > max_ulps) & (after <= before)) | (
            (-step > max_ulps) & (after >= before)
        )
        steps[index] = step
        marks[index] = is_finite & is_against


@compiled
def gather(
    errors: Errors,
    labels: Codes,
    large: tuple[float, float],
    later_wins: bool,
    least_gaps: Integers,
    counts: Integers,
    champions: Integers,
    runs: Integers,
) -> int:
    """Find the champions and the runs of each label that `counts` has.

    An error is `large` if it reaches both an absolute and a relative size. A row of `runs` gets a
    label, a first place and a last one. A run goes on over a gap of up to its label's `least_gaps`.
    This returns the number of runs.
    """
    places, ulps, absolute, relative = errors
    run_count = 0
    for label in range(len(counts)):
        if counts[label] == 0:
            continue
        most_ulps = most_absolute = most_relative = most_large = -1.0
        by_ulps = by_absolute = by_relative = by_large = 0
        last = -(2**62)
        for index in range(len(places)):
            if labels[index] != label:
                continue
            place, error = places[index], absolute[index]
            if _wins(ulps[index], most_ulps, later_wins):
                most_ulps, by_ulps = ulps[index], place
            if _wins(error, most_absolute, later_wins):
                most_absolute, by_absolute = error, place
            if relative[index] > most_relative:
                most_relative, by_relative = relative[index], place
            is_large = (error >= large[0]) & (relative[index] >= large[1])
            if is_large & _wins(error, most_large, later_wins):
                most_large, by_large = error, place
            if place - last > least_gaps[label]:
                runs[run_count, 0] = label
                runs[run_count, 1] = place
                run_count += 1
            runs[run_count - 1, 2] = last = place
        champions[label, 0] = by_ulps
        champions[label, 1] = by_absolute
        champions[label, 2] = by_relative
        champions[label, 3] = by_large
    return run_count


@inlined
def _wins(size: float, most: float, later_wins: bool) -> Any:
    return (size > most) | (later_wins & (size == most))


@compiled
def look_up(table: Codes, codes: Codes, labels: Codes, counts: Integers) -> None:
    """The label of each code, and how many have each label."""
    for index in range(len(codes)):
        label = table[np.uint32(codes[index])]
        labels[index] = label
        counts[np.uint32(label)] += 1
