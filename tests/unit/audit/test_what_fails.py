"""Severity, the opening line, and --range, --atol, --ignore and --fail-on for an activation."""

import json
import math
import re

import numpy as np
import pytest
from audit_fixtures import (  # noqa: F401
    few_layouts,
    keep_layouts,
    no_short_runs,
    no_worker_process,
    run_here,
    summary_text,
)

from fpcheck.audit import KernelFailed, audit, summary
from fpcheck.audit.frame.severity import Severity, absolute_errors, grade
from fpcheck.reference import BadInput, get_format

pytestmark = pytest.mark.usefixtures("few_layouts", "no_short_runs")

# As much range as bfloat16 has, and few enough values for a quick audit.
WIDE = "e8m3"


def audit_of(activation, fmt, function, **options):
    """The function computes in float64, and the audit rounds its results."""

    def kernel(x):
        return function(x.astype(np.float64))

    return audit(activation, fmt, implementation=kernel, **{"theorems": False} | options)


def kinds(differences):
    return {difference.kind for difference in differences}


def silu(x):
    return x / (1 + np.exp(-x))


def silu_without_tail(start):
    return lambda x: np.where(x < start, -0.0, silu(x))


@pytest.mark.parametrize(
    ("fmt", "x", "got", "expected", "severity"),
    [
        ("bfloat16", -89, 0, -2e-37, "negligible"),
        ("bfloat16", -3, 0, -0.004, "grave"),
        ("e4m3", -3, 0, -0.0039, "grave"),
        ("float16", 148, math.nan, 1, "grave"),
        ("float16", 65504, math.inf, 65504, "grave"),
        ("bfloat16", 1e19, math.nan, 1, "moderate"),
        ("bfloat16", 0, math.nan, 1e-40, "grave"),
        ("float16", 1000, 1002, 1000, "minor"),
        ("float32", 1000, 1002, 1000, "grave"),
        ("bfloat16", -5, 0, -1.4e-6, "negligible"),
        ("float32", -5, 0, -1.4e-6, "minor"),
    ],
)
def test_severity_comes_from_size_place_and_format(fmt, x, got, expected, severity):
    x, got, expected = np.array([[x], [got], [expected]], np.float64)
    absolute = absolute_errors(got, expected)
    grades = grade(get_format(fmt), absolute=absolute, expected=expected, magnitudes=np.abs(x))
    assert Severity(grades.severity[0]).label == severity


def test_the_gravest_comes_first_but_the_stored_order_is_by_kind():
    def kernel(x):
        return np.select([x == -80, x == 2], [-silu(x), 1], silu(x))

    findings = audit_of("swish", WIDE, kernel)
    stored = [(fault["kind"], fault["severity"]) for fault in findings.as_json()["faults"]]
    assert (stored[0], stored[-1]) == (("wrong-sign", "negligible"), ("beyond-max-ulps", "grave"))
    assert "at x = 2 it gives 1, not 1.75" in summary(findings)[0]
    shown = re.findall(r"^  (grave|negligible) ", "\n".join(summary(findings)), re.M)
    assert shown == ["grave", "grave", "negligible"]


def test_severity_does_not_rest_on_the_most_ulps_or_the_largest_error():
    def kernel(x):
        return np.select([x == -60, x == 2, x == 2**20], [1e6 * silu(x), 2.5, 1.25 * x], silu(x))

    findings = audit_of("swish", WIDE, kernel, ignore="not-monotone")
    (fault,) = findings.faults
    assert summary(findings)[0].endswith("at x = 2 it gives 2.5, not 1.75.")
    assert re.search(r"^  grave .* 0\.75$", "\n".join(summary(findings)), re.M)
    assert (fault.x, fault.gravest.x, fault.severity) == (-60, 2, "grave")
    with pytest.raises(AssertionError, match=r"value at 2\.0: got"):
        run_here(fault.reproducer)
    assert "x, expected = -60.0," in fault.reproducer


@pytest.mark.parametrize(("fmt", "inputs"), [(WIDE, None), ("e8m10", (-200, -20))])
def test_the_tolerance_that_is_offered_accepts_negligible_faults(fmt, inputs):
    kernel = silu_without_tail(-70)
    findings = audit_of("swish", fmt, kernel, range=inputs)
    assert findings.status == 1
    atol = re.search(r"negligible.*--atol (\S+)$", summary(findings)[0])[1]

    accepted = audit_of("swish", fmt, kernel, range=inputs, atol=atol)
    assert (accepted.status, kinds(accepted.accepted)) == (0, {"lost-tail"})
    assert f"--atol {atol} accepted lost-tail" in summary_text(accepted)
    assert accepted.as_json()["accepted"][0]["reason"] == "within-atol"
    assert audit_of("swish", fmt, kernel, range=inputs, atol=float(atol) / 4).status == 1


@pytest.mark.parametrize(("start", "offered"), [(-10, ["--atol 0.0002"]), (-6, [])])
def test_no_tolerance_is_offered_that_could_hide_a_grave_fault(start, offered):
    line = summary(audit_of("swish", WIDE, silu_without_tail(start)))[0]
    assert re.findall(r"--atol \S+", line) == offered


def test_a_kernel_that_passes_is_told_from_a_theorem_that_is_undecided():
    findings = audit_of("x^2", "e4m3", np.square, theorems=True)
    assert findings.status == 3
    assert re.search(r"passed.*status is 3 only because Theorem", summary(findings)[0])

    def flushed(x):
        return np.where(np.abs(x) < 2.0**-15, 0 * x, np.square(x))

    assert summary(audit_of("x^2", "e6m3", flushed, theorems=True))[0].endswith("--no-theorems")


@pytest.mark.parametrize(("wrong", "kind"), [(math.nan, "nan"), (-math.inf, "overflow")])
@pytest.mark.parametrize("options", [{"atol": 1e300}, {"ignore": "lost-tail,beyond-max-ulps"}])
def test_nan_and_infinity_do_not_hide_in_an_accepted_tail(wrong, kind, options):
    def kernel(x):
        return np.where(x == -6, wrong, silu_without_tail(-4)(x))

    assert audit_of("swish", "e5m2", silu_without_tail(-4), **options).status == 0
    assert kinds(audit_of("swish", "e5m2", kernel, **options).faults) == {kind}


def test_a_result_of_two_kinds_fails_until_both_are_ignored():
    def kernel(x):
        return np.where(x == -448, 5, np.tanh(x))

    ignored = ["not-monotone", "wrong-sign"]
    assert kinds(audit_of("tanh", "e5m2", kernel, ignore=ignored).faults) == {"out-of-range"}
    findings = audit_of("tanh", "e5m2", kernel, ignore=[*ignored, "out-of-range"])
    assert (findings.status, kinds(findings.accepted)) == (0, set(ignored))


def test_nan_does_not_hide_in_an_ignored_layout():
    def in_short_arrays(change):
        return lambda x: np.tanh(x) * (change if x.size < 100 else 1)

    options = {"ignore": "depends-on-layout"}
    assert audit_of("tanh", "e5m2", in_short_arrays(0.5), **options).status == 0
    assert audit_of("tanh", "e5m2", in_short_arrays(math.nan), **options).status == 1
    assert audit_of("tanh", "e5m2", in_short_arrays(0.5), atol=0.5).status == 0
    assert audit_of("tanh", "e5m2", in_short_arrays(0.5), atol=0.25).status == 1


@pytest.mark.parametrize(
    ("fmt", "low", "high", "sweep", "verdict", "count"),
    [
        ("e5m2", "-0x1p2", "0", None, "exhausted", 70),
        ("e5m2", "1e0", "inf", None, "exhausted", 64),
        ("float32", 1, 1.0001, None, "exhausted", 839),
        ("float32", -3, -3, None, "exhausted", 1),
        ("e8m16", -0.25, -0.0625, (1, 1), "exhausted", 2**17 + 1),
        ("e8m16", -4, -0.5, None, "sampled", None),
    ],
)
def test_the_kernel_gets_no_input_outside_the_range(fmt, low, high, sweep, verdict, count):
    ends = [float.fromhex(end) if "x" in str(end) else float(end) for end in (low, high)]

    def kernel(x):
        assert ((ends[0] <= x) & (x <= ends[1])).all()
        return np.where(x == x.dtype.type(1 / 8), 1.25, 1) * np.maximum(x, 0)

    findings = audit_of("relu", fmt, kernel, range=(low, high), sweep=sweep)
    result = findings.results[-1]
    assert (findings.status, result.verdict) == (0, verdict)
    assert count in (None, result.cases)
    assert "--range left out every input outside" in summary_text(findings)
    assert findings.as_json()["audit"]["range"] == [end.hex() for end in ends]


def test_a_search_keeps_to_the_range_and_finds_its_end():
    (fault,) = audit_of("x", "e8m16", lambda x: 2 * x, range=(3, 40)).faults
    assert (fault.ranges, fault.gravest.x) == ([(3, 40)], 40)


def test_a_range_in_which_the_function_is_undefined_does_not_pass():
    findings = audit_of("log(x)", "e5m2", np.log, range=(-4, -1))
    assert findings.status == 3
    assert "did not pass" in summary(findings)[0]


def with_negative_zeros(x):
    return x * (x > 0)


def with_slope_1_at_0(x):
    return np.maximum(x, 0), (x >= 0) * 1.0


def with_nan_at_infinity(x):
    return np.maximum(x, 0) + (x - x)


def with_nan_at_infinity_in_long_arrays(x):
    return with_nan_at_infinity(x) if x.size >= 16 else np.maximum(x, 0)


def with_a_wrong_last_bit(x):
    return np.where(x == 1, 1.25, np.maximum(x, 0))


@pytest.mark.parametrize(
    ("kind", "kernel"),
    [
        ("sign-of-zero", with_negative_zeros),
        ("kink", with_slope_1_at_0),
        ("non-finite-input", with_nan_at_infinity),
        ("non-finite-input", with_nan_at_infinity_in_long_arrays),
        ("last-bit", with_a_wrong_last_bit),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.usefixtures("no_worker_process")
def test_a_remark_fails_on_request_and_its_program_shows_it(kind, kernel, monkeypatch, tmp_path):
    def run(**options):
        return audit("relu", "e5m2", implementation=kernel, theorems=False, **options)

    usual = run()
    assert (usual.status, kind in kinds(usual.remarks)) == (0, True)
    findings = run(fail_on=[kind], atol=1e-9, json_file=tmp_path / "a.json")
    assert (findings.status, kinds(findings.faults)) == (1, {kind})
    assert run(fail_on=kind, atol=1e-9, baseline=tmp_path / "a.json").status == 0

    program = findings.faults[0].reproducer
    with pytest.raises(AssertionError, match="expected"):
        run_here(program)
    monkeypatch.setitem(globals(), kernel.__name__, lambda x: (np.maximum(x, 0), (x > 0) * 1.0))
    run_here(program)


def test_a_kernel_must_take_non_finite_inputs_if_they_fail():
    def kernel(x):
        assert np.isfinite(x).all()
        return x

    assert audit_of("x", "e4m3", kernel).status == 0
    with pytest.raises(KernelFailed):
        audit_of("x", "e4m3", kernel, fail_on="non-finite-input")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ignore": "lost-tails"}, "is no kind of this audit: did you mean lost-tail"),
        ({"ignore": "zzz"}, "is no kind of this audit; it has nan, overflow"),
        ({"fail_on": ["kink,"]}, "is no kind"),
        ({"ignore": "kink", "fail_on": "kink"}, "both name kink"),
        ({"atol": -1e-9}, "from 0"),
        ({"atol": math.inf}, "finite"),
        ({"atol": math.nan}, "not a number"),
        ({"range": (2, 1)}, "LO ≤ HI"),
        ({"range": ("nan", 1)}, "not a number"),
        ({"range": 1}, "two numbers"),
        ({"range": (1.01, 1.02)}, "the nearest are 1.0 and 1.125"),
        ({"range": (1e9, "inf")}, "its largest is 240"),
        ({"range": (0, 1), "fail_on": "non-finite-input"}, "nothing to check"),
    ],
)
def test_options_that_are_refused(options, words):
    with pytest.raises(BadInput, match=words):
        audit_of("x", "e4m3", np.positive, **options)


@pytest.mark.parametrize(
    "options", [{"range": (-8, 8)}, {"atol": 0.01}, {"ignore": "nan"}, {"fail_on": "kink"}]
)
def test_a_baseline_must_have_the_same_options(options, tmp_path):
    plain, other = tmp_path / "plain.json", tmp_path / "other.json"
    kernel = silu_without_tail(-2)
    audit_of("swish", "e4m3", kernel, json_file=plain)
    audit_of("swish", "e4m3", kernel, json_file=other, **options)
    assert json.loads(plain.read_text())["audit"].keys() == {
        "formula",
        "format",
        "max_ulps",
        "sweep",
    }

    assert audit_of("swish", "e4m3", kernel, baseline=other, **options).status == 0
    worse = audit_of("swish", "e4m3", silu_without_tail(-1), baseline=other, **options)
    assert "has a worse fault, which is grave: lost-tail" in summary(worse)[0]
    with pytest.raises(BadInput, match="same options"):
        audit_of("swish", "e4m3", kernel, baseline=plain, **options)
    with pytest.raises(BadInput, match="same options"):
        audit_of("swish", "e4m3", kernel, baseline=other)
