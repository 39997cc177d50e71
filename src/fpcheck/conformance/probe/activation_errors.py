"""Measuring how far an engine's activation σ and its derivative σ′ are from the exact ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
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
_INPUTS_ON_EDGES = 2048
_PIECES = 3  # of 8 bits or more, which together hold a float32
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
    for direction, trial in chain(_trials(activation), _trials_on_edges(activation, arithmetic)):
        if direction not in engine.directions:
            continue
        got = _run_in_batches(engine, trial, direction)
        ends_in_nan = fmt.has_nan and np.isnan(trial.x[-1, 0])
        if direction == "forward" and ends_in_nan and not np.isnan(got[-1]):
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
            where = f"at {len(not_finite):,} inputs, as at {trial.x[first].sum()}"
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
    activation, fmt = trial.network.activation, trial.network.format
    x, upstream = (
        fmt.round(pieces.sum(axis=1, keepdims=True)) for pieces in (trial.x, trial.upstream)
    )
    are_as_declared = np.ones(len(x), bool)
    if len(x) == 0:
        return are_as_declared
    after = activation.value(x) if direction == "forward" else activation.derivative(x) * upstream
    passes: list[tuple[Floats, Direction]] = [(x, "forward"), (after, direction)]
    for values, way in passes:
        alone = Trial.of(activation, [_IDENTITY], x=values, upstream=values)
        got = _run_in_batches(engine, alone, way)[:, None]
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
        rows = np.flatnonzero(~bounds.allows(got[:, None])[:, 0])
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


def _trials_on_edges(
    activation: RoundedActivation, arithmetic: Arithmetic
) -> Iterator[tuple[Direction, Trial]]:
    """Where operands are narrowed, inputs at which the least error changes the next operand.

    They put σ, or σ′ times the gradient, on an edge between two roundings. That takes every bit of
    the input and of the gradient, so each is the sum of several operands.
    """
    fmt = activation.format
    operands = arithmetic.for_sum("forward", _PIECES, _INPUTS_ON_EDGES).operands_for(fmt)
    if operands.mantissa_bits >= fmt.mantissa_bits:
        return
    edges = Format(fmt.exponent_bits, operands.mantissa_bits + 1)
    x = fmt.round(np.random.default_rng(0).normal(0, 3, (_INPUTS_ON_EDGES, 1)))
    on_edge = edges.round(activation.value(x))
    with np.errstate(all="ignore"):
        for _ in range(2):  # Newton's steps, where the activation is not too flat for them
            step = (on_edge - activation.value(x)) / activation.derivative(x)
            x = fmt.round(np.where(np.abs(step) < 0.1, x + step, x))
        slopes = activation.derivative(x)
        upstream = fmt.round(np.nan_to_num(edges.round(slopes) / slopes, nan=1))
    layers = [(np.ones((1, _PIECES)), np.zeros(1)), (np.ones((_PIECES, 1)), np.zeros(_PIECES))]
    x, upstream = _in_pieces(x, operands), _in_pieces(upstream, operands)
    trial = Trial.of(activation, layers, x=x, upstream=upstream)
    yield "forward", trial
    yield "backward", trial


def _in_pieces(column: Floats, operands: Format) -> Floats:
    """Columns of operands that add up to it."""
    pieces = []
    for _ in range(_PIECES):
        pieces.append(operands.round(column, "toward-zero"))
        column = column - pieces[-1]
    return np.hstack(pieces)


def _run_in_batches(engine: EngineUnderTest, trial: Trial, direction: Direction) -> Floats:
    batch = len(trial.x)
    parts = np.array_split(np.arange(batch), 1 + batch // _MOST_ROWS_PER_CALL)
    results = [require_answer(engine, trial.with_rows(rows), direction) for rows in parts]
    return np.vstack(results)[:, 0]
