"""Break one thing under each property of the latched construction, and see it noticed."""

from dataclasses import replace

import pytest
from property_runs import cell_of, failure_of, modules_with_other_properties

from fpcheck.props import test_conditions, test_latched, test_theorems
from fpcheck.reference import get_activation
from fpcheck.reference.constructions.latched import builders, carriers, detectors, latches, values
from fpcheck.reference.constructions.latched.gates import Gate
from fpcheck.reference.constructions.latched.plans import plan_for

LEAKY = get_activation("leaky_relu(x, 0.25)", "e5m2")


def lowest_rung_missing(monkeypatch):
    real = latches.ladder
    for module in (latches, detectors):
        monkeypatch.setattr(module, "ladder", lambda *arguments: real(*arguments)[1:])


def links_that_do_not_underflow(monkeypatch):
    planned = plan_for(LEAKY).detectors
    monkeypatch.setattr(planned, "latch", replace(planned.latch, link=0.125))


def probes_on_one_side(monkeypatch):
    real = detectors.Detectors.probes
    monkeypatch.setattr(detectors.Detectors, "probes", lambda self, z: real(self, z)[:1])


def entries_too_large_to_absorb(monkeypatch):
    real = carriers.Carriers.plan

    def plan(self, z, g):
        carrier = real(self, z, g)
        return carrier._replace(absorber_weight=carrier.absorber_weight * 2**12)

    monkeypatch.setattr(carriers.Carriers, "plan", plan)


def gates_of_one_unit(monkeypatch):
    real = Gate.add
    monkeypatch.setattr(Gate, "add", lambda *arguments: real(*arguments)[:2])


def relays_swapped_for_ones(monkeypatch):
    real = builders.gate_weights
    monkeypatch.setattr(
        builders, "gate_weights", lambda *arguments: real(*arguments)._replace(relays=(1.0, 1.0))
    )


def doubled_value_terms(monkeypatch):
    real = values.Values.terms
    monkeypatch.setattr(values.Values, "terms", lambda *arguments: 2 * real(*arguments))


FAULTS = [
    (test_latched.test_latch, lowest_rung_missing),
    (test_latched.test_latch_line, links_that_do_not_underflow),
    (test_latched.test_latch_line, probes_on_one_side),
    (test_latched.test_absorber, entries_too_large_to_absorb),
    (test_latched.test_gate, gates_of_one_unit),
    (test_latched.test_gate, relays_swapped_for_ones),
    (test_latched.test_value, doubled_value_terms),
]


@pytest.mark.parametrize(
    ("test", "fault"),
    [*FAULTS, (test_theorems.test_theorem_3_1_with_no_flat_tail, lowest_rung_missing)],
)
def test_the_property_is_refuted(test, fault, monkeypatch):
    plan_for(LEAKY)  # before the fault, which must not get into its cache
    fault(monkeypatch)
    result, message = failure_of(test, cell_of(test, LEAKY), effort=10, shrinks=False)
    assert result.verdict == "refuted", message


def test_a_gate_that_fails_leaves_the_condition_unknown(monkeypatch):
    gates_of_one_unit(monkeypatch)
    test = test_conditions.test_gain
    result, message = failure_of(test, cell_of(test, LEAKY), effort=1, shrinks=False)
    assert result.verdict == "unknown", message


def test_every_gadget_has_a_fault():
    assert test_latched.__name__ not in modules_with_other_properties(test for test, _ in FAULTS)
