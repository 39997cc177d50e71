"""Each lemma's one text, run three ways: proved, enumerated and sampled."""

import time

import pytest
from hypothesis import strategies as st

from fpcheck.harness.results import Result
from fpcheck.harness.runner import Runner
from fpcheck.props.lemmas import label
from fpcheck.props.lemmas.sampling import lemma_holds, lemma_values
from fpcheck.props.settings import Instance
from fpcheck.props.solver import exhaust, prove


def _expect(runner: Runner, instance: Instance, result: Result) -> None:
    """A witness against a true lemma is saved as a case."""
    values = {letter: float.fromhex(it) for letter, it in (result.witness or {}).items()}
    case = {"name": label(instance.lemma), "fmt": instance.format, "values": values}
    runner.expect(result, (lemma_holds, case) if values else None)


def test_proof(runner: Runner, proof: Instance, pytestconfig: pytest.Config) -> None:
    seconds = min(pytestconfig.getoption("fpcheck_timeout"), runner.deadline - time.monotonic())
    _expect(runner, proof, prove(*proof, seconds=seconds))


@pytest.mark.fpcheck_cross_check
def test_enumeration(runner: Runner, enumeration: Instance) -> None:
    _expect(runner, enumeration, exhaust(*enumeration))


@pytest.mark.fpcheck_cross_check
def test_sampling(runner: Runner, sampling: Instance) -> None:
    entry, fmt = sampling
    fixed = {"name": st.just(label(entry)), "fmt": st.just(fmt)}
    cases = st.fixed_dictionaries({**fixed, "values": lemma_values(entry, fmt)})
    runner.sample_cases(lemma_holds, cases, 20, entry.name, fmt.name, entry.activation)
