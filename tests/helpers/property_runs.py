"""Running one property in one cell, outside pytest's collection."""

import pytest
from hypothesis import strategies as st

from fpcheck.harness.for_all import property_of
from fpcheck.harness.ranges import activation_cell
from fpcheck.harness.runner import Runner


def cell_of(test, activation):
    is_exhaustive = property_of(test).every is not None
    subject = activation if is_exhaustive else st.just(activation)
    return activation_cell(activation.format.name, activation.name, subject)


class EveryBug:
    def __contains__(self, bug):
        return True


def failure_of(test, cell, *, effort, seed=0, shrinks=True):
    """The result of a property that must fail there, and what pytest would print."""
    results = []
    known_bugs = () if shrinks else EveryBug()  # a known bug is not shrunk
    with pytest.raises(pytest.fail.Exception) as failure:
        property_of(test).run(Runner(seed, effort, results.append, known_bugs=known_bugs), cell)
    (result,) = results
    assert not result.passed
    return result, str(failure.value)


def properties_in(*modules):
    return {
        member
        for module in modules
        for member in vars(module).values()
        if property_of(member) and member.__module__ == module.__name__
    }
