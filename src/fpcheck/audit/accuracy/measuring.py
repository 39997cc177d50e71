"""Measuring a kernel's errors: the survey first, and in a wide format a search or a sweep."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit import inputs
from fpcheck.audit.accuracy.classifier import Classifier, kinds_among
from fpcheck.audit.accuracy.counting import faults_in
from fpcheck.audit.accuracy.search import search
from fpcheck.audit.faults import Fault, key_of, kind_of, order_of
from fpcheck.audit.frame.changes import FaultKey
from fpcheck.audit.function import FunctionStudy
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import QUANTITIES, VALUE, Observation
from fpcheck.audit.request import Request
from fpcheck.reference import RoundedActivation
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, Integers, same_bits
from fpcheck.support.numerals import shortest


class Errors(NamedTuple):
    """The ordinals of some inputs, and the size of the error at each."""

    ordinals: Integers
    ulps: Floats


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """`seen` is the survey and what a search added. A sweep's inputs are too many to keep."""

    survey: Observation
    seen: Observation
    kinds: list[NDArray[np.int8]]  # of the differences in `seen`, for each quantity
    faults: list[Fault]
    compared: list[int]  # the number of inputs, for each quantity
    undecided: list[int]  # likewise, the inputs of a sweep at which the rounding is unknown
    errors: dict[FaultKey, Errors]  # in the survey; there are none if the faults are a sweep's
    call_with: Callable[[float], Floats]  # the vector in which a fault's input was measured
    assumed: str | None  # by a sweep that was resumed


def measure_accuracy(kernel: KernelUnderTest, study: FunctionStudy, request: Request) -> Accuracy:
    observe = partial(_observe, kernel, request.activation)
    survey = observe(inputs.with_both_zeros(request.format, study.x))
    classifier = Classifier(request, study.kinks, survey)

    seen = survey
    errors = _errors_in(survey, classifier) if request.shard is None else {}
    undecided = np.zeros(len(survey.orders), np.int64)
    assumed = None
    calls = [survey.x]
    call_with = partial(_first_call_with, calls)

    def observe_and_keep(x: Floats) -> Observation:
        calls.append(x)
        return observe(x)

    if inputs.surveys_every_input(request.format, request.policy):
        faults, compared = faults_in(survey, classifier), survey.count_compared()
    elif request.shard is not None:
        from fpcheck.audit.accuracy.sweep.running import sweep  # which loads numba

        call_with = partial(inputs.sweep_block_with, request.format, request.policy)
        faults, (compared, undecided), assumed = sweep(kernel, request, classifier, survey)
    else:
        seen = search(observe_and_keep, classifier, survey)
        faults = _with_extents_of(faults_in(survey, classifier), faults_in(seen, classifier))
        compared = seen.count_compared()

    return Accuracy(
        survey=survey,
        seen=seen,
        kinds=[classifier.kinds(order, seen) for order in seen.orders],
        faults=[_with_declarations_noted(fault, classifier, seen) for fault in faults],
        compared=compared.tolist(),
        undecided=undecided.tolist(),
        errors=errors,
        call_with=call_with,
        assumed=assumed,
    )


def _first_call_with(calls: list[Floats], x: float) -> Floats:
    return next(vector for vector in calls if same_bits(vector, x).any())


def _observe(kernel: KernelUnderTest, activation: RoundedActivation, x: Floats) -> Observation:
    return Observation(x=x, got=kernel.run(x), expected=activation.entries(x).numbers)


def _with_extents_of(surveyed: list[Fault], searched: list[Fault]) -> list[Fault]:
    """Baselines compare extents in the survey, since where a search goes depends on the kernel."""
    extents = {key_of(fault): fault.survey for fault in surveyed if fault.fails}
    return [
        replace(fault, survey=extents.get(key_of(fault))) if fault.fails else fault
        for fault in searched
    ]


def _errors_in(survey: Observation, classifier: Classifier) -> dict[FaultKey, Errors]:
    """The errors of each kind, without the last bits at the edge of a flush or a lost tail."""
    fmt = classifier.format
    errors = {}
    for order in survey.orders:
        kinds = classifier.kinds(order, survey)
        ulps = np.abs(signed_ulps(fmt, survey.got[order], survey.expected[order]))
        for kind in kinds_among(kinds):
            chosen = kinds == kind
            if kind in (Kind.FLUSHED_SUBNORMAL, Kind.LOST_TAIL):
                chosen &= ulps > classifier.max_ulps
            key = FaultKey(kind=kind.label, of=QUANTITIES[order])
            errors[key] = Errors(ordinals=fmt.ordinals(survey.x[chosen]), ulps=ulps[chosen])
    return errors


def _with_declarations_noted(fault: Fault, classifier: Classifier, seen: Observation) -> Fault:
    """The fault, with a note of each declared point among its inputs."""
    fmt, order = classifier.format, order_of(fault)
    declared = seen.select(np.flatnonzero(np.isin(seen.x, classifier.declared_points[order])))
    declaration = "value" if order == VALUE else "slope"
    notes = []
    for index in np.flatnonzero(classifier.kinds(order, declared) == kind_of(fault)):
        x = shortest(fmt, declared.x[index] + 0.0)
        got = shortest(fmt, declared.got[order, index])
        expected = shortest(fmt, declared.expected[order, index])
        note = f"{declaration}({x}) = {expected} is declared, but the kernel gives {got}"
        if note not in notes:  # -0 and 0 are one point
            notes.append(note)
    return replace(fault, note="; ".join(notes) or None)
