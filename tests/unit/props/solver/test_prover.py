"""The prover passes nothing that it has not proved."""

import pytest
from hard_lemmas import nearly_associative

from fpcheck.props.lemmas.arithmetic import monotone
from fpcheck.props.lemmas.construction import relu_detector
from fpcheck.props.solver import Clauses, Implication, lemma, prove
from fpcheck.props.solver.prover import FREE_PRODUCTS, FREE_SUMS
from fpcheck.reference import BadInput, NotCovered


def vacuous(x):
    return Implication(x < x, x == 1)


def false_for_large_numbers(x):
    return Implication(True, x + 1 > x)


def with_a_false_step(x):
    return Implication(True, x == x, steps=[x == x, x > 1])


def false_with_a_false_step(x):
    return Implication(True, x > 1, steps=[x == x, x > 1])


def with_a_variant_that_holds(x):
    return Clauses({"a": Implication(True, x == x)}, {"b": Implication(True, x == x)})


@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        (vacuous, "unknown", "no input meets the premise"),
        (false_for_large_numbers, "refuted", "x = "),
        (with_a_false_step, "unknown", "step 2"),
        (false_with_a_false_step, "refuted", "x = "),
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


def test_a_false_step_is_not_assumed_with_free_sums_either():
    def body(a, b):
        return Implication(True, a + b == a, steps=[a + b == a])

    assert prove(lemma("mine", free="sums-and-products")(body), "e4m3").verdict == "refuted"


def test_a_proof_with_free_results_lists_its_facts():
    assert prove(monotone, "e3m3").assumed.splitlines() == [FREE_SUMS, FREE_PRODUCTS]


def test_where_the_facts_do_not_suffice_the_circuits_decide(tmp_path):
    @lemma("mine", free="products")
    def square_is_large(a):
        return Implication(a >= 1.5, a * a >= 2.25)

    result = prove(square_is_large, "e4m3", smt2=tmp_path)
    assert (result.verdict, result.passed, result.assumed) == ("proved", True, None)
    assert ":status sat" in (tmp_path / "mine.float8_e4m3.claim-free.smt2").read_text()
    assert ":status unsat" in (tmp_path / "mine.float8_e4m3.claim.smt2").read_text()


def test_steps_may_follow_the_multiplier_row_by_row():
    def body(a, b, c):
        return Implication((a <= b) & (c >= 0), a * c <= b * c, c.order_steps(a, b))

    result = prove(lemma("mine")(body), "e3m3")
    assert (result.verdict, result.cases) == ("proved", 4 + 2)


def test_an_unknown_kind_of_free_result_is_refused():
    with pytest.raises(BadInput, match="free must be one of products, sums-and-products"):
        lemma("mine", free="sums")


def test_a_time_out_is_unknown():
    assert prove(nearly_associative, "e4m3").verdict == "proved"
    result = prove(nearly_associative, "float32", seconds=0.2)
    assert (result.verdict, result.passed) == ("unknown", False)


def test_a_format_for_which_the_lemma_is_not_stated_is_refused():
    with pytest.raises(NotCovered, match="not stated"):
        prove(relu_detector, "e4m3fn")
