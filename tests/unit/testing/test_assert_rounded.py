"""`assert_rounded` on NumPy arrays: what passes, what fails, and what it says."""

import ml_dtypes
import numpy as np
import pytest

from fpcheck.reference import BadInput, NotCovered, get_format
from fpcheck.testing import PartlyChecked, assert_rounded, rounded

INF, NAN = np.inf, np.nan


def half(*values):
    return np.array(values, np.float16)


def stepped(values, steps):
    return (values.view(np.int16) + np.int16(steps)).view(np.float16)


def swish(x):
    wide = x.astype(np.float64)
    return wide / (1 + np.exp(-wide))


def test_max_ulps_counts_steps_from_the_right_result():
    x, y = half(0.3, -2.5, 7)[:, None], half(1.7, -0.01)
    right = (swish(x) * y).astype(np.float16)
    assert_rounded(right, "swiglu", x, y, max_ulps=0)
    assert_rounded(stepped(right, 1), lambda x, y: x * x.sigmoid() * y, x, y)
    assert_rounded(stepped(right, -2), "swish(x)*y", x, y, max_ulps=2)
    for steps, limit in ((1, 0), (2, 1), (-3, 2.9)):
        with pytest.raises(AssertionError, match="6 of 6 elements"):
            assert_rounded(stepped(right, steps), "swiglu", x, y, max_ulps=limit)


def test_a_failure_names_the_worst_element_of_all_blocks(monkeypatch):
    monkeypatch.setattr(rounded, "_BLOCK", 2)
    x = half(1, 2, 3)
    got = x[:, None] * half(1, 0.5)
    got[0, 0], got[2, 1] = 1.002, 1.51
    with pytest.raises(AssertionError) as failure:
        assert_rounded(got, "x*y", x[:, None], half(1, 0.5))
    assert str(failure.value).splitlines() == [
        "2 of 6 elements (33.3%) are not within 1 ulp of x*y in float16.",
        "The worst is got[2, 1]:",
        "  got      1.51 (10 ulps off)",
        "  x        3",
        "  y        0.5",
        "  exact    1.5",
        "  right    1.5",
        "  allowed  1.499 to 1.501 (3 values)",
    ]


@pytest.mark.parametrize(
    ("formula", "x", "passing", "failing"),
    [
        ("x", 65504, [65504, 65472], [INF, NAN]),  # ∞ is one step away, but no last-bit error
        ("x + 32", 65504, [INF, 65504], [-INF, NAN, 65472]),
        ("2*x", 65504, [INF], [65504]),  # nor is the largest value, far beyond it
        ("tanh", -INF, [-1], [NAN, 1]),
        ("log(x)", INF, [INF], [NAN, 65504]),
        ("relu", NAN, [NAN], [0, INF]),
        ("relu", -1, [0, -0.0, 6e-8], [1.2e-7, NAN]),
    ],
)
def test_the_ends_of_the_range(formula, x, passing, failing):
    for got in passing:
        assert_rounded(half(got), formula, half(x))
    for got in failing:
        with pytest.raises(AssertionError, match="1 of 1"):
            assert_rounded(half(got), formula, half(x))


@pytest.mark.parametrize(
    ("formula", "x", "y", "passing", "failing"),
    [
        ("log(x)*y", -1, 1, [NAN], [0, -INF]),
        ("log(x)*y", 0, 1, [NAN, -INF], [INF, -65504]),
        ("log(x)*y", 0, -2, [INF], [-INF]),
        ("log(x + y)", 1, -1, [-INF], [INF]),
        ("x/y", 1, 0, [INF, -INF], [0]),
        ("sin(x)/x*y", 0, 1, [NAN], [INF, 1]),
        ("x*y", 0, INF, [NAN], [0]),
    ],
)
def test_an_input_with_no_value_never_passes_in_silence(formula, x, y, passing, failing):
    for got in passing:
        with pytest.warns(PartlyChecked, match="At 1 of 1 elements, .* has no value"):
            assert_rounded(half(got), formula, half(x), half(y))
    for got in failing:
        with pytest.raises(AssertionError, match="no value here"):
            assert_rounded(half(got), formula, half(x), half(y))


def test_a_seeming_tie_passes_only_if_both_ways_would():
    x, formula = half(683), "3*exp(log(x))"  # 2049 lies between 2048 and 2050
    assert_rounded(half(2048), formula, x)
    for got, limit in ((2048, 0), (2052, 1)):
        with pytest.raises(AssertionError, match="could not be judged") as failure:
            assert_rounded(half(got), formula, x, max_ulps=limit)
        assert isinstance(failure.value, NotCovered)


def test_a_rounded_factor_is_named_and_can_be_admitted():
    x, y = half(3e-7, 1), half(100, 100)
    got = swish(x).astype(np.float16) * y
    with pytest.raises(AssertionError, match=r"All of these .* factor_format='float16'"):
        assert_rounded(got, "swiglu", x, y)
    assert_rounded(got, "swiglu", x, y, factor_format=x.dtype, max_ulps=0)
    with pytest.raises(AssertionError, match="even with factors rounded to float32"):
        assert_rounded(got, "swiglu", x, y, factor_format="float32")
    with pytest.raises(AssertionError, match=r"got\[1\]"):
        assert_rounded(stepped(got, 3), "swiglu", x, y, factor_format="float16")


def test_a_factor_may_not_overflow():
    with pytest.raises(AssertionError) as failure:
        assert_rounded(half(INF), "x^2*y", half(256), half(0.5), factor_format="float16")
    assert "right    32768" in str(failure.value)


def test_casts_in_each_mode_and_into_held_formats():
    x = np.array([9, 1.0625001, -1.0625, 2.5], np.float32)
    assert_rounded(x.astype(ml_dtypes.float8_e5m2), "x", x, max_ulps=0)
    assert_rounded(x.astype(ml_dtypes.float4_e2m1fn), "x", x, max_ulps=0)
    for mode, got in {
        "nearest-even": [9, 1.125, -1, 2.5],
        "nearest-away": [9, 1.125, -1.125, 2.5],
        "toward-zero": [9, 1, -1, 2.5],
        "down": [9, 1, -1.125, 2.5],
    }.items():
        assert_rounded(np.array(got, float), "x", x, max_ulps=0, rounding=mode, format="e4m3fn")
    with pytest.raises(AssertionError, match=r"2 of 4 .* \(rounding to-odd\)"):
        assert_rounded([9, 1, -1, 2.5], "x", x, max_ulps=0, rounding="to-odd", format="e4m3fn")


def test_saturation_is_named():
    got = np.array([448], ml_dtypes.float8_e4m3fn)
    with pytest.raises(AssertionError, match="output='float8_e4m3fn_sat'"):
        assert_rounded(got, "x", half(600))
    assert_rounded(got, "x", half(600), output=get_format("e4m3fn_sat"), max_ulps=0)


def test_any_slope_between_the_sides_of_a_kink_passes_unless_one_is_declared():
    x, y = half(0, 0, 0, 1), half(3)
    assert_rounded(half(0, 1.5, 3, 3), "reglu", x, y, derivative="x", max_ulps=0)
    assert_rounded(half(0, 0, 0, 1), "reglu", x, y, derivative="y", max_ulps=0)
    with pytest.raises(AssertionError, match=r"2 of 4 .* derivative in x of reglu"):
        assert_rounded(half(0, -1, 4, 3), "reglu", x, y, derivative="x")
    with pytest.raises(AssertionError, match="2 of 4"):
        assert_rounded(half(0, 0.5, 1, 1), "relu; slope(0) = 1", x, derivative="x")


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("swiglu", half(1)), {}, "pass y"),
        (("gelu", half(1), 2), {}, "has no y"),
        ((half(1), "gelu"), {}, "not text"),
        (("x*y", half(1, 2), half(1, 2, 3)), {}, "y has"),
        (("x", half(1, 2)), {}, "got has the shape"),
        (("x", half(1)), {"max_ulps": NAN}, "max_ulps"),
        (("x", half(1)), {"rounding": "nearest"}, "rounding mode"),
        (("x", half(1)), {"derivative": "y"}, "must be 'x'"),
        (("x + y", half(1), 1), {"factor_format": "float16"}, "needs a product"),
    ],
)
def test_bad_calls(arguments, options, words):
    with pytest.raises(BadInput, match=words):
        assert_rounded(half(1), *arguments, **options)


def test_nothing_to_check_is_no_pass():
    with pytest.raises(AssertionError, match="nothing to check"):
        assert_rounded(half(), "x", half())
