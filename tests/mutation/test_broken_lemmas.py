"""Lemmas must fail when their claim is weakened, or the engine or the network is wrong."""

from dataclasses import replace

import numpy as np
import pytest

from fpcheck.harness.for_all import property_of
from fpcheck.harness.runner import Runner
from fpcheck.props import test_lemmas
from fpcheck.props.lemmas import CATALOGUE, label, networks
from fpcheck.props.lemmas.arithmetic import twin
from fpcheck.props.solver import Clauses, exhaust, prove
from fpcheck.props.solver.arrays import Arrays
from fpcheck.reference import Problem, build_network, get_format
from fpcheck.reference.networks import engine

E4M3 = get_format("e4m3")


@pytest.mark.parametrize("lemma", [lemma for lemma in CATALOGUE if not lemma.false], ids=label)
def test_a_weakened_variant_in_place_of_the_claim_fails(lemma):
    def variants_as_claims(*numbers):
        return Clauses(claims=lemma.body(*numbers).variants, variants={})

    for decide in (prove, exhaust):
        result = decide(replace(lemma, body=variants_as_claims), "e5m2")
        assert not result.passed
        assert result.verdict == ("unknown" if lemma.counterexample else "refuted")


def add_one_place_too_low(fmt, a, b, mode):
    total = np.nan_to_num(engine.add(fmt, a, b))
    return fmt.from_ordinals(fmt.ordinals(total) - 1)


def sample(runner, instance):
    property_of(test_lemmas.test_sampling).run(runner, test_lemmas.cell_of(instance))


@pytest.mark.parametrize("run", [test_lemmas.test_proof, test_lemmas.test_enumeration, sample])
def test_each_way_to_check_a_lemma_fails_on_a_broken_engine(run, monkeypatch):
    monkeypatch.setattr(Arrays, "add", staticmethod(add_one_place_too_low))
    results = []
    with pytest.raises(pytest.fail.Exception):
        run(Runner(0, 1, results.append), test_lemmas.Instance(twin, E4M3))
    assert [result.passed for result in results] == [False]


def test_a_network_with_a_gradient_is_refuted(monkeypatch):
    problem, _ = networks.three_point_network("relu", E4M3)
    leaking = Problem(problem.activation, x=problem.x, f=problem.f, h=[240] * 3, g=[0, 1, 0])
    network = build_network(leaking)
    monkeypatch.setattr(networks, "three_point_network", lambda *_: (problem, network))
    result = prove(networks.lemma_3_4("relu"), E4M3)
    assert result.verdict == "refuted"
    assert float.fromhex(result.witness["x"]) == E4M3.smallest
