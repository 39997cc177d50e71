"""Faults put into the solver's bit-vector encoding. Each of its checks must catch each of them."""

import pytest
import z3
from encoding_checks import (
    BINARY,
    all_pairs,
    assert_circuits_match_engine,
    can_differ_from_float_theory,
    patterns_of,
)

from fpcheck.props.lemmas.arithmetic import wipe
from fpcheck.props.lemmas.modes import directed_rounding
from fpcheck.props.solver import circuits, prove, words
from fpcheck.props.solver.circuits import dropped_bits, grows
from fpcheck.reference import get_format


def shift_without_a_sticky_bit(source, distance):
    return z3.LShR(source, words.signed_to(distance, source.size()))


def cut_without_a_sticky_bit(source, width):
    return words.top(words.padded(source, width), width)


def ties_away(guard, sticky, odd):
    return guard


def subnormals_one_binade_late(fmt, exponent, width):
    return dropped_bits(fmt, exponent + 1, width)


@pytest.mark.parametrize(
    ("function", "faulty_version", "operation"),
    [
        ("shift_right_sticky", shift_without_a_sticky_bit, "add"),
        ("with_sticky", cut_without_a_sticky_bit, "multiply"),
        ("rounds_up", ties_away, "add"),
        ("dropped_bits", subnormals_one_binade_late, "multiply"),
    ],
)
def test_a_fault_is_caught_all_three_ways(function, faulty_version, operation, monkeypatch):
    monkeypatch.setattr(circuits, function, faulty_version)
    for fmt in map(get_format, ("e4m3", "float32")):
        with pytest.raises(AssertionError):
            assert_circuits_match_engine(fmt, [BINARY[operation]], *all_pairs(patterns_of(fmt)))
    assert can_differ_from_float_theory(get_format("e4m3"), BINARY[operation]) == z3.sat


def test_a_model_that_the_engine_does_not_replay_is_no_refutation(monkeypatch):
    monkeypatch.setattr(circuits, "rounds_up", ties_away)
    result = prove(wipe, "e4m3")
    assert (result.verdict, result.passed) == ("unknown", False)
    assert "does not replay" in result.note


def test_a_directed_mode_that_ignores_the_sticky_bit_is_caught(monkeypatch):
    def grows_without_sticky(mode, negative, guard, sticky, odd):
        return grows(mode, negative, guard, circuits.FALSE, odd)

    def product_rounded_up(a, b):
        return a.multiply(b, "up")

    monkeypatch.setattr(circuits, "grows", grows_without_sticky)
    fmt = get_format("e3m2")
    with pytest.raises(AssertionError):
        assert_circuits_match_engine(fmt, [product_rounded_up], *all_pairs(patterns_of(fmt)))
    assert can_differ_from_float_theory(fmt, product_rounded_up) == z3.sat
    assert not prove(directed_rounding, fmt).passed
