"""Faulty certifiers and iterators, each caught by a property."""

import numpy as np
import pytest
from hypothesis import strategies as st

from fpcheck.harness.claims import Refuted
from fpcheck.harness.runner import Runner, Setting
from fpcheck.props import iterates, robustness, test_iterates, test_robustness
from fpcheck.reference import Arithmetic, Certifier, Layer, Network, get_activation
from fpcheck.reference.robustness import binades, certificates, runs
from fpcheck.reference.robustness.upward import Bound, row_norms

MEASURE = certificates.measure


def overflow_only_warns(patch):
    real = Certifier._certify

    def certify(self, *arguments):
        no_overflow = real(self, *arguments).no_overflow
        with pytest.MonkeyPatch.context() as blind:
            blind.setattr(Certifier, "_overflow_radii", lambda _, __, it, *___: [np.inf + it.bulk])
            return real(self, *arguments)._replace(no_overflow=no_overflow)

    patch.setattr(Certifier, "_certify", certify)


def no_output_bias_term(patch):
    def sizes(self, layer, it, values, spread):
        if layer is self.layers[-1]:
            it = MEASURE(layer._replace(bias=0 * layer.bias), values)
        return real(self, layer, it, values, spread)

    real = Certifier._unit_sizes
    patch.setattr(Certifier, "_unit_sizes", sizes)


def measures_without_biases(patch):
    patch.setattr(certificates, "measure", lambda it, z: MEASURE(it._replace(bias=0 * it.bias), z))


def ignores_rounding(patch):
    patch.setattr(runs.Runs, "accumulation_error", lambda _, terms, sizes: sizes.bulk * 0.0)


def ignores_flushing(patch):
    patch.setattr(Certifier, "_flushable", lambda *_: Bound(0.0))


def ignores_the_last_rounding(patch):
    patch.setattr(runs.Runs, "error", runs.Runs.accumulation_error)


def ignores_ties(patch):
    patch.setattr(runs.Runs, "tie_gap", lambda _, size, horizon: size * 0.0)


def stays_in_its_binade(patch):
    def length(centres, distance, horizon):
        return Bound(row_norms(binades.floors(np.maximum(centres, 0)))[:, None])

    patch.setattr(certificates, "floor_length", length)


def halves_the_ulp_of_a_tie(patch):
    patch.setattr(runs, "floors", lambda it: binades.floors(it) / 2)


def plain_svd(patch):
    patch.setattr(robustness, "spectral_norm", lambda it: float(np.linalg.norm(it, 2)))


def changed(name, change):
    def install(patch):
        real = getattr(iterates, name)
        patch.setattr(iterates, name, lambda *it: change(real(*it)))

    return install


FAULTS = [
    (test_robustness.test_no_overflow, overflow_only_warns),
    (test_robustness.test_certified_ball, overflow_only_warns),
    (test_robustness.test_deviation_bound, no_output_bias_term),
    (test_robustness.test_deviation_bound, measures_without_biases),
    (test_robustness.test_certified_ball, measures_without_biases),
    (test_robustness.test_deviation_bound, ignores_flushing),
    (test_robustness.test_deviation_bound, ignores_the_last_rounding),
    (test_robustness.test_certified_ball, ignores_ties),
    (test_robustness.test_certified_ball, halves_the_ulp_of_a_tie),
    (test_robustness.test_cancelling_bias, ignores_rounding),
    (test_robustness.test_norm_bound, plain_svd),
    (test_iterates.test_deep_iterate, changed("deep_iterate", lambda it: it._replace(tail=1))),
    (test_iterates.test_deep_iterate, changed("deep_iterate", lambda it: it._replace(outside=0))),
    (
        test_iterates.test_contraction,
        changed("deep_iterate", lambda it: it._replace(limits=it.states)),
    ),
    (
        test_iterates.test_polynomial_shortcut,
        changed("fit_or_refute", lambda it: it._replace(coefficients=it.coefficients[:-1])),
    ),
    (
        test_iterates.test_polynomial_shortcut,
        changed("fit_or_refute", lambda it: it._replace(witness=it.witness[1:])),
    ),
]


@pytest.mark.parametrize(("test", "fault"), FAULTS, ids=lambda it: it.__name__)
def test_the_property_is_refuted(test, fault, monkeypatch):
    results, relu = [], get_activation("relu", "e4m3")
    fault(monkeypatch)
    with pytest.raises(pytest.fail.Exception, match="ready to paste"):
        test(Runner(0, 20, results.append), Setting(relu.format.name, "relu", st.just(relu)))
    assert [it.verdict for it in results] == ["refuted"]


def test_a_ball_that_reaches_the_next_binade_pays_its_ulp(monkeypatch):
    """1.125 · 1.75 is under 2, and 1.125 · 1.875 rounds down to 2 by nearly half an ulp."""
    layers = [Layer.from_dense([[1.125]], [0]), Layer.from_dense([[1], [0]], [-2, -1])]
    case = Network(get_activation("relu", "e4m3"), layers), Arithmetic("float32")
    assert robustness.deviation_bound(*case, [1.75], 0.125, [[1.875]]) == 2
    stays_in_its_binade(monkeypatch)
    with pytest.raises(Refuted):
        robustness.deviation_bound(*case, [1.75], 0.125, [[1.875]])


def test_every_property_has_a_fault():
    modules = (test_robustness, test_iterates)
    tests = {getattr(it, name) for it in modules for name in dir(it) if name.startswith("test_")}
    assert tests == {test for test, _ in FAULTS}
