"""Every broken engine is caught and explained, and no right one is blamed."""

import functools
import math
import re

import numpy as np
import pytest
import sample_engines
import sample_kernels
from engine_runs import in_format, remember_declared_sums
from sample_engines import BROKEN, RIGHT
from sample_kernels import KERNELS
from threadpoolctl import threadpool_limits

from fpcheck.conformance import running, shrinking
from fpcheck.conformance.causes import naming
from fpcheck.conformance.checks import Failure, check
from fpcheck.conformance.large import LargeRun
from fpcheck.conformance.portability import check_portability, theorem_of
from fpcheck.conformance.running import conclude, explained, run_trials
from fpcheck.conformance.saved_trials import case_file, trial_from
from fpcheck.conformance.trials.plans import PLANS
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.documents import write_document
from fpcheck.harness.saved_cases import SavedFile


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    """What is found must not depend on the machine's load."""
    monkeypatch.setattr(shrinking, "SECONDS", 600)
    monkeypatch.setattr(naming, "SECONDS", 600)


@pytest.fixture(autouse=True)
def no_wasted_work(monkeypatch):
    remember_declared_sums(monkeypatch)
    with threadpool_limits(1):  # between a kernel's small products, idle threads would spin
        yield


@functools.cache
def trials_of(family, activations, effort):
    return list(running.drawn_trials(family, activations, seed=0, effort=effort))


def run_family(tested, family, effort=1):
    return run_trials(tested, family, trials_of(family, tuple(tested.activations), effort))


def run_families(tested, effort=1):
    families = running.families_for(tested.arithmetic, tested.activations)
    for family in sorted(families, key=lambda family: family == "widths"):  # the slowest last
        yield run_family(tested, family, effort)


def first_failure_explained(tested):
    outcome = next(outcome for outcome in run_families(tested) if not outcome.result.passed)
    return explained(tested, outcome)


def run_family_that_catches(kernel, tested):
    if kernel.family in PLANS:
        return LargeRun(tested, math.inf).outcome(kernel.family, seed=0, effort=1)
    return run_family(tested, kernel.family)


def assert_saved_case_fails_again(engine, outcome, folder):
    name, content = case_file("broken", outcome)
    write_document(folder / name, content)
    saved = trial_from(SavedFile.open(folder / name).cases[0])
    fresh = in_format(engine, engine.broken_in)
    assert isinstance(check(fresh.engine, fresh.arithmetic, saved), Failure)


def named(engine):
    return engine.__name__


def test_there_are_enough_broken_engines():
    assert len(set(map(named, BROKEN))) >= 40


@pytest.mark.parametrize("engine", BROKEN, ids=named)
def test_a_broken_engine_is_caught_shrunk_and_explained(engine, tmp_path):
    outcome = first_failure_explained(in_format(engine, engine.broken_in))
    result, failure = outcome
    assert result.verdict == "refuted"
    assert re.search(engine.cause, result.note), result.note
    assert failure.trial.network.depth <= 2
    assert max(failure.trial.widths) <= engine.width
    assert len(failure.trial.x) == engine.batch
    assert_saved_case_fails_again(engine, outcome, tmp_path)


@pytest.mark.parametrize("kernel", [kernel for kernel in KERNELS if not kernel.cause], ids=named)
def test_a_broken_kernel_is_caught(kernel):
    outcome = run_family_that_catches(kernel, in_format(kernel, kernel.broken_in))
    assert outcome.failure.kind == "wrong"


@pytest.mark.parametrize("kernel", [kernel for kernel in KERNELS if kernel.cause], ids=named)
def test_a_broken_kernel_is_caught_shrunk_and_explained(kernel, tmp_path):
    tested = in_format(kernel, kernel.broken_in)
    outcome = explained(tested, run_family_that_catches(kernel, tested))
    result, failure = outcome
    assert result.verdict == "refuted"
    assert re.search(kernel.cause, result.note), result.note
    assert (len(failure.trial.x), *failure.trial.widths) == kernel.least
    assert failure.trial.non_zeros <= 32
    assert_saved_case_fails_again(kernel, outcome, tmp_path)


def test_a_cause_must_hold_on_fresh_trials():
    """On its first failure, this engine gives just what truncation gives."""

    class WrongOnce(sample_engines.Plain):
        def dot(self, weights, values):
            sums = super().dot(weights, values)
            return np.where(sums == 1 + 2.0**-9, 1 + 2.0**-10, sums)

    tested = in_format(WrongOnce, "float16")
    layer = np.array([[1 + 2.0**-10, 2.0**-11]]), np.zeros(1)
    trial = Trial.of(tested.activations[0], [layer], x=np.ones((1, 2)), upstream=np.zeros((1, 1)))
    outcome = explained(tested, run_trials(tested, "ties", [trial]))
    assert outcome.result.note.startswith("no known fault fits")


def test_a_result_that_depends_on_an_earlier_call_is_named_as_such():
    class SavedActivations(sample_engines.Plain):
        """Its backward pass uses what the last forward pass saved, if the shapes are right."""

        saved = ()

        def forward(self, network, x):
            *self.saved, outputs = super().pre_activations(network, x, network.layers)
            return outputs

        def pre_activations(self, network, x, layers):
            fresh = super().pre_activations(network, x, layers)
            is_alike = [pre.shape for pre in fresh] == [pre.shape for pre in self.saved]
            return list(self.saved) if is_alike else fresh

    tested = in_format(SavedActivations, "float16")
    identity, ones = (np.ones((1, 1)), np.zeros(1)), np.ones((1, 1))
    trial = Trial.of(tested.activations[0], [identity, identity], x=ones, upstream=ones)
    tested.engine.run(trial._replace(x=-ones), "forward")
    failure = check(tested.engine, tested.arithmetic, trial, ["backward"])
    outcome = explained(tested, conclude(tested.format, "random", [failure]))
    assert outcome.result.note == naming.NOT_REPEATABLE


def test_an_undeclared_matmul_is_told_what_to_declare():
    class Undeclared(sample_kernels.SplitSums):
        arithmetic = None

        def matmul(self, a, b):
            order = np.argsort(np.arange(len(b)) * 7 % 5, kind="stable")
            return np.cumsum(a[:, order, None] * b[order], axis=1)[:, -1]

    result, _ = first_failure_explained(in_format(Undeclared, "bfloat16"))
    assert result.note.startswith("the results fit float32 sums in an unspecified order")


def test_a_failure_that_had_no_time_to_shrink_claims_no_size_or_cause():
    tested = in_format(sample_kernels.ZerosWhenLarge, "float16")
    outcome = LargeRun(tested, math.inf).outcome("tiles", seed=0, effort=1)
    result, failure = explained(tested, outcome, deadline=0)
    assert (result.verdict, result.note) == ("refuted", "none was found in the time allowed")
    assert failure is outcome.failure


@pytest.mark.parametrize("engine", RIGHT, ids=named)
def test_a_right_engine_raises_no_alarm(engine):
    fmt = engine.formats[RIGHT.index(engine) % len(engine.formats)]
    results = [outcome.result for outcome in run_families(in_format(engine, fmt), effort=0.3)]
    assert [result.describe() for result in results if not result.passed] == []
    has_other_zeros = any("other sign" in result.note for result in results)
    assert has_other_zeros == (engine is sample_engines.FromZero)


def test_an_enclosure_that_allows_anything_does_not_pass():
    tested = in_format(sample_engines.Blas, "float32")
    # Both products overflow. Unless one is fused with its addition, the sum is NaN.
    layer = np.array([[2.0, -2.0], [-2.0, 2.0]]), np.zeros(2)
    huge = np.full((1, 2), 2.0**127)
    trial = Trial.of(tested.activations[0], [layer], x=huge, upstream=huge)
    result = run_trials(tested, "random", [trial]).result
    assert (result.verdict, result.passed) == ("unknown", False)


class EvenGradients(sample_engines.Plain):
    def step_back(self, weights, gradient, pre):
        return abs(self.dot(weights.T, gradient))


@pytest.mark.parametrize(
    ("engine", "not_portable"),
    [
        (sample_engines.Plain, set()),
        (sample_engines.Flushing, {"theorem-3.1", "lemma-3.4", "lemma-3.5"}),
        (EvenGradients, {"necessity"}),
    ],
)
def test_which_theorems_are_portable(engine, not_portable):
    tested = in_format(engine, "float16")
    results = check_portability(tested.engine, tested.activations, seed=0)
    refuted = {theorem_of(result) for result in results if result.verdict == "refuted"}
    assert refuted >= not_portable
    assert bool(refuted) == bool(not_portable)
