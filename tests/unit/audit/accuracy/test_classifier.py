"""A declared point binds, and a cause is named only on evidence."""

import numpy as np
import pytest
from audit_fixtures import few_layouts, keep_layouts, no_short_runs  # noqa: F401
from locations import DATA

from fpcheck.audit import audit, summary
from fpcheck.reference import get_format

pytestmark = pytest.mark.usefixtures("few_layouts", "no_short_runs")

half = get_format("float16").round


def audit_in_float64(activation, fmt, function, **options):
    """Audit a function that computes in float64. The audit rounds its results."""

    def kernel(x):
        return function(x.astype(np.float64))

    return audit(activation, fmt, implementation=kernel, theorems=False, **options)


def relu(x):
    return np.maximum(x, 0), x > 0


def hardswish(x):
    """With the inner slope, -0.5, at -3."""
    slope = np.select([x < -3, x < 3], [0, (2 * x + 3) / 6], 1)
    return x * (np.clip(x + 3, 0, 6) / 6), slope


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def flush(values):
    return np.where(np.abs(values) < 2.0**-14, 0 * values, values)


def shifted_tanh(x):
    return np.tanh(half(x - half(0.707))) + np.tanh(half(0.707))


@pytest.mark.parametrize(
    ("name", "declaration", "fmt", "kernel", "got"),
    [
        ("hardswish", "slope(-3) = 0", "float16", hardswish, "-0.5"),
        ("hardswish", "slope(-3) = 0", "e4m3fn", hardswish, "-0.5"),
        ("relu", "slope(0) = 0.5", "bfloat16", relu, "0"),
        ("relu", "slope(0) = 1", "e5m2", relu, "0"),
        ("relu", "slope(1234.5) = 0.75", "float32", relu, "1"),
        ("relu", "value(-777.25) = 7", "float64", relu, "0"),
    ],
)
def test_a_declared_point_binds(name, declaration, fmt, kernel, got):
    findings = audit_in_float64(f"{name}; {declaration}", fmt, kernel)
    assert findings.status == 1
    assert f"{declaration} is declared, but the kernel gives {got}." in summary(findings)


def test_a_kernel_that_keeps_to_the_declaration_passes():
    assert audit_in_float64("hardswish; slope(-3) = -0.5", "float16", hardswish).status == 0


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("relu; slope(0.1) = 7", "slope(0.1), as the point is no value of float8_e4m3"),
        ("sin(x)/x; slope(0) = 0", "slope(0), as there is no number to compare with"),
        ("relu; value(1e999" + "/1e-999" * 4 + ") = 1", "e+4995), as the point is no value"),
    ],
)
def test_a_declaration_that_cannot_bind_is_listed(formula, words):
    assert words in " ".join(summary(audit(formula, "e4m3", theorems=False)))


def test_the_slope_at_corners_that_cancel_is_no_convention():
    def kernel(x):
        return np.maximum(x, x / 4), (x > 0) + (x < 0) / 4

    (fault,) = audit_in_float64("max(x, 0) + 0.25*min(x, 0)", "e5m2", kernel).faults
    assert (fault.x, fault.got, fault.expected) == (0, 0, 0.25)


@pytest.mark.parametrize(
    ("formula", "kernel", "causes"),
    [
        ("x", lambda x: half(x - 0.707) + half(0.707), set()),
        ("tanh(x - 0.707) + tanh(0.707)", shifted_tanh, set()),
        ("x", lambda x: half(x + 0.125) - 0.125, set()),
        ("x", lambda x: half(x + 0.125 + 2**-13) - 0.125 - 2**-13, set()),
        ("elu", lambda x: np.where(x > 0, x, half(np.exp(x)) - 1), set()),
        ("leaky_relu", lambda x: np.maximum(x, 0), set()),
        ("tanh", lambda x: np.where(x == 2**-16, 0, np.tanh(x)), set()),
        ("tanh", lambda x: np.where(x == 2, 1, np.tanh(x)), set()),
        ("sigmoid", lambda x: np.where(x < -11, 0, sigmoid(x)), {"lost-tail"}),
        ("swish", lambda x: np.maximum(x, 0), {"lost-tail"}),
        ("1000*x", lambda x: 1000 * flush(x), {"flushed-subnormal"}),
        ("swish", lambda x: flush(x * sigmoid(x)), {"flushed-subnormal"}),
    ],
)
def test_a_cause_is_named_only_on_evidence(formula, kernel, causes):
    findings = audit_in_float64(formula, "float16", kernel)
    named = {fault.kind for fault in findings.faults} - {"beyond-max-ulps", "not-monotone"}
    assert (findings.status, named) == (1, causes)


def test_a_stored_baseline_knows_its_errors_under_another_kind():
    """It was recorded with zeros up to 2^-16, and calls them a flush."""

    baseline = DATA / "audit-v1-flush.json"

    def status_with_zeros_up_to(last):
        def kernel(x):
            return np.where((x >= 2**-17) & (x <= last), 0, x)

        return audit_in_float64("x", "float16", kernel, baseline=baseline).status

    assert '"flushed-subnormal"' in baseline.read_text()
    assert status_with_zeros_up_to(2**-16) == 0
    assert status_with_zeros_up_to(2**-15) == 1
