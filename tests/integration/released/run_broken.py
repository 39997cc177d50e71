"""Runs reproducers with a part of fpcheck broken, and prints how each one ends, as JSON.

    python run_broken.py FOLDER '{"theorem-3.1": "negated weights", ...}'

This needs a process of its own, because a broken part may leave wrong values in a cache.
"""

import json
import runpy
import sys
from unittest.mock import patch

import numpy as np

from fpcheck.reference import Certifier, ExactEngine, Layer, RoundedActivation


def negated_weights():
    construct = Layer.__init__

    def construct_negated(self, inputs, indptr, indices, weights, bias):
        construct(self, inputs, indptr, indices, np.negative(weights), bias)

    return patch.object(Layer, "__init__", construct_negated)


def wrong_exact_engine():
    forward = ExactEngine.forward
    return patch.object(ExactEngine, "forward", lambda *arguments: -forward(*arguments))


def constant_activation():
    def ones(self, x):
        return np.ones(np.shape(x))

    def both(self, x):
        return ones(self, x), ones(self, x)

    return patch.multiple(RoundedActivation, value=ones, derivative=ones, value_and_derivative=both)


def reckless_certifier():
    certify = Certifier.certify

    def certify_everything(self, x, eps):
        honest = certify(self, x, eps)
        return honest._replace(
            certified=np.ones_like(honest.certified),
            predicted=(honest.predicted + 1) % self.network.outputs,
            deviation=np.zeros_like(honest.deviation),
            no_overflow=np.ones_like(honest.no_overflow),
        )

    return patch.object(Certifier, "certify", certify_everything)


FAULTS = {
    "negated weights": negated_weights,
    "wrong exact engine": wrong_exact_engine,
    "constant activation": constant_activation,
    "reckless certifier": reckless_certifier,
}


def ending(program, fault):
    runpy.run_path(program)
    with FAULTS[fault]():
        try:
            runpy.run_path(program)
        except AssertionError:
            return "refuted"
    return "passed"


if __name__ == "__main__":
    folder, faults = sys.argv[1], json.loads(sys.argv[2])
    endings = {name: ending(f"{folder}/{name}.txt", fault) for name, fault in faults.items()}
    print(json.dumps(endings))
