"""Measuring how far an engine's activation σ and its derivative σ′ are from the exact ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import EngineUnderTest, require_answer
from fpcheck.conformance.expectations import expect
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, RoundedActivation
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.activations.samples import sample_inputs
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats

_MOST_ROWS_PER_CALL = 8192
_MOST_BITS_TRIED_IN_FULL = 16


class UnboundedError(NamedTuple):
    """An error that no count of ulps covers, such as NaN in place of a number."""

    description: str


def activation_error(
    engine: EngineUnderTest, arithmetic: Arithmetic, activation: RoundedActivation
) -> int | UnboundedError:
    """The most ulps by which σ or σ′ is off."""
    fmt, worst = activation.format, 0.0
    for direction, trial in _trials(activation):
        if direction not in engine.directions:
            continue
        x, got = trial.x[:, 0], _run_in_pieces(engine, trial, direction)
        if direction == "forward" and fmt.has_nan and not np.isnan(got[-1]):
            return UnboundedError(f"σ of {activation.name} is {got[-1]} at NaN")

        bounds = expect(arithmetic, trial, direction).bounds
        low, high = bounds.low[:, 0], bounds.high[:, 0]
        must_be_finite = np.isfinite(low) & np.isfinite(high)
        not_finite = np.flatnonzero(must_be_finite & ~np.isfinite(got))
        if len(not_finite):
            symbol, first = "σ" if direction == "forward" else "σ′", not_finite[0]
            where = f"at {len(not_finite):,} inputs, as at {x[first]}"
            return UnboundedError(f"{symbol} of {activation.name} is {got[first]} {where}")

        got = got[must_be_finite]
        nearest_allowed = np.clip(got, low[must_be_finite], high[must_be_finite])
        errors = np.abs(signed_ulps(fmt, fmt.round(got), nearest_allowed))
        worst = max(worst, errors.max(initial=0))

    if fmt.bits <= _MOST_BITS_TRIED_IN_FULL or worst == 0:
        return int(worst)
    # The inputs were a sample. To leave room for the others, double and round up to a power of two.
    return 1 << int(2 * worst - 1).bit_length()


def _trials(activation: RoundedActivation) -> Iterator[tuple[Direction, Trial]]:
    """Networks that are the activation alone. The last input is NaN, if the format has one."""
    fmt = activation.format
    identity = np.ones((1, 1)), np.zeros(1)
    x = np.append(sample_inputs(fmt), np.nan)[:, None]
    trial = Trial.of(activation, [identity, identity], x=x, upstream=np.ones_like(x))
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
