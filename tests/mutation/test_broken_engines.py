"""Every broken engine is caught and explained, and no right one is blamed."""

import math
import re

import numpy as np
import pytest
import sample_engines
import sample_kernels
from sample_engines import BROKEN, RIGHT
from sample_kernels import KERNELS

from fpcheck.conformance import large, shrinking
from fpcheck.conformance import running as conformance
from fpcheck.conformance.causes import naming as causes
from fpcheck.conformance.checks import Failure, check
from fpcheck.conformance.engine_under_test import Engine, Terms
from fpcheck.conformance.portability import survival
from fpcheck.conformance.trials import plans
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.documents import write_document
from fpcheck.harness.saved_cases import SavedFile


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    """What is found must not depend on the machine's load."""
    monkeypatch.setattr(shrinking, "SECONDS", 600)
    monkeypatch.setattr(causes, "SECONDS", 600)


def rig(engine, fmt):
    subject = Engine(engine)
    terms = Terms(subject.facts, [fmt])
    (fmt,) = terms.formats
    return conformance.Rig(subject, terms.arithmetic(fmt), terms.activations(fmt))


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


def assert_replays(engine, result, failure, folder):
    name, content = conformance.case_file("it", conformance.Outcome(result, failure))
    write_document(folder / name, content)
    saved = conformance.trial_from(SavedFile.open(folder / name).cases[0])
    assert isinstance(check(*rig(engine, engine.broken_in)[:2], saved), Failure)


@pytest.mark.parametrize("engine", BROKEN, ids=named)
def test_a_broken_engine_is_caught_shrunk_and_explained(engine, tmp_path):
    result, failure = next(it for it in outcomes(engine, engine.broken_in) if not it.result.passed)
    assert result.verdict == "refuted"
    assert re.search(engine.cause, result.note), result.note
    assert failure.trial.network.depth <= 2
    assert max(failure.trial.widths) <= engine.width
    assert len(failure.trial.x) == engine.batch
    assert_replays(engine, result, failure, tmp_path)


def outcome_of_its_family(kernel, its_rig):
    subject, arithmetic, activations = its_rig
    if kernel.family in plans.PLANS:
        return large.LargeRun(its_rig, math.inf).outcome(kernel.family, seed=0, effort=1)
    trials = conformance.drawn_trials(kernel.family, activations, seed=0, effort=1)
    fmt = activations[0].format
    return conformance.conform(subject, arithmetic, fmt, "it", trials, explain=False)


@pytest.mark.parametrize("kernel", [it for it in KERNELS if not it.cause], ids=named)
def test_a_broken_kernel_is_caught(kernel):
    assert outcome_of_its_family(kernel, rig(kernel, kernel.broken_in)).failure.kind == "wrong"


@pytest.mark.parametrize("kernel", [it for it in KERNELS if it.cause], ids=named)
def test_a_broken_kernel_is_caught_shrunk_and_explained(kernel, tmp_path):
    its_rig = rig(kernel, kernel.broken_in)
    result, failure = conformance.explained(*its_rig[:2], outcome_of_its_family(kernel, its_rig))
    assert result.verdict == "refuted"
    assert re.search(kernel.cause, result.note), result.note
    assert (len(failure.trial.x), *failure.trial.widths) == kernel.least
    assert failure.trial.non_zeros <= 32
    assert_replays(kernel, result, failure, tmp_path)


def test_a_cause_must_hold_on_fresh_trials():
    """On its first failure, this engine gives just what truncation gives."""

    class WrongOnce(sample_engines.Plain):
        def dot(self, weights, values):
            sums = super().dot(weights, values)
            return np.where(sums == 1 + 2.0**-9, 1 + 2.0**-10, sums)

    subject, arithmetic, (relu, *_) = rig(WrongOnce, "float16")
    layer = np.array([[1 + 2.0**-10, 2.0**-11]]), np.zeros(1)
    trial = Trial.of(relu, [layer], np.ones((1, 2)), np.zeros((1, 1)))
    result = conformance.conform(subject, arithmetic, relu.format, "it", [trial]).result
    assert result.note.startswith("no known fault fits")


def test_a_result_that_hangs_on_an_earlier_call_is_named_as_such():
    class SavedActivations(sample_engines.Plain):
        saved = ()

        def forward(self, network, x):
            self.saved = super().pre_activations(network, x)
            return self.saved[-1]

        def pre_activations(self, network, x):
            fresh = super().pre_activations(network, x)
            is_alike = [it.shape for it in fresh] == [it.shape for it in self.saved]
            return self.saved if is_alike else fresh

    subject, arithmetic, (relu, *_) = rig(SavedActivations, "float16")
    one, x = (np.ones((1, 1)), np.zeros(1)), np.ones((1, 1))
    subject.run(Trial.of(relu, [one, one], -x, x), "forward")
    failure = check(subject, arithmetic, Trial.of(relu, [one, one], x, x), ["backward"])
    outcome = conformance.conclude(relu.format, "it", [failure])
    assert conformance.explained(subject, arithmetic, outcome).result.note == causes.UNSTEADY


def test_an_undeclared_matmul_is_told_what_to_declare():
    class Undeclared(sample_kernels.SplitSums):
        arithmetic = None

        def matmul(self, a, b):
            order = np.argsort(np.arange(len(b)) * 7 % 5, kind="stable")
            return np.cumsum(a[:, order, None] * b[order], axis=1)[:, -1]

    result, _ = next(it for it in outcomes(Undeclared, "bfloat16") if not it.result.passed)
    assert result.note.startswith("the results fit float32 sums in an unspecified order")


def test_a_failure_that_had_no_time_to_shrink_claims_no_size_or_cause():
    its_rig = rig(sample_kernels.ZerosWhenLarge, "float16")
    outcome = large.LargeRun(its_rig, math.inf).outcome("tiles", seed=0, effort=1)
    result, failure = conformance.explained(*its_rig[:2], outcome, deadline=0)
    assert (result.verdict, result.note) == ("refuted", "none was found in the time allowed")
    assert failure is outcome.failure


@pytest.mark.parametrize("engine", RIGHT, ids=named)
def test_a_right_engine_raises_no_alarm(engine):
    fmt = engine.formats[RIGHT.index(engine) % len(engine.formats)]
    results = [it.result for it in outcomes(engine, fmt, effort=0.3)]
    assert [it.describe() for it in results if not it.passed] == []
    assert any("other sign" in it.note for it in results) == (engine is sample_engines.FromZero)


def test_an_enclosure_that_allows_anything_does_not_pass():
    subject, arithmetic, (relu, *_) = rig(sample_engines.Blas, "float32")
    # Both products overflow. Unless one is fused with its addition, the sum is NaN.
    weights = np.array([[2.0, -2.0], [-2.0, 2.0]])
    trial = Trial.of(relu, [(weights, np.zeros(2))], *np.full((2, 1, 2), 2.0**127))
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
