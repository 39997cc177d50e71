"""Kernels that are wrong only in a large batch, a long row or a view, at the audits' real sizes."""

import numpy as np
import pytest
from audit_fixtures import summary_text
from row_kernels import rms_norm, softmax

from fpcheck.audit import KernelFailed, audit, large_shapes
from fpcheck.audit.casts import layouts as cast_layouts
from fpcheck.audit.rows import plan, stages

USUAL_TRIALS = plan._usual_trials()


@pytest.fixture(autouse=True)
def _few_other_shapes(monkeypatch):
    trials = [trial for trial in USUAL_TRIALS if trial.shape == (1, 2)]
    monkeypatch.setattr(plan, "_usual_trials", lambda: trials)
    monkeypatch.setattr(cast_layouts, "LARGE", 2**12)


@pytest.fixture
def _long_rows(monkeypatch, small_large_shapes):
    trials = [trial for trial in USUAL_TRIALS if not 2 < trial.shape.length <= 16384]
    monkeypatch.setattr(plan, "_usual_trials", lambda: trials)
    monkeypatch.setattr(stages.Shrinker, "shrink", lambda self, example: example)


def plain_softmax(x):
    terms = np.exp(x - x.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def stops_at_65535_rows(y):
    y[65535 if y.ndim == 2 else len(y) :] = 0


def stops_at_65536_columns(y):
    if y.ndim == 2:
        y[:, 65536:] = 0


def stops_at_2_to_the_22(y):
    y.reshape(-1)[2**22 :] = 0


# The operation, its format, its options and a sound kernel.
GATE = ("x*y", "e5m2", {"range": (1, 2)}, lambda x, y: x.astype(np.float32) * y.astype(np.float32))
CAST = ("cast", "float16", {"range": (1, 2), "output": "float32"}, lambda x: x.astype(np.float32))
ROWS = ("softmax", "float32", {}, plain_softmax)


def audit_with(fault, operation, format, options, sound):
    def kernel(*inputs):
        y = np.ascontiguousarray(sound(*inputs))
        fault(y)
        return y

    return audit(operation, format, implementation=kernel, **options), kernel


def assert_reproduces(fault, broken, sound):
    assert fault.kind == "depends-on-layout"
    exec(fault.reproducer, {"kernel": sound})
    with pytest.raises(AssertionError):
        exec(fault.reproducer, {"kernel": broken})


@pytest.mark.parametrize(
    ("case", "fault", "size"),
    [
        (GATE, stops_at_65535_rows, "_TALL"),
        (GATE, stops_at_65536_columns, "_WIDE"),
        (GATE, stops_at_2_to_the_22, "_BATCH"),
        (CAST, stops_at_65535_rows, "_TALL"),
        (CAST, stops_at_65536_columns, "_WIDE"),
        (ROWS, stops_at_65535_rows, "_TALL"),
        (ROWS, stops_at_2_to_the_22, "_BATCH"),
    ],
)
def test_a_kernel_that_stops_short_is_caught(case, fault, size, request, monkeypatch):
    real_shape = getattr(large_shapes, size)
    request.getfixturevalue("small_large_shapes")
    monkeypatch.setattr(large_shapes, size, real_shape)
    found, kernel = audit_with(fault, *case)
    (only,) = found.faults
    assert (found.status, only.severity) == (1, "grave")
    assert_reproduces(only, kernel, case[-1])


@pytest.mark.usefixtures("small_large_shapes")
@pytest.mark.parametrize("case", [GATE, CAST, ROWS], ids=["gate", "cast", "rows"])
def test_a_slow_kernel_is_spared_the_large_shapes_and_the_result_says_so(case, monkeypatch):
    clock = iter(range(0, 10**6, 10))
    monkeypatch.setattr(large_shapes, "time", type("Clock", (), {"monotonic": clock.__next__}))
    found, _ = audit_with(lambda y: None, *case)
    assert found.status == 0
    assert "a longer --timeout" in " ".join(summary_text(found).split())


@pytest.mark.usefixtures("small_large_shapes")
@pytest.mark.parametrize("view", ["padded", "transposed"])
def test_a_norm_that_ignores_strides_is_caught(view):
    def kernel(x):
        if (view == "padded") == (x.strides[1] == x.itemsize):
            x = np.lib.stride_tricks.as_strided(x, x.shape, (x.shape[1] * x.itemsize, x.itemsize))
        return rms_norm(x)

    found = audit("rms_norm", "float16", implementation=kernel)
    assert [result.verdict for result in found.results] == ["sampled", "sampled", "refuted"]
    assert {(fault.of, fault.details["view"]) for fault in found.faults} == {
        ("value", view),
        ("gradient", view),
    }
    for fault in found.faults:
        assert_reproduces(fault, kernel, rms_norm)


@pytest.mark.usefixtures("small_large_shapes")
def test_a_kernel_that_is_a_little_off_everywhere_has_no_fault_of_layout():
    rng = np.random.default_rng(0)

    def noisy(x):
        y = plain_softmax(x)
        return y if x.flags.c_contiguous and len(x) > 1 else y * rng.uniform(1, 1.0001, x.shape)

    found = audit("softmax", "float32", implementation=noisy)
    assert found.status == 1
    assert "depends-on-layout" not in {fault.kind for fault in found.faults}


@pytest.mark.usefixtures("_long_rows")
def test_a_softmax_that_sums_only_65536_entries_is_caught():
    def kernel(x):
        terms = np.exp(x - x.max(-1, keepdims=True))
        return terms / terms[:, :65536].sum(-1, keepdims=True)

    with np.errstate(all="ignore"):
        found = audit("softmax", "float32", implementation=kernel)
    assert found.faults[0].where == "rows of length 131,101"


@pytest.mark.usefixtures("_long_rows")
def test_a_kernel_may_refuse_long_rows():
    def kernel(x):
        if x.shape[1] > 16384:
            raise ValueError("a row must fit one block")
        return softmax(x)

    found = audit("softmax", "float16", implementation=kernel)
    assert found.status == 0
    assert "On a 5×32000 matrix, it raised ValueError" in summary_text(found)


def test_a_kernel_with_weights_is_told_how_it_is_called():
    with pytest.raises(KernelFailed, match=r"It is called as f\(x\)"):
        audit("rms_norm", "float16", implementation=lambda x, weight: x * weight)
