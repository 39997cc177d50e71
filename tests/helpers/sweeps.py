"""Sweeping without the rest of an audit, and the plain sweep that the fast one answers to."""

from contextlib import closing
from functools import cache

import numpy as np
import pytest

from fpcheck.audit import inputs
from fpcheck.audit.accuracy.classifier import Classifier
from fpcheck.audit.accuracy.counting import count_differences
from fpcheck.audit.accuracy.sweep.lanes import Counts
from fpcheck.audit.accuracy.sweep.running import Swept, sweep
from fpcheck.audit.frame.policy import checked_policy
from fpcheck.audit.function import study_function
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.kinds import KINDS_OF_FAULT
from fpcheck.audit.observations import Observation
from fpcheck.audit.request import Request
from fpcheck.audit.tally import Tally
from fpcheck.reference import get_activation


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a narrow format has many blocks, and a fault has more runs than it may keep."""
    monkeypatch.setattr(inputs, "SWEEP_BLOCK", 2**11)
    monkeypatch.setattr("fpcheck.audit.tally.MOST_RUNS", 64)
    monkeypatch.setattr("fpcheck.audit.accuracy.sweep.digests.MOST_RUNS", 64)


def noisy(kernel):
    """The kernel, with errors of up to 2^-11 of each result that change from input to input."""

    def with_noise(x):
        hashes = (x.view(np.uint64) >> 32) * 2654435761 % 1009
        return tuple(row * (1 + (hashes / 504 - 1) * 2.0**-11) for row in kernel(x))

    return with_noise


def _policy(fmt, **options):
    return checked_policy(KINDS_OF_FAULT, fmt, **options)


@cache
def _study(activation, range):
    study = study_function(activation, _policy(activation.format, range=range))
    x = inputs.with_both_zeros(activation.format, study.x)
    return study.kinks, x, activation.entries(x).numbers


@cache
def _block(activation, range, start, size):
    x = inputs.sweep_block(activation.format, _policy(activation.format, range=range), start)
    return x, activation.entries(x).numbers


def plain_sweep(kernel, request, classifier, survey):
    """Every input through `entries`, and every difference through the classifier."""
    tally = Tally(request.format, request.policy)
    compared = 0
    for start in inputs.sweep_starts(request.format, request.policy, request.shard):
        x, expected = _block(request.activation, request.policy.range, start, inputs.SWEEP_BLOCK)
        block = Observation(x=x, got=kernel.run(x), expected=expected)
        count_differences(tally, block, classifier)
        compared += block.count_compared()
    return Swept(faults=tally.faults(), counts=Counts(compared, 0 * compared), assumed=None)


def swept(formula, fmt, kernel, shard=(1, 1), *, by=sweep, max_ulps=1, restart=False, **options):
    activation = get_activation(formula, fmt)
    request = Request(
        activation=activation,
        max_ulps=max_ulps,
        policy=_policy(activation.format, **options),
        shard=inputs.Shard(*shard),
        restarts=restart,
        checks_theory=False,
    )
    under_test = KernelUnderTest(kernel, activation.format, seconds=30, vectors_only=True)
    with closing(under_test), np.errstate(all="ignore"):
        kinks, x, expected = _study(activation, request.policy.range)
        survey = Observation(x=x, got=under_test.run(x), expected=expected)
        return by(under_test, request, Classifier(request, kinks, survey), survey)


def all_about(found):
    """Everything that a sweep found, in a form that `==` compares."""
    faults = [
        (fault.as_json(), fault.standing, fault.neighbour, fault.survey.as_json())
        for fault in found.faults
    ]
    return faults, found.counts.compared.tolist()
