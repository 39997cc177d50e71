"""How the built-in properties draw: afresh, more where a night favours them, and then shrunk."""

from dataclasses import replace

import pytest
from hypothesis import strategies as st
from property_runs import cell_of

from fpcheck.harness import ranges
from fpcheck.harness.case_values import decode
from fpcheck.harness.for_all import property_of
from fpcheck.harness.runner import Runner
from fpcheck.harness.scope import Scope
from fpcheck.props import test_lemmas, test_theorems
from fpcheck.reference import Problem, get_activation

THEOREM = test_theorems.test_theorem_3_1
RELU = get_activation("relu", "float32")


def run(monkeypatch, compare, cell, **options):
    """Theorem 3.1 with `compare` of a problem in place of its work: its result and details."""
    monkeypatch.setattr(test_theorems, "build_network", lambda problem, depth: None)
    monkeypatch.setattr(
        test_theorems, "require_realised", lambda _, problem, *rest: compare(problem)
    )
    results, details = [], {}
    runner = replace(Runner(1, 1, results.append, details.update), **options)
    try:
        property_of(THEOREM).run(runner, cell)
    except pytest.fail.Exception:
        assert not results[0].passed
    return results[0], details


def test_no_case_is_a_variation_of_another():
    parts = st.tuples(*[st.binary(min_size=9, max_size=9)] * 3)
    _, *cases = Runner(1, 1, print).examples(parts, 40)  # the first is the simplest
    assert len({part for case in cases for part in case}) == 3 * 39


def test_a_failing_table_shrinks_to_the_row_that_fails(monkeypatch):
    def compare(problem):
        assert not ((problem.x[:, -1] < 0) & (problem.f > 1) & (problem.g[:, 0] < 0)).any()

    for seed in range(2):
        _, details = run(monkeypatch, compare, cell_of(THEOREM, RELU), seed=seed, effort=10)
        case = details["find"]["case"]["case"]
        assert (len(decode(case["problem"])), case["depth"]) == (1, 7)


def test_dropping_rows_keeps_the_bug_that_was_found(monkeypatch):
    def compare(problem):
        if len(problem) == 1:
            raise ZeroDivisionError
        raise AssertionError("two rows")

    problems = st.just(Problem(RELU, x=[0, 1, 2, 3], f=[0] * 4, h=[0] * 4, g=[0] * 4))
    monkeypatch.setitem(property_of(THEOREM).strategies, "problem", problems)
    result, details = run(monkeypatch, compare, cell_of(THEOREM, RELU))
    assert (result.verdict, result.note) == ("refuted", "two rows")
    assert len(decode(details["find"]["case"]["case"]["problem"])) == 2


def test_a_later_round_draws_more_cases_of_a_few_subjects(monkeypatch):
    def subjects(**options):
        seen = set()
        result, _ = run(monkeypatch, lambda problem: seen.add(problem.format), cell, **options)
        return result.cases, seen

    (cell,) = (cell for cell in ranges.theorem_settings(Scope()) if cell.label == "generic-relu")
    cell = replace(cell, night_effort=1.2)
    first_count, first = subjects()
    later_count, later = subjects(steers=True)
    assert (first_count, later_count) == (30, 36)
    assert len(later) <= 6 < len(first)
    assert subjects(steers=True, seed=2)[1] != later


def test_a_round_draws_from_the_whole_cell_if_its_few_subjects_meet_no_premise(monkeypatch):
    """The first case of a whole cell has its simplest subject, which is not among the few."""
    simplest, other = RELU, get_activation("relu", "float16")
    subject = st.binary(min_size=9, max_size=9).map(lambda drawn: other if any(drawn) else simplest)
    cell = replace(cell_of(THEOREM, RELU), subject=subject)
    result, _ = run(monkeypatch, lambda it: int(it.activation == simplest), cell, steers=True)
    assert (result.verdict, result.cases) == ("sampled", 1)


def test_a_night_favours_a_theorem_over_a_lemma_that_it_proves():
    night = Scope(effort=float("inf"))
    theorem = {cell.label: cell.night_effort for cell in property_of(THEOREM).over(night)}
    lemma = {
        cell.label: cell.night_effort for cell in test_lemmas.true_lemmas_in_wide_formats(night)
    }
    assert theorem["float32-relu"] > theorem["float64-relu"] >= 1 > lemma["twin-float16"]
