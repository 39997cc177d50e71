"""Each lemma's one text, run three ways: proved, enumerated and sampled."""

import pytest
from hypothesis import strategies as st

from fpcheck.props.lemmas import label
from fpcheck.props.lemmas.sampling import lemma_holds, lemma_values
from fpcheck.props.runner import Runner
from fpcheck.props.settings import Instance
from fpcheck.props.solver import exhaust, prove


def test_proof(runner: Runner, proof: Instance, pytestconfig: pytest.Config) -> None:
    runner.expect(prove(*proof, seconds=pytestconfig.getoption("fpcheck_timeout")))


@pytest.mark.fpcheck_cross_check
def test_enumeration(runner: Runner, enumeration: Instance) -> None:
    runner.expect(exhaust(*enumeration))


@pytest.mark.fpcheck_cross_check
def test_sampling(runner: Runner, sampling: Instance) -> None:
    entry, fmt = sampling
    fixed = {"name": st.just(label(entry)), "fmt": st.just(fmt)}
    cases = st.fixed_dictionaries({**fixed, "values": lemma_values(entry, fmt)})
    runner.sample_cases(lemma_holds, cases, 20, entry.name, fmt.name, entry.activation)
