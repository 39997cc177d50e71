"""A whole-domain check that is stopped and goes on misses no fault, on either side of the stop."""

from contextlib import suppress

import numpy as np
import pytest
from property_runs import cell_of

from fpcheck.harness import assertions
from fpcheck.harness.for_all import property_of
from fpcheck.harness.pieces import Pieces
from fpcheck.harness.runner import Runner
from fpcheck.props import test_theorems
from fpcheck.reference import Problem, evaluate, get_activation

RELU = get_activation("relu", "e4m2")
LONG_LINE = test_theorems.test_theorem_3_1_on_a_long_line
PIECES = 4
ROWS = 97  # of the line, the lowest x first


class Stopped(BaseException):
    pass


@pytest.fixture
def evaluated(monkeypatch):
    """The number of rows in each call of the engine."""
    sizes = []

    def passes(network, x, y):
        sizes.append(len(x))
        return evaluate(network, x, y)

    monkeypatch.setattr(assertions, "ROWS_OF_A_PIECE", ROWS // PIECES)
    monkeypatch.setattr(assertions.require_table, "__defaults__", (passes,))
    return sizes


def night(passed, *, stop_after=None, seed=1):
    """The verdicts, with their inputs. `passed` gains the pieces."""
    results = []

    def keep(name, count):
        passed[name] = count
        if len(passed) == stop_after:
            raise Stopped

    runner = Runner(seed, 1, results.append, pieces=Pieces(dict(passed), keep))
    with suppress(Stopped, pytest.fail.Exception):
        property_of(LONG_LINE).run(runner, cell_of(LONG_LINE, RELU))
    return [(result.verdict, result.inputs) for result in results]


def spoil(monkeypatch, row):
    """The builder gets one value wrong."""
    wrong_x = RELU.format.values(-32, 32)[row]

    def build_network(problem, depth):
        f = np.where(problem.x[:, 0] == wrong_x, problem.f == 0, problem.f)
        return real(Problem(RELU, problem.x, f, problem.h, problem.g), depth)

    real = test_theorems.build_network
    monkeypatch.setattr(test_theorems, "build_network", build_network)


def test_each_row_is_run_once_and_the_verdict_waits_for_the_last(evaluated):
    passed = {}
    assert night(passed, stop_after=1) == night(passed, stop_after=3) == []
    assert night(passed) == [("exhausted", ROWS)]
    assert (len(evaluated), sum(evaluated)) == (PIECES, ROWS)


@pytest.mark.parametrize("row", [0, 48, 49, ROWS - 1])
def test_a_fault_is_found_on_either_side_of_the_stop(evaluated, monkeypatch, row):
    spoil(monkeypatch, row)
    passed = {}
    first = night(passed, stop_after=2)
    assert first == ([("refuted", 0)] if row < 49 else [])
    assert night(passed) == [("refuted", 0)]


def test_pieces_do_not_count_for_another_network(evaluated, monkeypatch):
    passed = {}
    night(passed, stop_after=2)
    spoil(monkeypatch, row=0)
    assert night(passed) == [("refuted", 0)]


def test_pieces_do_not_count_for_other_targets(evaluated):
    passed = {}
    night(passed, stop_after=2)
    evaluated.clear()
    assert night(passed, seed=2) == [("exhausted", ROWS)]
    assert sum(evaluated) == ROWS


def test_a_piece_that_counts_nothing_is_not_kept_and_no_name_serves_twice():
    kept = {}
    runner = Runner(1, 1, print, pieces=Pieces({"old": 7}, kept.__setitem__))
    counts = [runner.piece("old", pytest.fail), runner.piece("new", lambda: 2)]
    assert (counts, runner.piece("empty", lambda: 0), kept) == ([7, 2], 0, {"new": 2})
    with pytest.raises(ValueError, match="two pieces"):
        runner.piece("old", lambda: 1)
