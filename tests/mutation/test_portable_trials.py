"""Engines of unspecified order on portable networks: the sound, the broken, and the inexact."""

import numpy as np
import pytest
from engine_runs import in_format
from unruly_engine import UnrulyEngine

from fpcheck.conformance import portable_networks, suite
from fpcheck.conformance.scope import EngineScope
from fpcheck.harness.runner import Runner
from fpcheck.reference import THEOREM_ACTIVATIONS, DeclaredEngine, get_format

ANY_ORDER = {"order": "unspecified", "bias": "unspecified", "fma": "unspecified"}


class Unruly:
    formats = ("float16",)
    arithmetic = ANY_ORDER | {"flushes_subnormals": "sometimes", "activation_ulps": 8}

    def forward(self, network, x):
        upstream = np.zeros((len(x), network.outputs))
        return UnrulyEngine(network.activation, 0).evaluate(network, x, upstream)[0]

    def backward(self, network, x, upstream):
        return UnrulyEngine(network.activation, 0).evaluate(network, x, upstream)[1]


class Plugged:
    """An engine that promises no order, and vouches for ReLU alone."""

    formats = ("float16",)
    arithmetic = ANY_ORDER | {"activation_ulps": {"relu": 0}}

    def __init__(self, engine):
        self.forward, self.backward = engine.forward, engine.backward


class ShortGradients(DeclaredEngine):
    """Between layers, a gradient loses its last bits."""

    def _step_back(self, fmt, layer, gradient, slopes):
        return get_format("e5m7").round(super()._step_back(fmt, layer, gradient, slopes))


class ShortOperands(DeclaredEngine):
    def _inner_sums(self, fmt, rules, layer, values):
        return super()._inner_sums(fmt, rules, layer, get_format("e5m7").round(values))


class SigmoidThatNeverRests(DeclaredEngine):
    def _values(self, network, pre):
        values = super()._values(network, pre)
        return np.maximum(values, 2.0**-14) if network.activation.name == "sigmoid" else values


def run(engine, monkeypatch, *, effort=0.5, activations=()):
    """The results and the details of the suite's test, and the text with which it failed."""
    tested = in_format(engine, "float16")
    offered = EngineScope(tested.engine.facts, ["float16"], activations)
    monkeypatch.setattr(suite, "engine_in", lambda *_: tested)
    monkeypatch.setattr(suite, "engine_scope", lambda _: offered)
    results, details = [], {}
    try:
        runner = Runner(0, effort, results.append, details.update)
        suite.require_portable_networks(runner, tested.format)
    except pytest.fail.Exception as failure:
        return results, details, str(failure)
    return results, details, None


def test_an_engine_that_takes_every_liberty_passes_with_all_six(monkeypatch):
    (result,), details, failure = run(Unruly(), monkeypatch, effort=1)
    assert (failure, details, result.verdict, result.cases) == (None, {}, "sampled", 12)
    assert result.note == f"exactly, with {', '.join(THEOREM_ACTIVATIONS)}"


def test_a_fault_between_layers_fails_with_an_activation_that_is_not_vouched_for(monkeypatch):
    (result,), details, failure = run(Plugged(ShortGradients()), monkeypatch, activations=["tanh"])
    assert result.verdict == "refuted"
    assert "each layer's sums are right alone" in failure
    assert "case" not in details["find"]


def test_a_fault_in_a_sum_is_shrunk_to_one_layer_and_saved(monkeypatch):
    monkeypatch.setattr(suite.running, "name_cause", lambda *_: "a cause")
    (result,), details, failure = run(Plugged(ShortOperands()), monkeypatch, activations=["relu"])
    assert result.verdict == "refuted"
    assert "widths 1-1, batch 1" in failure
    assert "case" in details["find"]


def test_an_activation_without_its_anchors_is_listed_as_not_run(monkeypatch):
    (result,), details, failure = run(Plugged(SigmoidThatNeverRests()), monkeypatch)
    assert (failure, result.note) == (None, "exactly, with relu, elu, gelu, swish, tanh")
    assert details["not_run"].startswith("networks of sigmoid where the engine lacks an anchor")
    with pytest.raises(pytest.skip.Exception, match="lacks an anchor"):
        run(Plugged(SigmoidThatNeverRests()), monkeypatch, activations=["sigmoid"])


def test_an_engine_that_declares_an_exact_activation_is_held_to_its_anchors(monkeypatch):
    monkeypatch.setattr(suite.running, "explained", lambda tested, outcome, deadline: outcome)
    monkeypatch.setattr(Plugged, "arithmetic", ANY_ORDER)
    engine = Plugged(SigmoidThatNeverRests())
    (result,), _, _ = run(engine, monkeypatch, effort=2, activations=["sigmoid"])
    assert result.verdict == "refuted"


@pytest.mark.parametrize(
    ("fmt", "declaration", "count"),
    [("float16", "h100", 6), ("float32", "h100", 0), ("float32", ANY_ORDER, 6), ("e5m2", {}, 0)],
)
def test_the_trials_run_where_the_proof_covers_the_declaration(fmt, declaration, count):
    facts = {"formats": None, "activations": None, "arithmetic": declaration}
    offered = EngineScope(facts, [fmt])
    assert len(portable_networks.activations_for(offered, get_format(fmt))) == count
