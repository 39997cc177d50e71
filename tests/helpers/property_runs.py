"""Running one property in one cell, outside pytest's collection."""

import pytest
from hypothesis import strategies as st

from fpcheck.harness.for_all import property_of
from fpcheck.harness.ranges import activation_cell
from fpcheck.harness.runner import Runner
from fpcheck.props.catalogue import built_in_properties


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


def modules_with_other_properties(faulted_tests):
    """The modules of props/ that hold a property which is not among these."""
    faulted = [property_of(test) for test in faulted_tests]
    return {
        declared.claim.function.__module__
        for declared in built_in_properties()
        if not any(declared is other for other in faulted)
    }
