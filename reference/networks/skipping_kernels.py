"""The compiled loops of `remnants` and `skipping`. They hold every format in float64."""

from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.rounding import Rule, add, inlined, multiply
from fpcheck.reference.arrays import AnyArray

# The columns of `Cells.maxima`.
_MINUS_VALUE, _VALUE, _SLOPE_SIZE, _SLOPE_IS_UNSIGNED, _SLOPE_IS_SIGNED = range(5)

# A term whose source is `CONSTANT` is its weight. One whose source is `_FIRST_RUN - k` is run k,
# and its weight is the run's *reach*: a bound on how far the run moves any sum.
CONSTANT, _FIRST_RUN = -1, -2

# The columns of `Runs.links`: a run's terms, and where to go on after the run that is being added.
_START, _STOP, _OUTER_RUN, _OUTER_TERM = range(4)
LINKS = 4
# The columns of `Runs.memory`: the last few sums before the run and after it, and the present one.
_REMEMBERED = 4
_BEFORE, _AFTER, _PRESENT = 0, _REMEMBERED, 2 * _REMEMBERED
MEMORY = _PRESENT + 1


class Units(NamedTuple):
    """All units in one CSR form, level after level. The inputs are level 0, and have no terms."""

    level_starts: AnyArray  # the first unit of each level, and last the number of units
    indptr: AnyArray
    sources: AnyArray
    weights: AnyArray
    bias: AnyArray
    limits: AnyArray  # the most |gradient| that each unit is taken to have
    floors: AnyArray  # bounds on each unit's value that hold for the whole batch
    ceilings: AnyArray


class Runs(NamedTuple):
    """Runs of finite constants in long sums. The terms of a run are constants and other runs."""

    sources: AnyArray
    weights: AnyArray
    links: AnyArray
    memory: AnyArray


class UnitBounds(NamedTuple):
    """Each unit over a box of inputs, given finite values, and gradients within their limits."""

    low: AnyArray
    high: AnyArray
    slope_sizes: AnyArray  # the most |σ′|, or ∞ if σ or σ′ may not be finite
    slope_signs: AnyArray  # ±1 where the sign bit of σ′ is known, and else 0
    sum_sizes: AnyArray  # the most |gradient| before it is multiplied by σ′


@inlined
def _after_run(total: Any, source: Any, runs: Runs, rule: Rule) -> Any:
    """What a sum becomes when the constants of a run are added to it in turn.

    Most sums that meet a run are one of a few numbers, so each run remembers the last few.
    """
    sources, weights, links, memory = runs
    run, term = -1, 0  # the run that is being added, and its next term
    while np.isfinite(total):
        if source == CONSTANT:
            total = add(total, weights[term - 1], rule)
        else:
            inner, known = _FIRST_RUN - source, 0
            while known < _REMEMBERED and memory[inner, _BEFORE + known] != total:
                known += 1
            if known < _REMEMBERED:
                total = memory[inner, _AFTER + known]
            else:
                memory[inner, _PRESENT] = total
                links[inner, _OUTER_RUN], links[inner, _OUTER_TERM] = run, term
                run, term = inner, links[inner, _START]
        while run >= 0 and term == links[run, _STOP]:
            for k in range(_PRESENT - 1, 0, -1):  # the oldest of each half is dropped
                memory[run, k] = memory[run, k - 1]
            memory[run, _BEFORE], memory[run, _AFTER] = memory[run, _PRESENT], total
            run, term = links[run, _OUTER_RUN], links[run, _OUTER_TERM]
        if run < 0:
            break
        source = sources[term]
        term += 1
    return total


@compiled
def bound_sums(
    units: Units, runs: Runs, level: int, low: AnyArray, high: AnyArray, rule: Rule
) -> None:
    """From the ends of the values below a level to the ends of its sums; NaN if one may be NaN.

    ⊕ and ⊗ are monotone, so the ends go through the same roundings as the sum itself.
    """
    level_starts, indptr, sources, weights, bias = units[:5]
    for unit in range(level_starts[level], level_starts[level + 1]):
        least = most = 0.0
        for term in range(indptr[unit], indptr[unit + 1]):
            source, weight = sources[term], weights[term]
            if source >= 0:
                at_low = multiply(weight, low[source], rule)
                at_high = multiply(weight, high[source], rule)
                least_term, most_term = (at_high, at_low) if weight < 0 else (at_low, at_high)
            elif source == CONSTANT:
                least_term = most_term = weight
            elif least == most:
                least = most = _after_run(least, source, runs, rule)
                continue
            else:
                least_term, most_term = -weight, weight
            if (least == -np.inf and most_term == np.inf) or (
                most == np.inf and least_term == -np.inf
            ):
                least = np.nan
            least, most = add(least, least_term, rule), add(most, most_term, rule)
        low[unit], high[unit] = add(least, bias[unit], rule), add(most, bias[unit], rule)


@inlined
def _cell_of(x: float, firsts: AnyArray) -> int:
    cell, count = 0, len(firsts)
    while count > 1:
        half = count >> 1
        if firsts[cell + half] <= x:
            cell += half
        count -= half
    return cell


@compiled
def bound_activations(
    units: Units,
    level: int,
    values: AnyArray,
    slopes: AnyArray,
    firsts: AnyArray,
    maxima: AnyArray,
    largest: float,
    bounds: UnitBounds,
) -> None:
    """Replace the ends of a level's sums by those of its values, and bound its slopes.

    `values` and `slopes` hold σ and σ′ of each sum whose ends are equal. Any other is covered by
    two windows of 2^k of the `Cells`, which may overlap.
    """
    low, high, slope_sizes, slope_signs, _ = bounds
    first_unit, floors, ceilings = units.level_starts[level], units.floors, units.ceilings
    for place in range(len(values)):
        unit = first_unit + place
        least, most, size, sign = -np.inf, np.inf, np.inf, 0.0
        if low[unit] == high[unit]:
            least = most = values[place]
            size, sign = abs(slopes[place]), np.copysign(1.0, slopes[place])
        elif low[unit] < high[unit]:
            left, last = _cell_of(low[unit], firsts), _cell_of(high[unit], firsts)
            k = 0
            while (last - left + 1) >> (k + 1):
                k += 1
            right = last + 1 - (1 << k)
            least = -max(maxima[k, left, _MINUS_VALUE], maxima[k, right, _MINUS_VALUE])
            most = max(maxima[k, left, _VALUE], maxima[k, right, _VALUE])
            size = max(maxima[k, left, _SLOPE_SIZE], maxima[k, right, _SLOPE_SIZE])
            sign = max(maxima[k, left, _SLOPE_IS_UNSIGNED], maxima[k, right, _SLOPE_IS_UNSIGNED])
            sign -= max(maxima[k, left, _SLOPE_IS_SIGNED], maxima[k, right, _SLOPE_IS_SIGNED])
        if not (np.isfinite(least) and np.isfinite(size)):
            least, most, size, sign = -largest, largest, np.inf, 0.0
        low[unit], high[unit] = max(least, floors[unit]), min(most, ceilings[unit])
        slope_sizes[unit], slope_signs[unit] = size, sign


@compiled
def bound_gradients(
    units: Units, bounds: UnitBounds, passes: AnyArray, is_doubtful: AnyArray, rule: Rule
) -> None:
    """From the output's `sum_sizes`, the most |upstream gradient|, to all others, which start at 0.

    It sets `passes` where a gradient may not be 0, and `is_doubtful` where it may pass its limit.
    """
    level_starts, indptr, sources, weights, _, limits = units[:6]
    slope_sizes, sum_sizes = bounds.slope_sizes, bounds.sum_sizes
    for level in range(len(level_starts) - 2, 0, -1):
        for unit in range(level_starts[level], level_starts[level + 1]):
            size = multiply(sum_sizes[unit], slope_sizes[unit], rule)
            is_doubtful[unit] = not size <= limits[unit]
            if is_doubtful[unit]:
                size = limits[unit] if sum_sizes[unit] != 0 and slope_sizes[unit] != 0 else 0.0
            passes[unit] = size != 0
            if not passes[unit]:
                continue
            for term in range(indptr[unit], indptr[unit + 1]):
                source = sources[term]
                if source >= 0:
                    product = multiply(abs(weights[term]), size, rule)
                    sum_sizes[source] = add(sum_sizes[source], product, rule)


@compiled
def choose(units: Units, bounds: UnitBounds, passes: AnyArray, is_kept: AnyArray) -> None:
    """`is_kept` starts with the inputs and the doubtful units. Add all that these must be run with.

    Going up, that is each unit that may pass a gradient to a kept one. Going down from the output,
    it is each unit that a kept one reads, unless it has only one value.
    """
    indptr, sources, low, high = units.indptr, units.sources, bounds.low, bounds.high
    for unit in range(len(is_kept)):
        if passes[unit]:
            for term in range(indptr[unit], indptr[unit + 1]):
                if sources[term] >= 0 and is_kept[sources[term]]:
                    is_kept[unit] = True
    is_kept[len(is_kept) - 1] = True
    for unit in range(len(is_kept) - 1, -1, -1):
        if is_kept[unit]:
            for term in range(indptr[unit], indptr[unit + 1]):
                source = sources[term]
                if source >= 0 and low[source] != high[source]:
                    is_kept[source] = True


@inlined
def _fold(kept: Units, first: int, stop: int, runs: Runs, run: int) -> None:
    """Move some terms into a new run, and put that in the place of the first."""
    start = runs.links[run - 1, _STOP] if run > 0 else 0
    reach = 0.0
    for k in range(stop - first):
        source, weight = kept.sources[first + k], kept.weights[first + k]
        runs.sources[start + k], runs.weights[start + k] = source, weight
        # Adding c moves a sum by at most 2|c|. The rest is room for the rounding of `reach`.
        reach += 3 * abs(weight) if source == CONSTANT else weight
    runs.links[run, _START], runs.links[run, _STOP] = start, start + stop - first
    for k in range(MEMORY):
        runs.memory[run, k] = np.nan
    kept.sources[first], kept.weights[first] = _FIRST_RUN - run, reach


@compiled
def copy_terms(
    units: Units,
    rows: AnyArray,
    slots: AnyArray,
    constants: AnyArray,
    kept: Units,
    runs: Runs,
    run_count: int,
    long_sum: int,
    rule: Rule,
) -> int:
    """Fill in the terms of `kept`, which are the units `rows`. Returns the new number of runs.

    `slots` has each unit's place in `rows`, or -1. A term from a unit that is left out becomes a
    constant, or goes if it is 0. In a long sum, constants that follow each other become a run.
    """
    indptr, sources, weights = units.indptr, units.sources, units.weights
    kept_sources, kept_weights = kept.sources, kept.weights
    count = 0
    for place in range(len(rows)):
        start, stop = indptr[rows[place]], indptr[rows[place] + 1]
        first_constant = count
        for term in range(start, stop + 1):
            source, weight = CONSTANT, np.inf  # one more term, to end the last run
            if term < stop:
                source, weight = sources[term], weights[term]
            if source >= 0 and slots[source] >= 0:
                source = slots[source]
            elif source >= 0:
                source, weight = CONSTANT, multiply(weight, constants[source], rule)
                if weight == 0:
                    continue
            if source >= 0 or (source == CONSTANT and not np.isfinite(weight)):
                if stop - start > long_sum and count - first_constant > 1:
                    _fold(kept, first_constant, count, runs, run_count)
                    run_count, count = run_count + 1, first_constant + 1
                first_constant = count + 1
            if term < stop:
                kept_sources[count], kept_weights[count] = source, weight
                count += 1
        kept.indptr[place + 1] = count
    return run_count


@compiled
def run_sums(units: Units, runs: Runs, level: int, values: AnyArray, rule: Rule) -> None:
    """Put a level's sums in its rows of the (units, lanes) `values`. A zero is +0."""
    level_starts, indptr, sources, weights, bias = units[:5]
    lanes = values.shape[1]
    for row in range(level_starts[level], level_starts[level + 1]):
        unit = np.uint64(row)
        for lane in range(lanes):
            values[unit, lane] = 0.0
        for term in range(indptr[unit], indptr[row + 1] + 1):
            source, weight = CONSTANT, bias[unit]  # the last term
            if term < indptr[row + 1]:
                source, weight = sources[term], weights[term]
            if source >= 0:
                for lane in range(lanes):
                    product = multiply(weight, values[np.uint64(source), lane], rule)
                    values[unit, lane] = add(values[unit, lane], product, rule)
            elif source == CONSTANT:
                for lane in range(lanes):
                    values[unit, lane] = add(values[unit, lane], weight, rule)
            else:
                before = after = np.nan
                for lane in range(lanes):
                    if values[unit, lane] != before:
                        before = values[unit, lane]
                        after = _after_run(before, source, runs, rule)
                    values[unit, lane] = after


@compiled
def run_gradients(
    units: Units,
    values: AnyArray,
    slopes: AnyArray,
    gradients: AnyArray,
    failures: AnyArray,
    rule: Rule,
) -> None:
    """From the output's row of the (units, lanes) `gradients` to all others, which start at 0.

    `failures` counts for each lane the units whose value is not finite, or whose gradient is not
    within its limit.
    """
    level_starts, indptr, sources, weights, _, limits = units[:6]
    lanes = gradients.shape[1]
    for level in range(len(level_starts) - 2, 0, -1):
        for row in range(level_starts[level], level_starts[level + 1]):
            unit, limit = np.uint64(row), limits[row]
            passing_lanes = 0
            for lane in range(lanes):
                gradient = multiply(gradients[unit, lane], slopes[unit, lane], rule)
                gradients[unit, lane] = gradient
                failures[lane] += not ((abs(gradient) <= limit) & np.isfinite(values[unit, lane]))
                passing_lanes += gradient != 0
            if passing_lanes == 0:
                continue
            for term in range(indptr[row], indptr[row + 1]):
                if sources[term] < 0:
                    continue
                source, weight = np.uint64(sources[term]), weights[term]
                for lane in range(lanes):
                    product = multiply(weight, gradients[unit, lane], rule)
                    gradients[source, lane] = add(gradients[source, lane], product, rule)
