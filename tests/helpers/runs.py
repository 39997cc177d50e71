"""Holding the rounding of runs to the slow path and to MPFR."""

import numpy as np
from oracles import assert_bits, mpfr_activation

from fpcheck.reference import get_activation
from fpcheck.reference.activations.runs import RunRounder


def rounded_around(activation, centres, count):
    """`count` consecutive inputs around each centre, with σ and σ′ there."""
    fmt, rounder = activation.format, RunRounder(activation)
    x, rows = [], []
    for centre in fmt.ordinals(fmt.round(np.array(centres, np.float64))).tolist():
        first = min(max(centre - count // 2, -fmt.largest_ordinal), fmt.largest_ordinal + 1 - count)
        x.append(fmt.from_ordinals(first + np.arange(count)))
        rows.append(np.empty((2, count)))
        rounder.fill(first, rows[-1], [0, 1])
    return np.concatenate(x), np.hstack(rows)


def check_against_slow_path(formula, fmt, centres, count=64):
    activation = get_activation(formula, fmt)
    x, rows = rounded_around(activation, centres, count)
    with np.errstate(all="ignore"):
        assert_bits(rows, activation.entries(x).numbers)


def check_against_mpfr(name, fmt, centres, count=16):
    activation = get_activation(name, fmt)
    x, rows = rounded_around(activation, centres, count)
    assert_bits(rows.T, [mpfr_activation(name, activation.format, point) for point in x.tolist()])
