"""`fpcheck iterate` and `fpcheck round`."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from fpcheck.constants import cast_loss, stored
from fpcheck.iteration import iterate
from fpcheck.reference import Layer, Network, get_activation, get_format, save_network
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS
from fpcheck.reference.arrays import same_bits
from fpcheck.reference.iterates import deep
from fpcheck.reference.iterates.maps import get_map


@pytest.mark.parametrize(
    ("formula", "high", "facts"),
    [
        ("x*x", 1, [15361, 16, {"1": 2}, 16]),
        ("4*x*(1-x)", 1, [15361, 83, {"1": 2, "40": 1}, 120]),
        ("max(0.99*x+0.01,0)", 2, [16385, 362, {"1": 103}, 362]),
        ("-x", 0, [1, 0, {"1": 1}, 1]),
    ],
)
def test_the_known_examples(fpcheck, formula, high, facts):
    assert fpcheck(f"iterate {formula} --format fp16 --range 0 {high} --json out.json")[0] == 0
    found = json.loads(Path("out.json").read_text())
    assert [found[it] for it in ("states", "tail", "cycles", "idempotent_power")] == facts


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("x/3*3 - x", lambda x, c: x / c(3) * c(3) - x),
        ("(x + 0.1) + 0.2", lambda x, c: (x + c(0.1)) + c(0.2)),
        ("where(x < 1, sqrt(abs(x)), -x^2)", lambda x, c: np.where(x < 1, np.sqrt(abs(x)), -x * x)),
        ("min(1/x, pi)", lambda x, c: np.minimum(c(1) / x, c(np.pi))),
    ],
)
def test_each_operation_is_rounded_as_numpy_does(formula, plain, dtype):
    x = np.append(np.random.default_rng(0).normal(size=200) * 3, [0, np.inf, np.nan]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = plain(x, dtype) + dtype(0)
    f = get_map(formula, get_format(dtype.__name__))
    assert same_bits(f(x.astype(float)[:, None])[:, 0], expected).all()


def test_an_orbit_that_leaves_is_followed_and_said(fpcheck):
    out = fpcheck("iterate x+1 --format e5m2 --range -1e0 1 --orbit 0.5")[1]
    assert "Orbits leave the range, and were followed through 12 more states" in out
    assert "0.5 leaves the range and reaches 8.0 after 8 steps, on a cycle of 1" in out
    assert "states end at ∞ or NaN" in fpcheck("iterate x*x --format e5m2 --range 0 2")[1]


def test_the_range_may_be_the_whole_format(fpcheck):
    assert fpcheck("iterate x/2 --format e5m2 --range -inf inf")[1].startswith("247 states")


def test_a_weight_tied_network(fpcheck):
    turn = Layer.from_dense([[0, -1], [1, 0]], [0, 0])
    save_network(Network(get_activation("relu", "float32"), [turn]), "n.safetensors")
    found = iterate("n.safetensors", format="e4m3", low=-1, high=1).deep
    assert (found.tail, found.cycles, found.power) == (0, {1: 1, 4: (113**2 - 1) // 4}, 4)
    assert found.largest_jump()[0] == 1 / 16


def test_past_the_limit_single_orbits_agree_with_a_plain_loop():
    found = iterate("4*x*(1-x)", format="float32", low=0, high=1, orbits=[[0.25 + 2**-9]])
    seen, x = {}, np.float32(0.25 + 2**-9)
    while x not in seen:
        seen[x], x = len(seen), np.float32(4) * x * (np.float32(1) - x)
    assert (found.deep, found.orbits[0][1:3]) == (None, (seen[x], len(seen) - seen[x]))
    assert iterate("4*x*(1-x)", format="float64", low=0, high=1, steps=50).status == 3


def test_the_sweep_shows_a_tail_that_grows_and_a_jump_that_stays():
    sweep = iterate("x*x", format="float16", low=0.5, high=1, sweep=True).sweep
    assert [sweep[it].tail for it in ("float8_e5m2", "float16", "e5m17")] == [7, 16, 23]
    assert {it.largest_jump()[0] for it in sweep.values()} == {1}


@pytest.mark.parametrize(
    ("formula", "degree", "tolerance", "verdict"),
    [
        ("x*x", 8, 0.25, "refuted"),
        ("x*x", 0, 0.5, "exhausted"),
        ("x", 1, 0, "exhausted"),
        ("max(x, 0.5)", 2, Fraction(1, 32), "exhausted"),  # Chebyshev's x² + 1/8 for |x|, scaled
        ("max(x, 0.5)", 2, 0.0312, "refuted"),
        ("max(x, 0.5)", 20, 0.004, "exhausted"),
    ],
)
def test_shortcuts(formula, degree, tolerance, verdict):
    found = iterate(formula, format="fp16", low=0, high=1, degree=degree, tolerance=tolerance)
    assert (found.shortcut.verdict, found.status) == (verdict, int(verdict == "refuted"))


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("iterate x+ --format e4m3 --range 0 1", 2),
        ("iterate x --format e4m3 --range 1 0", 2),
        ("iterate x --format e4m3 --range 0 one", 2),
        ("iterate gone.safetensors --format e4m3 --range 0 1", 2),
        ("iterate x --format e4m3 --range 0 1 --degree 2", 2),
        ("iterate x --format e4m3 --range 0 1 --orbit 1,2", 2),
        ("iterate x --format e4m3 --range 0 1 --degree 99 --tolerance 1", 3),
        ("iterate x --format fp64 --range 0 1 --steps 999999999", 3),
        ("iterate x+1 --format fp32 --range 0 0", 3),
        ("round 1 two", 2),
    ],
)
def test_refusals_are_one_line(fpcheck, line, status, monkeypatch):
    monkeypatch.setattr(deep, "MAX_STEPS_OUTSIDE", 50)
    found, out, err = fpcheck(line)
    assert (found, out, err.count("\n")) == (status, "", 1)


@pytest.mark.parametrize("fmt", NAMED_FORMATS, ids=str)
@pytest.mark.parametrize(
    "text", ["0.1", "-3.14159265358979", "6.6743e-11", "-0", "1e30", "0x1p-16"]
)
def test_stored_bits_are_the_dtypes(text, fmt):
    number = float.fromhex(text) if "x" in text else float(text)
    with np.errstate(over="ignore"):
        cast = np.array(number).astype(fmt.dtype)
    assert stored(text, fmt).bits == cast.view(f"u{cast.itemsize}")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("1e-999999999", "-1.00e-999999999"),
        ("-2.5e-10001", "+2.50e-10001"),
        ("0.0009995e-20000", "-1.00e-20003"),
        ("1.245e-20000", "-1.24e-20000"),
        (f"1e-{10**40}", f"-1.00e-{10**40}"),
        ("0x1p-10000", "-5.01e-3011"),
        ("0x1p-10001", "-2.51e-3011"),
        ("-0x1.8p-999999999", "+6.50e-301029996"),
        ("0e-999999999", "0"),
        ("0e999999999", "0"),
        ("1e999999999", "-"),
    ],
)
def test_the_error_of_a_number_with_a_huge_exponent(fpcheck, text, error):
    status, out, _ = fpcheck(f"round {text} --format float64")
    relative = error if error in ("0", "-") else "-1.00e+0"
    assert (status, out.splitlines()[1].split()[4:6]) == (0, [error, relative])


def test_an_error_too_small_to_write_out_is_not_made_up():
    assert stored("1e-10000", "float64").error == -Fraction(1, 10**10000)
    assert stored("1e-999999999", "float64")[1:] == (0, 0, None, "underflow")


def test_the_fate_and_the_error_of_a_constant():
    assert stored("0.1", "float16").error == Fraction(819, 8192) - Fraction(1, 10)
    cases = {
        "6.62607e-34": "underflow",
        "1e-6": "subnormal",
        "65519": "rounded",
        "65520": "overflow",
    }
    assert {text: stored(text, "float16").fate for text in cases} == cases
    assert stored("1e3", "e4m3fn_sat")[1:] == (448, 0x7E, None, "overflow")
    assert cast_loss(np.array([0, 1, 1e-6, 1e-9, 0.1]), get_format("fp16"))[:4] == (5, 3, 1, 1)
