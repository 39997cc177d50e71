"""The audit of a matmul catches each broken kernel, names its fault, and passes each sound one.

Each kernel gets a shape on which it goes wrong. benchmarks/matmul_audit.py makes whole audits.
"""

import sys

import broken_matmuls
import numpy as np
import pytest
from audit_fixtures import run_here
from broken_matmuls import BROKEN, SOUND, blas, flushed
from matmul_audits import USUAL, audit_of, on_shapes

from fpcheck.audit import audit_matmul
from fpcheck.audit.matmul import ledger
from fpcheck.audit.matmul.plan import Scope, make_plan
from fpcheck.reference import get_format

SLOW = ("one_corner_of_a_huge_product", "swaps_rows_when_aligned")
LEAST_SHAPES = {
    "zeros_when_large": (32, 64, 32),
    "zeros_past_the_first_tile": (65, 1, 65),
    "drops_the_last_split": (1, 2049, 1),
    "narrow_partials_on_long_sums": (1, 2048, 1),
    "tf32_when_large": (256, 256, 256),
    "undeclared_tf32": (1, 1, 1),
    "assumes_contiguous_weights": (1, 2, 2),
}


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())  # reproducers add to it


@pytest.fixture(autouse=True)
def _time_to_shrink(monkeypatch):
    monkeypatch.setattr(ledger, "_SECONDS_TO_SHRINK", 600)  # however busy the machine is


@pytest.mark.parametrize("name", [name for name in BROKEN if name not in SLOW])
def test_a_broken_kernel_is_caught_and_named_and_its_program_fails(name, monkeypatch):
    function = BROKEN[name]
    broken_matmuls.clear_workspaces()
    found = audit_of(function, fail_fast=True, **on_shapes((2, 3, 2), function.shape))
    assert (found.status, found.verdict) == (1, "refuted")
    (fault,) = found.faults
    assert fault.kind == function.kind
    assert fault.note is None
    assert fault.shape == LEAST_SHAPES.get(name, fault.shape)
    assert "fpcheck" not in fault.reproducer

    monkeypatch.delitem(sys.modules, "broken_matmuls")  # the program loads the kernel afresh
    with np.errstate(all="ignore"):
        with pytest.raises(ValueError if fault.kind == "raised" else AssertionError):
            run_here(fault.reproducer)
        if function.declared is None and function.output == function.format != "float64":
            setattr(sys.modules["broken_matmuls"], name, blas)
            run_here(fault.reproducer)  # and it passes once the kernel is mended


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(name):
    found = audit_of(SOUND[name], **on_shapes((9, 70, 5)))
    assert (found.faults, found.status, found.verdict) == ([], 0, "sampled")


def test_the_usual_plan_reaches_a_large_shape_unasked():
    found = audit_of(BROKEN["zeros_past_the_first_tile"], fail_fast=True)
    assert [fault.shape for fault in found.faults] == [(65, 1, 65)]


def test_the_usual_plan_has_shapes_as_large_as_each_broken_kernel_needs():
    scope = Scope(shapes=(), only_shapes=False, effort=1, seed=0)
    plan = make_plan(scope, get_format("float16"), has_layouts=True)
    for filling in ("exact-sums", "few-terms", "absorbed-terms", "ties", "extremes", "non-finite"):
        shapes = np.array([trial.shape for trial in plan.rest if trial.filling == filling])
        for name, function in BROKEN.items():
            if name != "no_tail_of_a_vocabulary" or filling == "exact-sums":
                assert (shapes >= function.shape).all(axis=1).any(), (name, filling)


def test_an_example_shows_the_numbers_outside_its_products_that_matter():
    def example_of(kernel, fmt):
        found = audit_matmul(fmt, implementation=kernel, fail_fast=True, **on_shapes((8, 9, 8)))
        return found.faults[0].example

    def overflows_a_factor(a, b):
        return blas(np.where(np.abs(a) > 2.0**100, np.float32(np.inf), a) * 0, b) + blas(a, b)

    assert "Outside that sum, a[" in example_of(BROKEN["reads_into_the_next_row"], "float16")
    assert "·" in example_of(overflows_a_factor, "float32")


def test_a_fault_on_aligned_tiles_alone_is_caught():
    def swaps_two_rows(a, b):
        product = blas(a, b)
        if all(size % 16 == 0 for size in (*a.shape, *b.shape)):
            product[[4, 5]] = product[[5, 4]]
        return product

    found = audit_matmul("float16", implementation=swaps_two_rows, fail_fast=True)
    assert [(fault.kind, fault.cause, fault.shape) for fault in found.faults] == [
        ("wrong-value", None, (16, 16, 16))
    ]


def test_two_faults_are_told_apart_and_one_declaration_admits_both():
    def tf32_that_flushes(a, b):
        return broken_matmuls.declared_tf32(flushed(a), flushed(b))

    options = {"implementation": tf32_that_flushes, **on_shapes((24, 8, 24))}
    found = audit_matmul("float32", **options)
    assert [fault.kind for fault in found.faults] == ["narrow-operands", "flushed-subnormals"]
    assert found.suggestion == USUAL | {
        "operands": "tf32",
        "operand_rounding": "toward-zero",
        "flushes_subnormals": "sometimes",
    }
    assert audit_matmul("float32", arithmetic=found.suggestion, **options).status == 0


def test_a_cause_that_fits_the_example_alone_is_not_named():
    """Most of its wrong results are those of a kernel that flushes subnormals."""

    def prunes_small_numbers(a, b):
        return blas(np.where(np.abs(a) < 2.0**-12, np.zeros_like(a), a), b)

    found = audit_matmul("float16", implementation=prunes_small_numbers, **on_shapes((37, 40, 37)))
    assert [(fault.kind, fault.cause) for fault in found.faults] == [("wrong-value", None)]
    assert found.suggestion is None
