"""Break each step of the skipping engine, in a wide format, and see `skipping` notice."""

from functools import lru_cache

import numpy as np
import pytest
from property_runs import cell_of, failure_of

from fpcheck.props import test_networks
from fpcheck.reference import get_activation
from fpcheck.reference.activations import cells, spans
from fpcheck.reference.networks import remnants, skipping_kernels, step_bounds, zero_signs


def after(target, name, change):
    """A fault: `change` takes the real function's result, then its arguments."""
    real = getattr(target, name)
    return target, name, lambda *arguments: change(real(*arguments), *arguments)


def forget_runs(count, units, rows, slots, constants, kept, runs, *_):
    runs.weights[:] = 0
    return count


def without_reach(count, units, rows, slots, constants, kept, *_):
    kept.weights[kept.sources < skipping_kernels.CONSTANT] = 0
    return count


def without_doubt(survey, *_):
    return survey._replace(is_doubtful=np.zeros_like(survey.is_doubtful))


def all_checked(passes, *_):
    return passes._replace(is_checked=np.ones_like(passes.is_checked))


def for_positive_y(network, bounds, _, real=zero_signs._is_never_minus_zero):
    return real(network, bounds, 1)


FAULTS = {
    "every zero is +0": (zero_signs.ZeroSigns, "unproved", lambda _, zeros, __: zeros & False),
    "y has no sign": (zero_signs, "_is_never_minus_zero", for_positive_y),
    "no unit is doubtful": after(remnants.Remnant, "survey", without_doubt),
    "no row is checked": after(remnants.Remnant, "run", all_checked),
    "a box ignores y": after(remnants.Box, "around", lambda box, *_: box._replace(upstream=0.0)),
    "runs add nothing": after(skipping_kernels, "copy_terms", forget_runs),
    "runs have no reach": after(skipping_kernels, "copy_terms", without_reach),
    "a step has one side": after(step_bounds, "_sides", lambda sides, *_: sides[:1]),
    "every unit is a step": after(step_bounds, "_sees_one_weight", lambda mask, _: mask | True),
}


def require_refuted(test, name, format_name):
    cell = cell_of(test, get_activation(name, format_name))
    result, message = failure_of(test, cell, effort=30, shrinks=False)
    assert result.verdict == "refuted", message


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_engine_is_refuted(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    require_refuted(test_networks.test_skipping, "relu", "float32")


@pytest.mark.parametrize(
    "fault",
    [
        (spans.Span, "__mul__", lambda a, b: spans.Span(a.low * b.low, a.high * b.high)),
        after(cells, "_maxima_over", lambda maxima, *_: np.append(maxima[:3], [1, 0])),
    ],
    ids=["a product has two corners", "no slope is negative"],
)
def test_a_broken_enclosure_is_refuted(fault, monkeypatch):
    monkeypatch.setattr(*fault)
    monkeypatch.setattr(remnants, "cells_of", lru_cache(cells.cells_of.__wrapped__))
    require_refuted(test_networks.test_bounds_on_the_activation, "swish", "float64")
