"""A kernel that is wrong only at some length, alignment, stride, width or size is caught."""

import itertools
import time

import faulty_kernels
import numpy as np
import pytest
from audit_fixtures import (  # noqa: F401
    keep_layouts,
    no_short_runs,
    no_worker_process,
    run_here,
    summary_text,
)

from fpcheck.audit import KernelFailed, audit
from fpcheck.audit.consistency import layouts
from fpcheck.reference import BadInput

pytestmark = pytest.mark.usefixtures("no_worker_process")


@pytest.fixture
def only(keep_layouts, no_short_runs):  # noqa: F811
    """Keeps audits to the named families."""
    return keep_layouts


def audit_kernel(kernel, activation="swish", fmt="float16", **options):
    return audit(activation, fmt, implementation=kernel, theorems=False, **options)


def test_a_right_kernel_passes_in_the_layouts_that_are_claimed():
    calls = []

    def kernel(x):
        calls.append((x.shape, x.strides, x.ctypes.data % 64))
        return faulty_kernels.good_silu(x)

    findings = audit_kernel(kernel)
    assert findings.status == 0
    assert all(family.run == family.planned for family in findings.comparison.coverage)
    lengths = {shape[0] for shape, strides, offset in calls if strides == (2,) and offset == 0}
    assert lengths >= {*range(1, 273), 511, 512, 513, 4095, 4096, 4097, 2**16 + 1, 2**20 + 13}
    widths = {shape[1] for shape, _, _ in calls if len(shape) == 2}
    assert widths >= {*range(1, 131), 255, 256, 257, 768, 4097}
    assert {offset for _, _, offset in calls} == set(range(0, 64, 2))
    assert {strides[0] // 2 for _, strides, _ in calls if len(strides) == 1} >= {-2, -1, 2, 3, 4, 8}
    assert "lengths 1 to 272" in summary_text(findings)


@pytest.mark.parametrize(
    ("kernel", "family", "of", "words"),
    [
        ("silu_at_length_24", "lengths", "value", "is 0 at [23] of length 24,"),
        ("silu_with_a_path_for_large_arrays", "lengths", "value", "of length 1048589,"),
        ("silu_misaligned", "offsets", "derivative", "at [0] of length 131, offset"),
        ("silu_at_width_96", "matrix widths", "derivative", "at [2, 95] of shape 3×96,"),
        ("silu_transposed", "transposed matrices", "value", "strides 1×"),
        ("silu_backwards", "negative strides", "value", "stride -"),
    ],
)
def test_a_fault_in_one_layout_is_found_and_reproduced(only, kernel, family, of, words):
    only(family)
    findings = audit_kernel(f"faulty_kernels:{kernel}")
    (fault,) = findings.faults
    assert (findings.status, fault.kind, fault.of, fault.got) == (1, "depends-on-layout", of, 0)
    assert words in summary_text(findings)
    with pytest.raises(AssertionError, match=of):
        run_here(fault.reproducer)
    run_here(fault.reproducer.replace(kernel, "good_silu"))


def test_a_fault_on_one_input_of_short_arrays_is_found_and_reproduced(keep_layouts):  # noqa: F811
    keep_layouts("padded rows", part=slice(1))
    findings = audit_kernel("faulty_kernels:silu_with_a_path_for_short_arrays", fmt="e5m4")
    (fault,) = findings.faults
    assert "σ(-7.5) is 0 in runs of 7, but" in summary_text(findings)
    with pytest.raises(AssertionError, match="value"):
        run_here(fault.reproducer)


@pytest.mark.parametrize(("axis", "status"), [(0, 0), (-1, 1)])
def test_a_kernel_for_a_pointer_and_len_x_is_not_given_matrices(only, axis, status):
    """With the last axis in place of the first, it is a matrix kernel that does one row."""

    def kernel(x):
        value = np.zeros(x.size, x.dtype)
        value[: x.shape[axis]] = faulty_kernels.good_silu(x.ravel()[: x.shape[axis]])[0]
        return value.reshape(x.shape)

    only("padded rows")
    findings = audit_kernel(kernel)
    assert findings.status == status
    assert ("only the first len(x) elements of a matrix" in summary_text(findings)) == (status == 0)


def test_a_kernel_that_misreads_transposed_matrices_may_be_for_vectors_only(only):
    def kernel(x):
        return faulty_kernels.good_silu(x.ravel("K"))[0].reshape(x.shape)

    only("transposed matrices")
    findings = audit_kernel(lambda x: kernel(x) if x.ndim > 1 else faulty_kernels.good_silu(x)[0])
    assert findings.status == 1
    assert "pass --vectors-only" in summary_text(findings)
    findings = audit_kernel(kernel, vectors_only=True)
    assert findings.status == 0
    assert "Not run (transposed matrices)" in summary_text(findings)


def test_a_matrix_may_come_back_flat_but_not_transposed(only):
    only("padded rows")
    assert audit_kernel(lambda x: faulty_kernels.good_silu(x)[0].ravel()).status == 0
    with pytest.raises(BadInput, match="returned shape"):
        audit_kernel(lambda x: faulty_kernels.good_silu(x)[0].T)


def test_misaligned_tails_and_the_sizes_of_real_models_are_tried():
    tried = [layout for family in layouts.families("numpy", 2) for layout in family.layouts]
    misaligned = [layout.size for layout in tried if layout.offset == 1]
    assert {size % 64 for size in misaligned if size > 64} == set(range(64))
    matrices = np.array([layout.shape for layout in tried if len(layout.shape) == 2])
    assert matrices.max(axis=0).tolist() == [65_539, 16_385]


def test_layouts_that_a_kernel_refuses_are_listed_and_fail_a_baseline(only, tmp_path):
    only("padded rows", "strides")
    assert audit_kernel(faulty_kernels.good_silu, json_file=tmp_path / "base.json").status == 0
    findings = audit_kernel(faulty_kernels.silu_of_vectors)
    assert findings.status == 0
    assert "Not run (padded rows): the kernel raised ValueError: vectors only." in summary_text(
        findings
    )
    assert audit_kernel(faulty_kernels.silu_of_vectors, baseline=tmp_path / "base.json").status == 1


def test_the_plainest_layout_with_the_fault_is_named(only):
    only("lengths", "offsets", part=slice(220))
    (fault,) = audit_kernel(faulty_kernels.silu_at_length_24).faults
    assert fault.note.endswith("; the first layout to differ has length 24")


def test_a_kernel_that_raises_at_one_length_fails(only):
    only("lengths")

    def kernel(x):
        assert len(x) != 40
        return faulty_kernels.good_silu(x)

    with pytest.raises(KernelFailed, match="on an array of length 40"):
        audit_kernel(kernel)


def test_sizes_that_a_slow_kernel_has_no_time_for_are_listed(only, monkeypatch):
    only("offsets")
    monkeypatch.setattr(time, "perf_counter", itertools.count().__next__)
    findings = audit_kernel(faulty_kernels.good_silu)
    assert findings.status == 0
    assert "Not run (offsets): no time within --timeout for 1 of 65,541+" in summary_text(findings)


def test_another_rounding_at_a_negative_stride_is_no_fault(only):
    def kernel(x):
        return np.nextafter(np.abs(x), np.float16(0)) if x.strides[0] < 0 else np.abs(x)

    only("negative strides")
    assert audit_kernel(kernel, "abs(x)").status == 0
    assert audit_kernel(kernel, "abs(x)", max_ulps=0).status == 1


def test_a_kernel_that_does_not_repeat_itself_is_not_blamed_on_layouts():
    calls = itertools.count()

    def kernel(x):
        return np.where(x == 2, next(calls) + 2, x)

    kernel.framework = "numpy"  # or a trial call would count, once any test has imported torch
    findings = audit_kernel(kernel, "x")
    assert [fault.kind for fault in findings.faults] == ["not-repeatable"]
