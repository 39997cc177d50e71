"""Our own engine, constructions and seeded trials give the bits that the first release gave.

data/reference-digests.json has a line for each small trial of a baseline, with one digest of the
trial and one of the results. After a deliberate change, write it anew, from the checkout:

    PYTHONPATH=tests/helpers python tests/integration/engines/test_reference_digests.py
"""

import hashlib
import json

import numpy as np
import pytest
from locations import DATA

from fpcheck.conformance.baselines import corpus
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.scope import EngineScope
from fpcheck.reference import ReferenceEngine

DIGESTS = DATA / "reference-digests.json"
FORMATS = ("float8_e4m3", "bfloat16")


def digest(content):
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def digests_of(stored):
    """`stored` has every number as exact text, with the sign of each zero."""
    results = [stored["forward"], stored["backward"], stored.get("targets")]
    return f"trial {digest(stored['trial'])}, results {digest(results)}"


def present_digests(engine, formats):
    digests = {}
    with Engine(engine) as under_test:
        scope = EngineScope(under_test.facts, formats)
        for fmt in scope.formats:
            for trial in corpus.select_trials(scope.default_activations(fmt)):
                digests[f"{fmt} {trial.name}"] = digests_of(corpus.record(under_test, trial))
    return digests


def test_no_bit_has_moved():
    assert present_digests("reference", FORMATS) == json.loads(DIGESTS.read_text())


def flip_the_sign_of_a_zero(gradients, fmt):
    place = tuple(np.argwhere(gradients == 0)[0])
    gradients[place] = -gradients[place]


def add_an_ulp(gradients, fmt):
    gradients[-1, -1] = fmt.next_up(gradients[-1, -1])


@pytest.mark.parametrize("change", [flip_the_sign_of_a_zero, add_an_ulp])
def test_one_changed_result_shows(change, monkeypatch):
    backward = ReferenceEngine.backward

    def changed_backward(engine, network, x, upstream):
        gradients = backward(engine, network, x, upstream)
        if len(x) == 1025:
            change(gradients, network.format)
        return gradients

    monkeypatch.setattr(ReferenceEngine, "backward", changed_backward)
    recorded = json.loads(DIGESTS.read_text())
    present = present_digests("reference", ["float8_e4m3"])
    assert [name for name in present if present[name] != recorded[name]] == [
        "float8_e4m3 batches-41"
    ]


if __name__ == "__main__":
    DIGESTS.write_text(json.dumps(present_digests("reference", FORMATS), indent=1) + "\n")
