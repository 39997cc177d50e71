"""Drawn loss functions."""

import math

from drawing import drawn
from oracles import mpfr_round

from fpcheck import strategies
from fpcheck.reference import (
    get_format,
)


def test_losses_give_their_slopes():
    fmt = get_format("float16")
    slopes = {
        "squared-error": [-8, -1, 4],
        "absolute-error": [-1, -1, 1],
        "huber": [-1, -0.5, 1],
        "hinge": [-1, -1, 0],
        "logistic": [
            mpfr_round(fmt, mpfr_round(fmt, 1 / (1 + math.exp(-f))) - 1) for f in (-3, 0.5, 3)
        ],
    }
    assert {loss.name for loss in drawn(strategies.losses(fmt), 100)} == set(slopes)
    for name, expected in slopes.items():
        assert strategies.LossFunction(name, 1.0, fmt).upstream([-3, 0.5, 3]).tolist() == expected


def test_both_names_are_one_class():
    assert strategies.Loss is strategies.LossFunction
