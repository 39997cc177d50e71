"""Making a lemma of a function."""

import pytest

from fpcheck.props.solver import Implication, lemma, prove
from fpcheck.reference import BadInput

MALFORMED = {
    "returns a number": lambda x: x,
    "a constant outside the format": lambda x: x + 0.1,
    "a number as a truth value": lambda x: x and x,
    "an operation that there is not": lambda x: x / x,
    "a number as a conclusion": lambda x: Implication(True, x + 1),
}


@pytest.mark.parametrize("body", MALFORMED.values(), ids=MALFORMED)
def test_a_malformed_lemma_is_named(body):
    with pytest.raises(BadInput, match="lemma mine"):
        prove(lemma("mine")(body), "e4m3")


def test_a_lemma_knows_its_variables_and_what_it_claims():
    @lemma("mine")
    def commutes(a, b):
        """The order of two summands
        does not matter.

        This paragraph is no part of the summary.
        """
        return Implication(True, (a + b).matches(b + a))

    assert commutes.variables == commutes.letters == ("a", "b")
    assert commutes.summary == "The order of two summands does not matter."
