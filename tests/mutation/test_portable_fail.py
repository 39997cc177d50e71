"""Break one thing under each property of the portable construction, and see it noticed."""

from types import SimpleNamespace

import pytest
from property_runs import cell_of, failure_of, modules_with_other_properties

from fpcheck.props import test_portable
from fpcheck.reference import Arithmetic, NotCovered, Problem, build_network, get_activation
from fpcheck.reference.constructions.portable import detectors, gates, paths, transfers
from fpcheck.reference.constructions.portable.chains import Step


def changing(module, name, change):
    """The fault of passing each result of a function through `change`."""

    def fault(monkeypatch):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, **named: change(real(*given, **named)))

    return fault


def left_to_right_networks(monkeypatch):
    """With the proof out of the way, it takes a drawn engine to tell."""
    monkeypatch.setattr(test_portable, "build_network", ordered_network)
    monkeypatch.setattr(test_portable, "prove_portable", lambda *_: SimpleNamespace(unproved={}))


def ordered_network(problem, depth=None, *, portable):
    return build_network(problem, depth)


def no_room_for_errors(monkeypatch):
    """The amplifier takes σ(gap) at its word."""

    def middle_of_gap(anchors, gap):
        fmt, value = anchors.activation.format, anchors.activation.at(gap).value
        middle = fmt.next_down(fmt.next_down(value))
        return middle, value - middle

    monkeypatch.setattr(detectors, "_middle_of_gap", middle_of_gap)
    monkeypatch.setattr(detectors, "plan_amplifier", detectors.plan_amplifier.__wrapped__)


def no_twin(monkeypatch):
    def without_twin(self, gate):
        return self._wiring.unit(self._layer + 1, [(gate, 1.0)], 0.0)

    monkeypatch.setattr(gates.Gates, "_less_twin", without_twin)


def gates_that_never_shut(monkeypatch):
    def open_gate(self, terms, bias):
        return self._wiring.unit(self._layer, terms, bias)

    monkeypatch.setattr(gates.Gates, "_add_gate", open_gate)


weak_nor = changing(detectors, "nor_step", lambda step: step._replace(weight=step.weight / 4))
short_amplifier = changing(detectors, "plan_amplifier", lambda steps: steps[:-2] or steps[:-1])
unshifted_threshold = changing(detectors, "_first_step", lambda step: Step(step.weight, 0.0))
half_a_fence = changing(detectors, "fences", lambda found: [fence[:1] for fence in found])
wire_off_its_anchor = changing(paths, "wire_step", lambda step: Step(step.weight, step.bias + 1))
short_ramp = changing(paths, "plan_ramp", lambda steps: steps[1:])
ladder_of_one_step = changing(paths, "ladder_to_one", lambda values: [values[0], 1.0])
transfer_of_one_product = changing(transfers, "reciprocal_pair", lambda pair: (pair[0], 1.0))

FAULTS = [
    (test_portable.test_theorem_3_1, "gelu", left_to_right_networks),
    (test_portable.test_theorem_3_1, "tanh", no_twin),
    (test_portable.test_nor, "gelu", weak_nor),
    (test_portable.test_amplifier, "gelu", short_amplifier),
    (test_portable.test_amplifier, "gelu", no_room_for_errors),
    (test_portable.test_threshold, "relu", unshifted_threshold),
    (test_portable.test_detector, "sigmoid", half_a_fence),
    (test_portable.test_wire, "sigmoid", wire_off_its_anchor),
    (test_portable.test_ramp, "relu", short_ramp),
    (test_portable.test_ladder, "relu", ladder_of_one_step),
    (test_portable.test_transfer, "elu", transfer_of_one_product),
    (test_portable.test_gate, "gelu", gates_that_never_shut),
    (test_portable.test_gate, "elu", no_twin),
]


@pytest.mark.parametrize(("test", "name", "fault"), FAULTS)
def test_the_property_is_refuted(test, name, fault, monkeypatch):
    fault(monkeypatch)
    cell = cell_of(test, get_activation(name, "bfloat16"))
    result, message = failure_of(test, cell, effort=20, shrinks=False)
    assert result.verdict == "refuted", message


def test_a_row_that_is_right_on_one_engine_but_not_proved_does_not_pass(monkeypatch):
    monkeypatch.setattr(test_portable, "build_network", ordered_network)
    problem = Problem(get_activation("gelu", "float16"), [1, 2], [2, 5], [1, 0.5], [3, 7])
    with pytest.raises(NotCovered, match="row 0 is not proved"):
        test_portable.test_theorem_3_1(problem, 0, Arithmetic(), 0)


def test_every_gadget_has_a_fault():
    faulted = [test for test, _, _ in FAULTS]
    assert test_portable.__name__ not in modules_with_other_properties(faulted)
