"""Large trials: that they reach real shapes, that they bite in any order, and their pacing."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import sample_kernels

from fpcheck.conformance import large
from fpcheck.conformance.checks import Failure, Mishap, Tally, judge
from fpcheck.conformance.engine_under_test import Engine, Terms
from fpcheck.conformance.expectations import expect, run_engine
from fpcheck.conformance.pacing import Timed
from fpcheck.conformance.running import Rig
from fpcheck.conformance.trials import fillings, plans, shapes
from fpcheck.conformance.trials.fillings import Blank
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, DeclaredEngine, get_activation
from fpcheck.reference.accumulation.declaration import DIRECTIONS

RELU = get_activation("relu", "bfloat16")
OPEN = {"order": "unspecified", "fma": "unspecified"}


def planned(plan, seed=0, effort=1):
    steps = plans.PLANS[plan]([RELU], np.random.default_rng(seed), effort)
    return {step.shape for step in steps}


@pytest.mark.parametrize("tile", [16, 32, 64, 128, 256])
def test_each_size_is_aligned_or_ragged_around_each_tile(tile):
    near = [it for it in planned("tiles") if all(abs(size - tile) <= 1 for size in it)]
    assert len({tuple(size == tile for size in it) for it in near}) == 8
    assert {(tile - 1,) * 3, (tile + 1,) * 3} <= set(near)


@pytest.mark.parametrize("axis", range(3))
def test_each_size_reaches_16384_beside_a_whole_tile(axis):
    longest = [it for it in planned("long") if it[axis] == 16384]
    assert {min(it) for it in longest} >= {1, 2, 32}


def test_a_night_draws_shapes_freely():
    drawn = [shape for seed in range(40) for shape in planned("shapes", seed, effort=4)]
    assert len(set(drawn)) > 0.95 * len(drawn)
    assert min(np.max(drawn, axis=0)) > 12_000
    assert sum(min(it) > 256 for it in drawn) > 5
    assert {size % 64 for it in drawn for size in it if size > 64} == set(range(64))


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize(
    ("fmt", "declared"),
    [
        ("bfloat16", {"accumulator": "float32"}),
        ("float16", {"accumulator": "float32", "flushes_subnormals": "sometimes"}),
        ("float16", {"accumulator": "float32", "rounds_products": True}),
        ("e4m3fn", {"accumulator": "float16"}),
        ("e5m2", {}),
        ("e2m1", {}),
        ("bfloat16", {}),
        ("float32", {}),
        ("float64", {}),
    ],
    ids=str,
)
def test_exact_sums_have_one_right_result_at_any_length(fmt, declared, direction):
    activation, arithmetic = get_activation("relu", fmt), Arithmetic(**declared, **OPEN)
    fmt, rng = activation.format, np.random.default_rng(0)
    for terms in (1, 2, 5, 64, 257, 2049, 16384):
        blank = Blank(activation, arithmetic, direction, Shape(3, terms, 4))
        trial = fillings.exact_sums(blank, rng)
        bounds, (layer,) = expect(arithmetic, trial, direction).bounds, trial.network.layers
        assert ((bounds.low == bounds.high) | bounds.is_nan).all()
        assert bounds.is_finite.any()
        if direction == "forward":
            pairs = [*zip(trial.x[2], layer.dense()[1], strict=True), (layer.bias[1], 1)]
        else:
            pairs = zip(trial.upstream[2], layer.dense()[:, 1], strict=True)
        total = Fraction(math.fsum(a * b for a, b in pairs))
        assert bounds.allows(np.full((3, 4), fmt.round_exact(total)))[2, 1]


@pytest.mark.parametrize("terms", [16, 300, 4096])
def test_exact_sums_show_an_accumulator_that_is_a_few_bits_short(terms):
    declared = Arithmetic("float32", **OPEN)
    blank = Blank(RELU, declared, "forward", Shape(16, terms, 16))
    trial = fillings.exact_sums(blank, np.random.default_rng(0))
    for accumulator, verdict in (("float32", Tally), ("e8m19", Failure)):
        engine = DeclaredEngine(Arithmetic(accumulator, order="pairwise"))
        got = run_engine(engine, trial, "forward")
        assert isinstance(judge(declared, trial, "forward", got), verdict)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_declared_order_binds_on_a_large_product(direction):
    """It is declared for large batches alone, and worked out on a few rows."""
    declared = Arithmetic(when=[{"batch": (100, None), "order": "pairwise"}])
    blank = Blank(RELU, declared, direction, Shape(100, 70, 60))
    trial = fillings.ordinary(blank, np.random.default_rng(0))
    right, wrong = (run_engine(DeclaredEngine(it), trial, direction) for it in (declared, None))
    tally = judge(declared, trial, direction, right)
    assert 500 < tally.bits < tally.bits + tally.bounded == 6000
    assert isinstance(judge(declared, trial, direction, wrong), Failure)


class Metered:
    """A sound engine with a clock of its own: `cost` gives the seconds that a shape takes."""

    name, directions, limit = "metered", DIRECTIONS, 20.0

    def __init__(self, cost):
        self.engine, self.cost, self.seconds = Engine(sample_kernels.Kernel), cost, []

    def timed(self, trial, direction):
        seconds = self.cost(Shape.of(trial, direction))
        self.seconds.append(min(seconds, self.limit))
        if seconds > self.limit:
            return Timed(Mishap("hung", "gave no answer in 20 s"), self.limit)
        return Timed(self.engine.run(trial, direction), seconds)


def paced(subject, plan, effort=1):
    arithmetic = Arithmetic(**sample_kernels.Kernel.arithmetic)
    run = large.LargeRun(Rig(subject, arithmetic, [RELU]), seconds=12)
    return run.outcome(plan, 0, effort), run.coverage


@pytest.mark.parametrize("plan", plans.PLANS)
@pytest.mark.parametrize("seconds_a_product", [1e-4, 1e-6])
def test_a_slow_engine_passes_and_what_it_has_no_time_for_is_listed(plan, seconds_a_product):
    subject = Metered(lambda shape: shape.products * seconds_a_product)
    (result, _), coverage = paced(subject, plan)
    assert result.passed
    assert max(subject.seconds) <= subject.limit / 5
    assert sum(subject.seconds) <= 12 + 4
    if plan in ("tiles", "long"):
        assert f"not run: {len(coverage.left_out)} of" in result.note
        assert set(coverage.ran) | set(coverage.left_out) >= {
            it
            for it in planned(plan)
            if max(it) in (256, 1024, 16384) and min(it) in (256, 1024, 32)
        }


@pytest.mark.parametrize(("effort", "times"), [(1, 1), (3, 3)])
def test_three_formats_have_every_layer_between_them(effort, times, monkeypatch):
    shapes_of_layers = [Shape(size, 9, 9) for size in range(9, 19)]
    monkeypatch.setattr(shapes, "layer_shapes", lambda: shapes_of_layers)
    rig, ran = Rig(Metered(lambda _: 0), Arithmetic("float32", **OPEN), [RELU]), Counter()
    for place in range(3):
        run = large.LargeRun(rig, 1, large.Hand(place, 3))
        assert run.outcome("layers", 0, effort).result.passed
        ran.update(run.coverage.ran)
    assert [ran[shape] for shape in shapes_of_layers] == [3] + [times] * 9


def test_a_compiler_is_not_charged_for_each_new_shape():
    calls = Counter()

    def cost(shape):
        calls[shape] += 1
        has_to_compile = calls[shape] == 1 or calls.total() % 7 == 0
        return 0.001 + has_to_compile * (0.1 + 2 * (max(shape) > 100))

    _, coverage = paced(Metered(cost), "long", effort=0.2)
    assert len(coverage.ran) > 20
    assert coverage.left_out == []


def test_a_time_out_on_a_new_size_is_not_run_and_ends_the_plan():
    subject = Metered(lambda shape: 60 * (min(shape) > 100))
    (result, _), coverage = paced(subject, "tiles")
    assert result.passed
    assert coverage.breakdown == "at 128×128×128 the engine gave no answer in 20 s"
    assert subject.seconds.count(20) == 1


def test_a_time_out_on_a_size_that_was_easy_is_a_failure():
    (result, _), _ = paced(Metered(lambda shape: 60 * (shape == (31, 31, 31))), "tiles")
    assert (result.verdict, result.note) == ("refuted", "the engine gave no answer in 20 s")


def test_an_engine_that_is_short_of_memory_is_not_blamed():
    subject = Engine(sample_kernels.ShortOfMemory)
    terms = Terms(subject.facts, ["bfloat16"])
    run = large.LargeRun(Rig(subject, terms.arithmetic(RELU.format), [RELU]), math.inf)
    assert run.outcome("tiles", 0, 1).result.passed
    assert run.coverage.not_run.endswith("at 128×128×128 the engine raised MemoryError")


def test_only_the_outermost_shapes_are_named():
    listed = [Shape(1, 9, 1), Shape(2, 2, 2), Shape(3, 3, 3), Shape(1, 8, 1)]
    assert shapes.outermost(listed) == [(3, 3, 3), (1, 9, 1)]
