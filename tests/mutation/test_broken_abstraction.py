"""A proof with free sums and products must fail on a wrong fact, or on wrong rounding."""

import numpy as np
import pytest
import z3
from fact_checks import facts_hold

from fpcheck.props.lemmas import look_up
from fpcheck.props.solver import (
    Implication,
    abstraction,
    circuits,
    lemma,
    product_facts,
    prove,
    sum_facts,
)
from fpcheck.props.solver.terms import all_of, negated
from fpcheck.reference import get_format

WRONG_FACTS = {
    "product-bounds": (
        product_facts,
        "is_bounded",
        lambda product, factor, other, one: product < factor * (2 * one),  # not for a factor of 0
    ),
    "product-order": (
        product_facts,
        "are_in_order",
        lambda x, x_product, y, y_product: z3.Implies(x < y, x_product < y_product),
    ),
    "sum-order": (
        sum_facts,
        "are_in_order",
        lambda first, second: z3.Implies(
            first.a.exponent <= second.a.exponent, first.total.exponent <= second.total.exponent
        ),
    ),
    "sum-size": (
        sum_facts,
        "is_near_its_operand",
        lambda a, b, total: z3.Or(a.zero, total.zero, total.exponent + 1 >= a.exponent),
    ),
    "sum-grid": (
        sum_facts,
        "stays_on_the_grid",
        lambda a, b, total, total_is_whole: z3.Implies(total, a == b),  # not once bits are cut
    ),
}


@pytest.mark.parametrize("fact", WRONG_FACTS)
def test_a_wrong_fact_is_not_assumed(fact, monkeypatch):
    module, name, wrong = WRONG_FACTS[fact]
    right = getattr(module, name)

    def says_too_much(*arguments, **keywords):
        return z3.And(right(*arguments, **keywords), wrong(*arguments, **keywords))

    monkeypatch.setattr(module, name, says_too_much)
    result = prove(*look_up("monotone"), "e3m3")
    assert (result.verdict, result.passed) == ("unknown", False)
    assert result.note == f"the fact {fact}, on which the proof rests, is false"


def test_a_true_fact_said_of_the_wrong_words_is_caught(monkeypatch):
    def one_place_too_high(a):
        return circuits.last_set_exponent(a) + (a.significand.size() == 4)

    monkeypatch.setattr(abstraction, "last_set_exponent", one_place_too_high)
    triples = np.random.default_rng(0).integers(256, size=(3, 1000))
    assert not facts_hold(get_format("e4m3"), *triples).all()


def rounds_up_only_ties(guard, sticky, odd):
    return all_of(guard, negated(sticky))


@pytest.mark.parametrize("name", ["monotone", "error-model", "round-to-odd"])
def test_wrong_rounding_is_not_proved_right(name, monkeypatch):
    monkeypatch.setattr(circuits, "rounds_up", rounds_up_only_ties)
    result = prove(*look_up(name), "float32" if name == "monotone" else "e4m3")
    assert not result.passed
    assert "does not replay" in result.note or "must be refuted" in result.note


@pytest.mark.parametrize(
    "body",
    [
        lambda a, b: Implication((a >= 0) & (b >= 0), a + b <= a),
        lambda a, b: Implication((a >= 1) & (b >= 1), a * b > a),
    ],
)
def test_a_false_claim_is_refuted_by_a_real_witness(body):
    false = lemma("mine", free="sums-and-products")(body)
    result = prove(false, "float16")
    assert (result.verdict, result.assumed) == ("refuted", None)
    witness = {name: float.fromhex(text) for name, text in result.witness.items()}
    replayed = false.on_numbers(get_format("float16"), witness).claims["claim"]
    assert (replayed.premise, replayed.conclusion) == (True, False)


def test_a_model_with_free_words_refutes_only_if_the_engine_replays_it():
    always = lemma("always", free="products")(lambda a, b: Implication(a >= 1, a * b != a * b))
    result = prove(always, "float32")
    assert (result.verdict, result.cases) == ("refuted", 1)
    # True, but not from the facts alone: the free query has a model that is no witness.
    exact = lemma("exact", free="products")(
        lambda a, b: Implication((a == 1.5) & (b == 1.25), a * b == 1.875)
    )
    result = prove(exact, "e4m3")
    assert (result.verdict, result.assumed) == ("proved", None)
