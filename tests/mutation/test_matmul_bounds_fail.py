"""Faulty matmuls and faulty bounds, each caught by a property."""

from dataclasses import replace

import numpy as np
import pytest
from property_runs import failure_of, modules_with_other_properties

from fpcheck.harness.checks import Cell
from fpcheck.props import test_matmuls
from fpcheck.reference import get_format, matmul
from fpcheck.reference.accumulation import sum_bounds, trees
from fpcheck.reference.accumulation.roundings import Roundings


def changed_matmul(patch, change):
    def faulty(*operands, format, arithmetic):
        return matmul(*operands, format=format, arithmetic=change(arithmetic))

    patch.setattr(test_matmuls, "matmul", faulty)


def never_flushes(patch):
    changed_matmul(patch, lambda rules: replace(rules, flushes_subnormals=False))


def rounds_the_output_down(patch):
    changed_matmul(patch, lambda rules: replace(rules, output_rounding="down"))


def cuts_at_a_fixed_place(patch):
    def faulty(*operands, **options):
        return np.trunc(matmul(*operands, **options) / 2) * 2

    patch.setattr(test_matmuls, "matmul", faulty)


def ignores_narrow_partial_sums(patch):
    patch.setattr(Roundings, "partials", None)


def ignores_the_alignment(patch):
    patch.setattr(Roundings, "cut", 0.0)


def leaves_no_room_for_fma(patch):
    def always_rounded(self, into, unrounded, mode="nearest-even"):
        return trees.Bounds(*into.round(np.array(unrounded), mode))

    patch.setattr(trees.Trees, "_maybe_rounded", always_rounded)


def finds_no_exact_sum(patch):
    patch.setattr(sum_bounds.SumBounds, "_is_exact", lambda _, terms, *__: terms.nonzero == 0)


FAULTS = [
    (test_matmuls.test_matmul_is_exact, never_flushes),
    (test_matmuls.test_matmul_within_bounds, ignores_narrow_partial_sums),
    (test_matmuls.test_matmul_within_bounds, ignores_the_alignment),
    (test_matmuls.test_matmul_within_bounds, leaves_no_room_for_fma),
    (test_matmuls.test_exact_sums_stay_exact, finds_no_exact_sum),
    (test_matmuls.test_matmul_negation, rounds_the_output_down),
    (test_matmuls.test_matmul_scaling, cuts_at_a_fixed_place),
]


@pytest.mark.parametrize(("test", "fault"), FAULTS, ids=lambda function: function.__name__)
def test_the_property_is_refuted(test, fault, monkeypatch):
    fault(monkeypatch)
    cell = Cell(label="float16", subject=get_format("float16"), format="float16")
    result, message = failure_of(test, cell, effort=20, shrinks=False)
    assert (result.verdict, "ready to paste" in message) == ("refuted", True)


def test_every_property_has_a_fault():
    assert test_matmuls.__name__ not in modules_with_other_properties(test for test, _ in FAULTS)
