"""Measuring how far an engine's activation σ and its derivative σ′ are from the exact ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import EngineUnderTest, require_answer
from fpcheck.conformance.expectations import expect
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, Format, RoundedActivation
from fpcheck.reference.accumulation.declaration import Direction, holds
from fpcheck.reference.activations.samples import sample_inputs
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Mask

_MOST_ROWS_PER_CALL = 8192
_MOST_BITS_TRIED_IN_FULL = 16
_IDENTITY = np.ones((1, 1)), np.zeros(1)  # a layer's weights and bias


class UnboundedError(NamedTuple):
    """An error that no count of ulps covers, such as NaN in place of a number."""

    description: str


def activation_error(
    engine: EngineUnderTest, arithmetic: Arithmetic, activation: RoundedActivation
) -> int | UnboundedError:
    """The most ulps by which σ or σ′ is off.

    An activation is seen only through the products before and after it. What those do to a number
    is not held against it.
    """
    fmt, worst = activation.format, 0.0
    for direction, trial in _trials(activation):
        if direction not in engine.directions:
            continue
        got = _run_in_pieces(engine, trial, direction)
        if direction == "forward" and fmt.has_nan and not np.isnan(got[-1]):
            return UnboundedError(f"σ of {activation.name} is {got[-1]} at NaN")

        bounds = expect(arithmetic, trial, direction).bounds
        low, high = bounds.low[:, 0], bounds.high[:, 0]
        is_off = np.isfinite(low) & np.isfinite(high) & ~((low <= got) & (got <= high))
        rows = np.flatnonzero(is_off)
        rows = rows[_products_are_as_declared(engine, arithmetic, trial.with_rows(rows), direction)]
        trial, got = trial.with_rows(rows), got[rows]

        not_finite = np.flatnonzero(~np.isfinite(got))
        if len(not_finite):
            symbol, first = "σ" if direction == "forward" else "σ′", not_finite[0]
            where = f"at {len(not_finite):,} inputs, as at {trial.x[first, 0]}"
            return UnboundedError(f"{symbol} of {activation.name} is {got[first]} {where}")

        if _keeps_a_lone_term(arithmetic, fmt):
            nearest_allowed = np.clip(got, low[rows], high[rows])
            errors = np.abs(signed_ulps(fmt, fmt.round(got), nearest_allowed))
            worst = max(worst, errors.max(initial=0))
        else:
            worst = max(worst, _ulps_that_explain(arithmetic, trial, direction, got))

    is_tried_in_full = fmt.bits <= _MOST_BITS_TRIED_IN_FULL and _keeps_a_lone_term(arithmetic, fmt)
    if is_tried_in_full or worst == 0:
        return int(worst)
    # The inputs were a sample. To leave room for the others, double and round up to a power of two.
    return 1 << int(2 * worst - 1).bit_length()


def _keeps_a_lone_term(arithmetic: Arithmetic, fmt: Format) -> bool:
    """Whether x·1 is x for every normal x, so that a result is the activation's own value."""
    for rules in (arithmetic, arithmetic.for_sum("forward", 1, _MOST_ROWS_PER_CALL)):
        stores = [rules.operands, rules.partials, rules.output]
        if not all(holds(get_format(name), fmt) for name in stores if name):
            return False
        kept = rules.alignment_bits, rules.block_bits
        if any(bits and bits < fmt.mantissa_bits for bits in kept):
            return False
    return True


def _products_are_as_declared(
    engine: EngineUnderTest, arithmetic: Arithmetic, trial: Trial, direction: Direction
) -> Mask:
    """For each input, whether a layer alone treats it, and σ or σ′ of it, as is declared."""
    activation, x = trial.network.activation, trial.x
    are_as_declared = np.ones(len(x), bool)
    if len(x) == 0:
        return are_as_declared
    with np.errstate(all="ignore"):
        after = activation.value(x) if direction == "forward" else activation.derivative(x)
        after = after if direction == "forward" else after * trial.upstream
    for values, way in ((x, "forward"), (after, direction)):
        alone = Trial.of(activation, [_IDENTITY], x=values, upstream=values)
        got = _run_in_pieces(engine, alone, way)[:, None]
        are_as_declared &= expect(arithmetic, alone, way).bounds.allows(got)[:, 0]
    return are_as_declared


def _ulps_that_explain(
    arithmetic: Arithmetic, trial: Trial, direction: Direction, got: Floats
) -> int:
    """The least power of two of ulps that allows these results, all of which 0 ulps do not.

    A product that rounds its operands hides most errors, and makes a whole step of the others.
    """
    ulps = 0
    while len(got) and ulps < 2**trial.network.format.bits:
        ulps = max(2 * ulps, 1)
        bounds = expect(replace(arithmetic, activation_ulps=ulps), trial, direction).bounds
        rows = np.flatnonzero(~bounds.allows(got[:, None]))
        trial, got = trial.with_rows(rows), got[rows]
    return ulps


def _trials(activation: RoundedActivation) -> Iterator[tuple[Direction, Trial]]:
    """Networks that are the activation alone. The last input is NaN, if the format has one."""
    fmt = activation.format
    x = np.append(sample_inputs(fmt), np.nan)[:, None]
    trial = Trial.of(activation, [_IDENTITY, _IDENTITY], x=x, upstream=np.ones_like(x))
    yield "forward", trial
    yield "backward", trial
    # An upstream gradient other than 1 shows a σ′ that is not rounded before its product.
    upstream = fmt.round(np.random.default_rng(0).uniform(0.5, 1, x.shape))
    yield "backward", trial._replace(upstream=upstream)


def _run_in_pieces(engine: EngineUnderTest, trial: Trial, direction: Direction) -> Floats:
    batch = len(trial.x)
    pieces = np.array_split(np.arange(batch), 1 + batch // _MOST_ROWS_PER_CALL)
    results = [require_answer(engine, trial.with_rows(rows), direction) for rows in pieces]
    return np.vstack(results)[:, 0]
