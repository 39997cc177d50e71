import math
import os
import subprocess
import sys
import weakref

import gmpy2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_bits, mpfr_activation, mpfr_round

from fpcheck import strategies
from fpcheck.reference import THEOREM_ACTIVATIONS, BadInput, NotCovered, get_activation, get_format
from fpcheck.reference.activations import tables
from fpcheck.reference.activations.definitions import BUILT_IN
from fpcheck.reference.activations.taylor import round_nearby

INF = math.inf
built_in = pytest.mark.parametrize("name", BUILT_IN)
six = pytest.mark.parametrize("name", THEOREM_ACTIVATIONS)


@built_in
@pytest.mark.parametrize("fmt", ["e4m3", "e5m2", "e3m4", "float16", "bfloat16"])
def test_every_table_entry_is_mpfr_rounded_once(name, fmt):
    activation = get_activation(name, fmt)
    x, value, slope = activation.table()
    expected = [mpfr_activation(name, activation.format, it) for it in x.tolist()]
    assert_bits(np.stack([value, slope], axis=1), expected)


@built_in
@settings(max_examples=60)
@given(data=st.data())
def test_wide_formats_are_mpfr_rounded_once(name, data):
    fmt = data.draw(strategies.theorem_formats())
    x = data.draw(strategies.floats(fmt) | strategies.floats_within(fmt, 800))
    assert_bits(get_activation(name, fmt).at(x), mpfr_activation(name, fmt, x))


@six
@pytest.mark.parametrize("fmt", ["float32", "float64", "e9m45"])
def test_the_polynomial_path_settles_most_points_and_is_right(name, fmt):
    activation, rng = get_activation(name, fmt), np.random.default_rng(0)
    for centre in (-20.1, -0.751, 0.3, 9.0):
        x = np.unique(activation.format.round(centre * (1 + rng.random(150) * 2e-5)))
        found = round_nearby(activation.definition.value, x, activation.format).T
        expected = np.array([mpfr_activation(name, activation.format, it) for it in x.tolist()])
        settled = ~np.isnan(found)
        assert settled.mean() > 0.5
        assert_bits(found[settled], expected[settled])
        assert_bits(np.transpose(activation.value_and_derivative(x)), expected)


@pytest.mark.parametrize(
    ("name", "below", "above"),
    [
        ("relu", (0, 0), (INF, 1)),
        ("elu", (-1, 0), (INF, 1)),
        ("gelu", (0, 0), (INF, 1)),
        ("silu", (0, 0), (INF, 1)),
        ("sigmoid", (0, 0), (1, 0)),
        ("tanh", (-1, 0), (1, 0)),
        ("log(1+exp(x))", (0, 0), (INF, 1)),
        ("x/(1+exp(-x))", (0, 0), (INF, 1)),
        ("x*tanh(softplus(x))", (0, 0), (INF, 1)),
        ("x/(1+abs(x))", (-1, 0), (1, 0)),
        ("x/sqrt(4+x^2)", (-1, 0), (1, 0)),
        ("max(x, x/4)", (-INF, 0.25), (INF, 1)),
        ("x*exp(-exp(-x))", (0, 0), (INF, 1)),
        ("log(sigmoid(x))", (-INF, 1), (0, 0)),
        ("atan(x)", (-1.5703125, 0), (1.5703125, 0)),
        ("sin(x)", (math.nan, math.nan), (math.nan, math.nan)),
    ],
)
def test_limits(name, below, above):
    activation = get_activation(name, "float16")
    assert_bits([activation.at(-INF), activation.at(INF)], [below, above])


@pytest.mark.parametrize(
    ("formula", "fmt", "x", "value", "slope"),
    [
        ("relu", "float16", -0.0, 0.0, 0.0),
        ("elu", "float16", 0.0, 0.0, 1.0),
        ("abs(x)", "float16", 0.0, 0.0, 0.0),
        ("max(0, x)", "float16", 0.0, 0.0, 0.0),
        ("min(max(x, 0), 6)", "float16", 6.0, 6.0, 0.0),
        ("where(x >= 0, x, 0)", "float16", 0.0, 0.0, 1.0),
        ("gelu", "float64", 5e-324, 5e-324, 0.5),  # a hair above a tie
        ("gelu", "float64", -5e-324, -0.0, 0.5),
        ("gelu", "float64", -1e308, -0.0, -0.0),
        ("x*(1+erf(x/sqrt(2)))/2", "float64", -1e308, -0.0, -0.0),
        ("0.1*x", "e4m2", 1.25, 0.125, 0.09375),
        ("0.9*x", "e4m2", 1.25, 1.0, 0.875),  # exactly the tie 1.125
        ("1.1*x", "e4m2", 1.25, 1.5, 1.0),  # exactly the tie 1.375
        ("1.1*x*sigmoid(x)", "e8m2", 1.25 * 2.0**100, 1.25 * 2.0**100, 1.0),  # a hair under it
        ("log(1+exp(x))", "float64", 1e38, 1e38, 1.0),
        ("sqrt(x)", "float16", 2.25, 1.5, 0.333251953125),
        ("log(x)", "float16", -1.0, math.nan, math.nan),
        ("1/x", "float16", 0.0, math.nan, math.nan),
        ("-x^2 + 2**-1*3", "float16", 3.0, -7.5, -6.0),
        ("exp(x)", "e4m3fn", 7.0, math.nan, math.nan),
        ("exp(x)", "e4m3fn_sat", 7.0, 448.0, 448.0),
        ("gelu", "e4m3fnuz", -64.0, 0.0, 0.0),
        ("x/(1+exp(-x))", "float64", -1e38, -0.0, -0.0),
        ("1.5*log(1+exp(x))", "e8m2", 1.5 * 2.0**100, 1.25 * 2.0**101, 1.5),  # a hair above a tie
        ("max(x, 0) + min(x, 0)", "float16", 0.0, 0.0, 1.0),  # two corners, and no kink
        ("where(x == 1, 2, 2*x)", "float16", 1.0, 2.0, 2.0),
        ("relu; slope(0) = 1/2", "float16", 0.0, 0.0, 0.5),
        ("hardswish; slope(-3) = -0.5; slope(3) = 1.5", "float16", -3.0, 0.0, -0.5),
        ("sin(x)/x; value(0) = 1; slope(0) = 0", "float16", 0.0, 1.0, 0.0),
        ("sin(x)/x; value(0) = 1", "float16", 0.0, 1.0, math.nan),
        ("sin(pi*x)", "float16", 1.0, 0.0, -3.140625),
        ("Leaky-ReLU", "float16", -100.0, -1.0, 0.01000213623046875),
        ("2 \u00d7 x \u2212 1", "float16", 1.0, 1.0, 2.0),
    ],
)
def test_ties_kinks_and_tails(formula, fmt, x, value, slope):
    assert_bits(get_activation(formula, fmt).at(x), (value, slope))


@pytest.mark.parametrize(
    "function",
    ["exp", "expm1", "log", "log1p", "sqrt", "tanh", "erf", "erfc", "sin", "cos", "atan"],
)
def test_each_function_and_its_derivative_against_a_difference_quotient(function):
    activation = get_activation(f"{function}(3*x/2)^3 / x", "float32")
    x = activation.format.round(np.linspace(0.51, 0.99, 200))  # enough for the polynomial path
    expected = []
    with gmpy2.context(precision=400):
        for point in map(gmpy2.mpfr, x.tolist()):
            step = gmpy2.mpfr(2) ** -150
            low, at, high = (
                getattr(gmpy2, function)(3 * t / 2) ** 3 / t
                for t in (point - step, point, point + step)
            )
            expected.append(
                [mpfr_round(activation.format, it) for it in (at, (high - low) / step / 2)]
            )
    assert_bits(np.transpose(activation.value_and_derivative(x)), expected)
    assert_bits([activation.at(it) for it in x.tolist()], expected)


def test_what_cannot_be_decided_is_not_guessed():
    with pytest.raises(NotCovered, match="cannot be rounded"):
        get_activation("1.5*exp(log(x))", "e5m2").at(1.5)  # a tie, 2.25, in disguise
    with pytest.raises(NotCovered, match=r"σ\(.*\) cannot be rounded"):
        get_activation("1.5*exp(log(x))", "e5m2").table()


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("relux", BadInput, "unknown activation"),
        ("x +", BadInput, "column 4"),
        ("2x", BadInput, "column 2 .*2 ⟨here⟩ x"),
        ("gleu", BadInput, "did you mean gelu"),
        ("x*softplsu(x)", BadInput, "column 3 .* softplus"),
        ("x; slope(x) = 1", BadInput, "column 10 .* a number"),
        ("x; slope(0) = x", BadInput, "a constant"),
        ("x; slope(0) = 1; slope(0) = 2", BadInput, "no slope is declared yet"),
        ("x" + "".join(f"; slope({k}) = 0" for k in range(17)), NotCovered, "at most 16"),
        ("where(x, 1, 2)", BadInput, "a comparison"),
        ("__import__('os')", BadInput, "column 1"),
        ("", BadInput, "the end"),
        ("(" * 900 + "x" + ")" * 900, NotCovered, "nests deeper"),
        ("x+" * 900 + "x", NotCovered, "nests deeper"),
        ("x" + " + x" * 900, NotCovered, "limit"),
        ("1e999999999*x", NotCovered, "exponents"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_formulas(text, error, words):
    with pytest.raises(error, match=words):
        get_activation(text, "float16")


def test_only_values_of_the_format_are_taken():
    with pytest.raises(BadInput, match="round it first"):
        get_activation("relu", "float16").value([0.1])
    assert get_activation("relu", "float16").value(np.ones((2, 3))).shape == (2, 3)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FPCHECK_CACHE", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b"", lambda b: b[:-1] + b"\1"])
def test_a_damaged_table_is_rebuilt(cache, damage):
    fmt, table = get_format("e5m4"), np.arange(20.0).reshape(4, -1)
    tables.read_or_compute("x", fmt, lambda: table)
    assert_bits(tables.read_or_compute("x", fmt, lambda: 1 / 0), table)
    (file,) = cache.glob("*.table")
    file.write_bytes(damage(file.read_bytes()))
    assert_bits(tables.read_or_compute("x", fmt, lambda: -table), -table)
    assert tables.read("2*x", fmt) is None


def test_a_full_cache_drops_the_table_used_longest_ago(cache, monkeypatch):
    fmt, table = get_format("e5m4"), np.ones((4, 100))
    monkeypatch.setattr(tables, "MOST_BYTES", 3 * (table.nbytes + 32))
    (cache / "my-own.table").write_bytes(bytes(10**5))
    for formula in ("x", "2*x", "3*x", "x", "4*x"):
        for file in cache.glob("*.table"):  # whatever the resolution of the clock
            os.utime(file, (0, file.stat().st_mtime - 10))
        tables.read_or_compute(formula, fmt, lambda: table)
    kept = [it for it in ("x", "2*x", "3*x", "4*x") if tables.is_stored(it, fmt)]
    assert kept == ["x", "3*x", "4*x"]
    assert (cache / "my-own.table").exists()


def test_live_activations_do_not_keep_their_tables(cache):
    fmt = get_format("e5m4")
    activations = [get_activation(f"x + {k}", fmt) for k in range(1000, 1048)]
    held = [weakref.ref(it._padded_table()) for it in activations]
    assert sum(it() is not None for it in held) == 32
    for file in cache.glob("*.table"):
        file.unlink()
    assert_bits(activations[0].value([0.0, 24.0]), [992.0, 1024.0])


def test_an_unwritable_cache_is_no_obstacle(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("FPCHECK_CACHE", str(cache / "file" / "below"))
    assert tables.read_or_compute("x", get_format("e5m4"), lambda: np.ones((4, 1))).sum() == 4


def test_parallel_workers_compute_a_table_once(cache):
    program = """
import time, numpy
from fpcheck.reference import get_format
from fpcheck.reference.activations import tables
def compute():
    print("computed")
    time.sleep(0.5)
    return numpy.ones((4, 5)) / 2
print(tables.read_or_compute("x", get_format("e5m4"), compute).sum())
"""
    command = [sys.executable, "-c", program]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    lines = sorted(line for worker in workers for line in worker.communicate()[0].split())
    assert lines == ["10.0", "10.0", "10.0", "computed"]
