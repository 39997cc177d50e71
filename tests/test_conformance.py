"""Every broken engine is caught and explained, and no right one is blamed."""

import re

import numpy as np
import pytest
import sample_engines
from sample_engines import BROKEN, RIGHT

from fpcheck.engines.subjects import Engine, Terms
from fpcheck.props.documents import write_document
from fpcheck.props.engines import conformance
from fpcheck.props.engines.checks import Failure, check
from fpcheck.props.engines.survival import survival
from fpcheck.props.engines.trials import Trial


def rig(engine, fmt):
    subject = Engine(engine)
    terms = Terms(subject.facts, [fmt])
    return subject, terms.arithmetic(terms.formats[0]), terms.activations(terms.formats[0])


def outcomes(engine, fmt, *, seed=0, effort=1, explain=True):
    subject, arithmetic, activations = rig(engine, fmt)
    names = conformance.families_for(arithmetic, activations)
    for name in sorted(names, key=lambda it: it == "widths"):  # the slowest last
        trials = conformance.drawn_trials(name, activations, seed, effort)
        yield conformance.conform(
            subject, arithmetic, activations[0].format, name, trials, explain=explain
        )


def named(engine):
    return engine.__name__


def test_there_are_enough_broken_engines():
    assert len(set(map(named, BROKEN))) >= 40


@pytest.mark.parametrize("engine", BROKEN, ids=named)
def test_a_broken_engine_is_caught_shrunk_and_explained(engine, tmp_path):
    result, failure = next(it for it in outcomes(engine, engine.broken_in) if not it.result.passed)
    assert result.verdict == "refuted"
    assert re.search(engine.cause, result.note), result.note
    assert failure.trial.network.depth <= 2
    assert max(failure.trial.widths) * len(failure.trial.x) <= 4 or "it takes" in result.note
    name, content = conformance.case_file("it", failure, result.note)
    write_document(tmp_path / name, content)
    saved = conformance.load_case(tmp_path / name)
    assert isinstance(check(*rig(engine, engine.broken_in)[:2], saved), Failure)


@pytest.mark.parametrize("engine", RIGHT, ids=named)
def test_a_right_engine_raises_no_alarm(engine):
    fmt = engine.formats[RIGHT.index(engine) % len(engine.formats)]
    results = [it.result for it in outcomes(engine, fmt, effort=0.3)]
    assert [it.describe() for it in results if not it.passed] == []
    assert any("other sign" in it.note for it in results) == (engine is sample_engines.FromZero)


def test_an_enclosure_that_allows_anything_does_not_pass():
    subject, arithmetic, (relu, *_) = rig(sample_engines.Blas, "float32")
    trial = Trial.of(relu, [(np.ones((1, 1)), np.zeros(1))], *np.full((2, 1, 1), np.inf))
    result = conformance.conform(subject, arithmetic, relu.format, "random", [trial]).result
    assert (result.verdict, result.passed) == ("unknown", False)


@pytest.mark.parametrize(
    ("engine", "lost"),
    [
        (sample_engines.Plain, set()),
        (sample_engines.Flushing, {"theorem-3.1", "lemma-3.4", "lemma-3.5"}),
        (
            type(
                "Odd", (sample_engines.Plain,), {"step_back": lambda s, w, g, p: abs(s.dot(w.T, g))}
            ),
            {"necessity"},
        ),
    ],
)
def test_which_theorems_survive(engine, lost):
    subject, _, activations = rig(engine, "float16")
    refuted = {
        it.statement.split()[-1]
        for it in survival(subject, activations, 0)
        if it.verdict == "refuted"
    }
    assert refuted >= lost
    assert bool(refuted) == bool(lost)
