"""The catalogue lists every lemma, and each says what it claims."""

import importlib
import pkgutil

import pytest

from fpcheck.props import lemmas
from fpcheck.props.lemmas import CATALOGUE, label, look_up
from fpcheck.props.solver import Lemma


def test_no_lemma_is_left_out_of_the_catalogue():
    defined = []
    for found in pkgutil.iter_modules(lemmas.__path__, prefix=f"{lemmas.__name__}."):
        module = importlib.import_module(found.name)
        defined += [value for value in vars(module).values() if isinstance(value, Lemma)]
    assert defined
    assert [lemma.name for lemma in defined if lemma not in CATALOGUE] == []


@pytest.mark.parametrize("lemma", CATALOGUE, ids=label)
def test_a_lemma_is_found_by_its_label_and_has_a_summary_of_one_line(lemma):
    assert look_up(label(lemma)) == [lemma]
    assert 0 < len(lemma.summary) <= 100
    assert not set(lemma.summary) & set("σωΩ⊕⊖⊗"), "a report defines none of these symbols"
    must_be_refuted = lemma.false or lemma.counterexample is not None
    assert lemma.summary.startswith("False: ") == must_be_refuted
