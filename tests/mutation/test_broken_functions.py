"""Bare functions as engines: broken ones are caught, and choices are told how to be declared."""

import ast
import math

import broken_matmuls
import pytest
from broken_matmuls import BROKEN, SOUND
from threadpoolctl import threadpool_limits

from fpcheck.conformance import running, shrinking
from fpcheck.conformance.causes import naming
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.large import LargeRun
from fpcheck.conformance.operand_forms import check_forms
from fpcheck.conformance.scope import EngineScope
from fpcheck.conformance.suite import engine_in_format

REFILLED = "the arrays of a call are filled anew for the next"


@pytest.fixture(autouse=True)
def no_hurry_and_no_spinning(monkeypatch):
    monkeypatch.setattr(shrinking, "SECONDS", 600)
    monkeypatch.setattr(naming, "SECONDS", 600)
    with threadpool_limits(1):
        yield


def held_to(function, declaration=None):
    engine = Engine(function, formats=[function.format])
    scope = EngineScope(engine.facts, [function.format], ["relu"], declaration)
    return engine_in_format(engine, scope, scope.formats[0])


def run(tested, family, effort=1):
    if family == "sharp":
        return LargeRun(tested, math.inf).outcome(family, seed=0, effort=effort)
    trials = running.drawn_trials(family, tested.activations, seed=0, effort=effort)
    return running.run_trials(tested, family, trials)


@pytest.mark.parametrize(
    ("function", "family", "cause"),
    [
        (SOUND["declared_tf32"], "random", "the operands of each product are cut to tf32"),
        (SOUND["declared_narrow_partials"], "sharp", "partial sums are rounded to float16"),
        (SOUND["h100_tf32"], "random", "a tensor core, as on h100, h200, b200"),
        (BROKEN["truncates"], "ties", "truncated toward zero"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_undeclared_choice_is_named_and_passes_under_the_declaration_given(
    function, family, cause
):
    tested = held_to(function)
    note = running.explained(tested, run(tested, family)).result.note
    named, declaration = note.split("; if that is meant, declare ")
    assert cause in named
    declared = held_to(function, ast.literal_eval(declaration[: declaration.rindex("}") + 1]))
    for other in ("random", "subnormals", "overflow", "sharp"):
        assert run(declared, other, effort=0.3).result.passed, other


@pytest.mark.parametrize(
    "name", ["rounds_through_bfloat16", "float32_partials_of_float64", "products_in_float16"]
)
def test_sharp_operands_catch_a_narrow_step(name):
    assert run(held_to(BROKEN[name]), "sharp").failure.kind == "wrong"


def test_the_trials_still_bite_under_narrow_operands_and_partial_sums():
    def drops_a_term(a, b):
        kept = len(b) - 1 if len(b) > 1000 else len(b)
        return broken_matmuls.declared_tf32(a[:, :kept], b[:kept])

    drops_a_term.format = "float32"
    loose = {"order": "unspecified", "fma": "unspecified", "split_k": "unspecified"}
    narrow = {"operands": "tf32", "operand_rounding": "unspecified", "partials": "bfloat16"}
    assert run(held_to(drops_a_term, loose | narrow), "sharp").failure.trial.widths[0] == 1100


def test_an_unrounded_product_is_a_failure_through_hidden_layers_too():
    assert run(held_to(BROKEN["float32_for_large_batches"]), "batches").failure.kind == "wrong"


def test_one_card_does_not_pass_as_another():
    assert run(held_to(SOUND["a100"], "a100"), "random", effort=0.3).result.passed
    assert not run(held_to(SOUND["a100"], "h100"), "sharp").result.passed


def test_fpcheck_s_own_steps_flush_where_the_function_declares_that():
    def flushing(a, b):
        return broken_matmuls.card("avx512-bf16", a, b)

    flushing.format = "bfloat16"
    assert run(held_to(flushing, "avx512-bf16"), "subnormals").result.passed


@pytest.mark.parametrize(
    ("function", "note"),
    [
        (SOUND["blas"], None),
        (BROKEN["assumes_contiguous_weights"], "results are wrong when b is transposed in memory"),
        (BROKEN["caches_by_identity"], f"results are wrong when {REFILLED}"),
        (
            BROKEN["returns_one_buffer"],
            f"the engine overwrote the result of the call before when {REFILLED}",
        ),
        (BROKEN["skips_zero_columns"], "results are wrong when both operands hold ∞ or NaN"),
    ],
)
def test_operands_that_no_network_has(function, note):
    tested = held_to(function)
    result = check_forms(tested.engine, tested.arithmetic, tested.format, seed=0).result
    assert (result.passed, result.note) == (note is None, note)
