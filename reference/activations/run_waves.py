"""Rounding a formula over a run whose inputs are so far apart that no polynomial follows its waves.

From one input to the next, the angle of sin(a·x + b) grows by a fixed step. So the whole run's
sines and cosines are products of a few rotations, which Arb gives at any size of x.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fpcheck.reference.activations.enclosures import Ball, Balls, ball, working_precision
from fpcheck.reference.activations.expressions import Expression, Imprecise, X, differentiate, parts
from fpcheck.reference.activations.intervals import Interval, Intervals, case_by_case
from fpcheck.reference.arithmetic.formats import Format
from fpcheck.reference.arrays import Floats, Integers

# Each of at most 31 factors is within 2^-52 of its rotation, and a product adds √5·2^-53.
_ERROR = 2.0**-45
_MOST_RADIUS = 2.0**-60  # of an angle


@lru_cache(maxsize=64)
def steady_waves(expression: Expression) -> list[Expression]:
    """The sines and cosines in it whose angle is a·x + b."""
    waves = [part for part in parts(expression) if part.op in ("sin", "cos") and part.has_x]
    return [wave for wave in waves if not differentiate(wave.arguments[0]).has_x]


def round_with_waves(expressions: Sequence[Expression], x: Floats, fmt: Format) -> Floats:
    """A row for each expression at evenly spaced `x`; NaN where not settled.

    The first expression is the function, which shows the domain and the kinks to the others.
    """
    waves = {wave for expression in expressions for wave in steady_waves(expression)}
    found = np.full((len(expressions), len(x)), np.nan)
    try:
        rotations = {angle: _rotations(angle, x) for angle in {wave.arguments[0] for wave in waves}}
    except Imprecise:
        return found

    def round_group(group: Integers) -> list[Floats]:
        places = _as_slice(group)
        known = {X: Interval(X, x[places], x[places])}
        for wave in waves:
            points = rotations[wave.arguments[0]][places]
            centre = points.imag if wave.op == "sin" else points.real
            known[wave] = Interval(wave, centre - _ERROR, centre + _ERROR)
        evaluate = Intervals().given(known)
        return [evaluate(expression).rounded(fmt) for expression in expressions]

    for group, rows in case_by_case(len(x), round_group):
        for row, numbers in zip(found, rows, strict=True):
            row[_as_slice(group)] = numbers
    return found


def _as_slice(group: Integers) -> slice | Integers:
    """Ascending places, as a slice if they have no gap. That saves copying."""
    if group[-1] - group[0] == len(group) - 1:
        return slice(group[0], group[-1] + 1)
    return group


def _rotations(angle: Expression, x: Floats) -> NDArray[np.complex128]:
    """cos + i·sin of the angle at each x. Each pass turns the known ones into as many more."""
    points = np.empty(len(x), np.complex128)
    with working_precision(192 + max(math.frexp(x[0])[1], 0)):
        balls = Balls()
        start = balls.at(ball(float(x[0])))(angle)
        points[0] = _rotation(start)
        known = 1
        while known < len(x):
            count = min(known, len(x) - known)
            turn = _rotation(balls.at(ball(float(x[known])))(angle) - start)
            np.multiply(points[:count], turn, out=points[known : known + count])
            known += count
    return points


def _rotation(angle: Ball) -> complex:
    if not angle.rad() < _MOST_RADIUS:
        raise Imprecise
    return complex(float(angle.cos()), float(angle.sin()))
