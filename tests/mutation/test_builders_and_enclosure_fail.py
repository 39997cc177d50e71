"""Faulty builders and enclosures, each caught by a property."""

from dataclasses import replace

import numpy as np
import pytest
from property_runs import cell_of, failure_of, modules_with_other_properties

from fpcheck.props import test_builders, test_conditions, test_enclosure, test_portable
from fpcheck.reference import Layer, Network, get_activation, get_format
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.constructions import composition, first_units, protocol, target_table
from fpcheck.reference.constructions.flat_tail import construction, losses, mirrors
from fpcheck.reference.constructions.latched.construction import Latched
from fpcheck.reference.constructions.portable import construction as portable
from fpcheck.reference.constructions.portable import detectors, random_tables
from fpcheck.reference.networks import enclosure


def halves_the_inputs(patch):
    real = construction.FlatTail.input_bound
    patch.setattr(construction.FlatTail, "input_bound", lambda *given: real(*given) / 2)


def takes_small_values_alone(patch):
    patch.setattr(Latched, "value_limit", lambda *_: 1.0)


def stays_mirrored(patch):
    patch.setattr(
        mirrors.Mirror, "turn_back", lambda it, network: Network(it.original, network.layers)
    )


def has_no_selector(patch):
    patch.setattr(losses, "loss_terms", lambda *_: [])


def covers_everything(patch):
    patch.setattr(test_builders, "is_covered", lambda _: True)


def takes_two_values(patch):
    patch.setattr(target_table.TargetTable, "_check_same_value", lambda *_: None)


def has_no_limit(patch):
    patch.setattr(portable, "require_size", lambda estimate: protocol.require_size(0))


def drops_the_output_bias(patch):
    real = composition._one_sum
    patch.setattr(composition, "_one_sum", lambda *both: Layer.from_dense(real(*both).dense(), [0]))


def forgets_the_fan_in(patch):
    real = detectors.plan_amplifier
    patch.setattr(detectors, "plan_amplifier", lambda *given: real(*given[:-1], 1))


def takes_sigma_for_exact(patch):
    patch.setattr(enclosure, "widened", lambda fmt, bounds, ulps: bounds)


def looks_at_the_ends_alone(patch):
    patch.setattr(enclosure._Encloser, "_over_intervals", enclosure._Encloser._at_ends_and_zero)


def rounds_nothing(patch):
    patch.setattr(test_builders.scalars, "quickly_rounded", lambda fmt, number: number)


def has_no_single_step(patch):
    patch.setattr("fpcheck.reference.constructions.flat_tail.detectors.place_step", lambda *_: None)


def takes_one_input(patch):
    patch.setattr(test_builders.Limits, "most_inputs", 1)


def has_no_latched_limit(patch):
    patch.setattr(test_builders.latched, "_require_size_within_limit", lambda *_: None)


def draws_ones_alone(patch):
    patch.setattr(random_tables, "_numbers", lambda rng, fmt, count, *_: np.ones(count))


def allows_any_gradient(patch):
    def product(_, gradient, slope):
        return Bounds(gradient.low * np.nan, gradient.high * np.nan)

    patch.setattr(enclosure._Encloser, "product", product)


FAULTS = [
    (test_builders.test_stated_ranges, "gelu", "e4m3", halves_the_inputs),
    (test_builders.test_stated_ranges_in_generic_formats, "gelu", "e4m4", halves_the_inputs),
    (test_builders.test_latched_ranges, "leaky_relu", "float32", takes_small_values_alone),
    (test_builders.test_other_activations, "-max(x, 0)", "e4m3", stays_mirrored),
    (test_builders.test_other_selectors, "sigmoid", "e4m4", has_no_selector),
    (test_builders.test_uncovered_activation, "x", "e4m3", covers_everything),
    (test_builders.test_faulty_table, "relu", "e4m3", takes_two_values),
    (test_builders.test_size_limit, "relu", "float32", has_no_limit),
    (test_builders.test_builder_arithmetic, "relu", "e4m3", rounds_nothing),
    (test_builders.test_coarse_grid, "relu", "e4m3", has_no_single_step),
    (test_builders.test_side_by_side, "relu", "e4m3", drops_the_output_bias),
    (test_portable.test_amplifier, "elu", "float32", forgets_the_fan_in),
    (test_enclosure.test_network_within_bounds, "tanh", "e5m2", takes_sigma_for_exact),
    (test_enclosure.test_unrounded_within_bounds, "tanh", "e5m2", takes_sigma_for_exact),
    (test_enclosure.test_step_within_bounds, "gelu", "e5m2", looks_at_the_ends_alone),
    (test_builders.test_portable_ranges, "relu", "float32", takes_one_input),
    (test_builders.test_portable_tables, "relu", "float32", draws_ones_alone),
    (test_builders.test_latched_size_limit, "abs(x)", "e4m3", has_no_latched_limit),
    (test_enclosure.test_bounds_are_sharp, "tanh", "e5m2", allows_any_gradient),
]


@pytest.mark.parametrize(("test", "name", "fmt", "fault"), FAULTS)
def test_the_property_is_refuted(test, name, fmt, fault, monkeypatch):
    cell = cell_of(test, get_activation(name, fmt))
    if test is test_builders.test_stated_ranges_in_generic_formats:
        cell = replace(cell, subject=(name, [get_format(fmt)]))
    fault(monkeypatch)
    result, message = failure_of(test, cell, effort=10, shrinks=False)
    assert (result.verdict, "ready to paste" in message) == ("refuted", True), message


def test_every_property_has_a_fault():
    unfaulted = modules_with_other_properties(test for test, *_ in FAULTS)
    assert not unfaulted & {test_builders.__name__, test_enclosure.__name__}


@pytest.mark.parametrize("test", [test_conditions.test_separation, test_conditions.test_delivery])
def test_a_unit_that_does_not_replay_fails_as_unknown(test, monkeypatch):
    monkeypatch.setattr(
        first_units, "_first_that_works", lambda *given: np.zeros((2, len(given[2])))
    )
    result, message = failure_of(
        test, cell_of(test, get_activation("elu", "e4m3")), effort=1, shrinks=False
    )
    assert (result.verdict, "does not replay" in message) == ("unknown", True)
