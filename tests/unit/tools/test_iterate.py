"""`fpcheck iterate`."""

from fractions import Fraction

import numpy as np
import pytest
from sample_models import saved_results

from fpcheck.iteration import iterate
from fpcheck.reference import Layer, Network, get_activation, get_format, save_network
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
    assert [
        saved_results()[key] for key in ("states", "tail", "cycles", "idempotent_power")
    ] == facts


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("formula", "in_numpy"),
    [
        ("x/3*3 - x", lambda x, c: x / c(3) * c(3) - x),
        ("(x + 0.1) + 0.2", lambda x, c: (x + c(0.1)) + c(0.2)),
        ("where(x < 1, sqrt(abs(x)), -x^2)", lambda x, c: np.where(x < 1, np.sqrt(abs(x)), -x * x)),
        ("min(1/x, pi)", lambda x, c: np.minimum(c(1) / x, c(np.pi))),
    ],
)
def test_each_operation_is_rounded_as_numpy_does(formula, in_numpy, dtype):
    x = np.append(np.random.default_rng(0).normal(size=200) * 3, [0, np.inf, np.nan]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = in_numpy(x, dtype) + dtype(0)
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
    limit = iterate("n.safetensors", format="e4m3", low=-1, high=1).deep
    assert (limit.tail, limit.cycles, limit.power) == (0, {1: 1, 4: (113**2 - 1) // 4}, 4)
    assert limit.largest_jump()[0] == 1 / 16


def test_past_the_limit_single_orbits_agree_with_a_plain_loop():
    start = 0.25 + 2**-9
    iteration = iterate("4*x*(1-x)", format="float32", low=0, high=1, orbits=[[start]])
    step_of_state = {}
    x = np.float32(start)
    while x not in step_of_state:
        step_of_state[x] = len(step_of_state)
        x = np.float32(4) * x * (np.float32(1) - x)
    tail = step_of_state[x]
    (orbit,) = iteration.orbits
    assert iteration.deep is None
    assert (orbit.tail, orbit.cycle) == (tail, len(step_of_state) - tail)


def test_an_orbit_that_does_not_close_is_undecided():
    assert iterate("4*x*(1-x)", format="float64", low=0, high=1, steps=50).status == 3


def test_the_sweep_shows_a_tail_that_grows_and_a_jump_that_stays():
    sweep = iterate("x*x", format="float16", low=0.5, high=1, sweep=True).sweep
    assert [sweep[name].tail for name in ("float8_e5m2", "float16", "e5m17")] == [7, 16, 23]
    assert {limit.largest_jump()[0] for limit in sweep.values()} == {1}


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
    iteration = iterate(formula, format="fp16", low=0, high=1, degree=degree, tolerance=tolerance)
    assert iteration.shortcut.verdict == verdict
    assert iteration.status == (1 if verdict == "refuted" else 0)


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
    ],
)
def test_refusals_are_one_line(fpcheck, line, status, monkeypatch):
    monkeypatch.setattr(deep, "MAX_STEPS_OUTSIDE", 50)
    actual_status, out, err = fpcheck(line)
    assert (actual_status, out, err.count("\n")) == (status, "", 1)
