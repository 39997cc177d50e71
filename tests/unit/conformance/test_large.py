"""A run of large trials keeps to its time, and says what it had no time for."""

import math
from collections import Counter

import numpy as np
import pytest
import sample_kernels
from engine_runs import in_format

from fpcheck.conformance.checks import NoAnswer
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.large import FormatPosition, LargeRun
from fpcheck.conformance.pacing import TimedAnswer
from fpcheck.conformance.running import EngineInFormat
from fpcheck.conformance.trials import plans, shapes
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, get_activation
from fpcheck.reference.accumulation.declaration import DIRECTIONS

RELU = get_activation("relu", "bfloat16")
OPEN = {"order": "unspecified", "fma": "unspecified"}


class Metered:
    """A right engine with a clock of its own: `cost` gives the seconds that a shape takes."""

    name = "metered"
    directions = DIRECTIONS
    limit = 20.0

    def __init__(self, cost):
        self.engine = Engine(sample_kernels.Kernel)
        self.cost = cost
        self.seconds = []

    def timed(self, trial, direction):
        seconds = self.cost(Shape.of(trial, direction))
        self.seconds.append(min(seconds, self.limit))
        if seconds > self.limit:
            return TimedAnswer(NoAnswer("hung", "gave no answer in 20 s"), self.limit)
        return TimedAnswer(self.engine.run(trial, direction), seconds)


def paced(engine, plan, effort=1):
    arithmetic = Arithmetic(**sample_kernels.Kernel.arithmetic)
    run = LargeRun(EngineInFormat(engine, arithmetic, [RELU]), seconds=12)
    return run.outcome(plan, 0, effort), run.coverage


@pytest.mark.parametrize("plan", plans.PLANS)
@pytest.mark.parametrize("seconds_a_product", [1e-4, 1e-6])
def test_a_slow_engine_passes_and_what_it_has_no_time_for_is_listed(plan, seconds_a_product):
    engine = Metered(lambda shape: shape.products * seconds_a_product)
    (result, _), coverage = paced(engine, plan)
    assert result.passed
    assert max(engine.seconds) <= engine.limit / 5
    assert sum(engine.seconds) <= 12 + 4
    if plan in ("tiles", "long"):
        assert f"not run: {len(coverage.left_out)} of" in result.note
        steps = plans.PLANS[plan].steps([RELU], np.random.default_rng(0), 1)
        for shape in {step.shape for step in steps}:
            if max(shape) in (256, 1024, 16384) and min(shape) in (256, 1024, 32):
                assert shape in coverage.ran or shape in coverage.left_out


@pytest.mark.parametrize(("effort", "times"), [(1, 1), (3, 3)])
def test_three_formats_have_every_layer_between_them(effort, times, monkeypatch):
    shapes_of_layers = [Shape(size, 9, 9) for size in range(9, 19)]
    monkeypatch.setattr(shapes, "layer_shapes", lambda: shapes_of_layers)
    tested = EngineInFormat(Metered(lambda _: 0), Arithmetic("float32", **OPEN), [RELU])
    ran = Counter()
    for place in range(3):
        run = LargeRun(tested, 1, FormatPosition(position=place, formats=3))
        assert run.outcome("layers", 0, effort).result.passed
        ran.update(run.coverage.ran)
    assert [ran[shape] for shape in shapes_of_layers] == [3] + [times] * 9


def test_a_compiler_is_not_charged_for_each_new_shape():
    calls = Counter()

    def cost(shape):
        calls[shape] += 1
        has_to_compile = calls[shape] == 1 or calls.total() % 7 == 0
        if not has_to_compile:
            return 0.001
        return 2.101 if max(shape) > 100 else 0.101

    _, coverage = paced(Metered(cost), "long", effort=0.2)
    assert len(coverage.ran) > 20
    assert coverage.left_out == []


def test_a_time_out_on_a_new_size_is_not_run_and_ends_the_plan():
    engine = Metered(lambda shape: 60 if min(shape) > 100 else 0)
    (result, _), coverage = paced(engine, "tiles")
    assert result.passed
    assert coverage.gave_up == "at 128×128×128 the engine gave no answer in 20 s"
    assert engine.seconds.count(20) == 1


def test_a_time_out_on_a_size_that_was_easy_is_a_failure():
    (result, _), _ = paced(Metered(lambda shape: 60 if shape == (31, 31, 31) else 0), "tiles")
    assert (result.verdict, result.note) == ("refuted", "the engine gave no answer in 20 s")


class OutOfMemoryError(RuntimeError):
    """As torch has it."""


def run_tiles_raising(error):
    class Raising(sample_kernels.Kernel):
        def matmul(self, a, b):
            if a.size * b.shape[1] > 10**6:
                raise error
            return a @ b

    run = LargeRun(in_format(Raising, "bfloat16"), math.inf)
    return run.outcome("tiles", seed=0, effort=1).result, run.coverage


@pytest.mark.parametrize("error", [MemoryError, OutOfMemoryError])
def test_an_engine_that_is_short_of_memory_is_not_blamed(error):
    result, coverage = run_tiles_raising(error)
    assert result.passed
    assert coverage.not_run.endswith(f"at 128×128×128 the engine raised {error.__name__}")


def test_an_error_that_only_speaks_of_memory_is_a_failure():
    result, _ = run_tiles_raising(ValueError("raised MemoryError"))
    assert result.verdict == "refuted"
