"""The prover passes nothing that it has not proved."""

import pytest

from fpcheck.props.lemmas.arithmetic import monotone
from fpcheck.props.lemmas.construction import relu_detector
from fpcheck.props.solver import Clauses, Implication, lemma, prove
from fpcheck.reference import NotCovered


def vacuous(x):
    return Implication(x < x, x == 1)


def false_for_large_numbers(x):
    return Implication(True, x + 1 > x)


def with_a_false_step(x):
    return Implication(True, x > 1, steps=[x == x, x > 1])


def with_a_variant_that_holds(x):
    return Clauses({"a": Implication(True, x == x)}, {"b": Implication(True, x == x)})


@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        (vacuous, "unknown", "no input meets the premise"),
        (false_for_large_numbers, "refuted", "x = "),
        (with_a_false_step, "unknown", "step 2"),
        (with_a_variant_that_holds, "proved", "must be refuted, but holds"),
    ],
)
def test_what_must_not_pass(body, verdict, words):
    result = prove(lemma("mine")(body), "e4m3")
    assert (result.verdict, result.passed) == (verdict, False)
    assert words in result.describe()


def test_a_true_statement_marked_false_does_not_pass():
    marked_false = lemma("mine", false=True)(lambda x: Implication(True, x == x))
    assert not prove(marked_false, "e4m3").passed


def test_a_time_out_is_unknown():
    result = prove(monotone, "float32", seconds=0.2)
    assert (result.verdict, result.passed) == ("unknown", False)


def test_a_format_for_which_the_lemma_is_not_stated_is_refused():
    with pytest.raises(NotCovered, match="not stated"):
        prove(relu_detector, "e4m3fn")
