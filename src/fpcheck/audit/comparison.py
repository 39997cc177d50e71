"""A kernel against the correctly rounded function: its accuracy, and then its consistency."""

import time
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fpcheck.audit.accuracy.measuring import Accuracy, Errors, measure_accuracy
from fpcheck.audit.accuracy.non_finite import non_finite_differences
from fpcheck.audit.consistency.checks import check_consistency
from fpcheck.audit.consistency.families import Coverage
from fpcheck.audit.faults import Fault, hex_example, kind_of
from fpcheck.audit.frame.changes import FaultKey
from fpcheck.audit.function import FunctionStudy
from fpcheck.audit.inputs import WHOLE_SWEEP, surveys_every_input
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.observations import QUANTITIES, Observation
from fpcheck.audit.reproducers import Reproducers
from fpcheck.audit.request import Request
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference.activations.features import declared_points
from fpcheck.targets.functions import KernelFacts

KERNEL_STATEMENTS = ("kernel-value", "kernel-derivative")  # in the order of QUANTITIES


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What a kernel showed. `results`, `compared` and `kinds` have an entry for each quantity."""

    implementation: str
    facts: KernelFacts
    max_ulps: float
    results: list[Result]
    faults: list[Fault]  # in the order of their kinds, with those that do not fail
    compared: list[int]  # numbers of inputs
    seen: Observation  # the surveyed and searched inputs, for plots
    kinds: list[NDArray[np.int8]]  # of the differences in `seen`
    was_rounded: bool
    coverage: list[Coverage]
    errors: dict[FaultKey, Errors]  # in the survey
    assumed: str | None  # by a sweep that was resumed


def compare_kernel(kernel: KernelUnderTest, study: FunctionStudy, request: Request) -> Comparison:
    started = time.perf_counter()
    facts = kernel.facts
    accuracy = measure_accuracy(kernel, study, request)
    reproducers = Reproducers(
        kernel=kernel,
        max_ulps=request.max_ulps,
        policy=request.policy,
        survey=accuracy.survey.x,
        call_with=accuracy.call_with,
    )
    consistency = check_consistency(
        kernel, accuracy.survey, _special_points(study, request), request, reproducers
    )
    non_finite = non_finite_differences(kernel, request)

    faults = sorted([*accuracy.faults, *consistency.faults, *non_finite], key=kind_of)
    faults = [_with_reproducer(fault, reproducers) for fault in faults]
    seconds = time.perf_counter() - started
    results = [
        _kernel_result(request, order, accuracy, faults, seconds)
        for order in accuracy.survey.orders
    ]
    return Comparison(
        implementation=kernel.name,
        facts=facts,
        max_ulps=request.max_ulps,
        results=results,
        faults=faults,
        compared=accuracy.compared,
        seen=accuracy.seen,
        kinds=accuracy.kinds,
        was_rounded=kernel.was_rounded,
        coverage=consistency.coverage,
        errors=accuracy.errors,
        assumed=accuracy.assumed,
    )


def _special_points(study: FunctionStudy, request: Request) -> list[float]:
    declared_values, declared_slopes = declared_points(request.activation)
    ends = study.x[0], study.x[-1]  # of a --range, which may hold none of the others
    return [*(kink.x for kink in study.kinks), *declared_values, *declared_slopes, *ends]


def _with_reproducer(fault: Fault, reproducers: Reproducers) -> Fault:
    """A fault that needs one particular layout has its program already."""
    if not fault.fails or fault.reproducer is not None:
        return fault
    return replace(fault, reproducer=reproducers.for_fault(fault))


def _kernel_result(
    request: Request, order: int, accuracy: Accuracy, faults: list[Fault], seconds: float
) -> Result:
    """The verdict on the kernel's values or its derivatives."""
    count, undecided = accuracy.compared[order], accuracy.undecided[order]
    verdict: Verdict = "sampled"
    if surveys_every_input(request.format, request.policy) or request.shard == WHOLE_SWEEP:
        verdict = "exhausted"
        scope = f"all {count:,} finite inputs"
    elif request.shard is not None:
        scope = f"the {count:,} inputs of shard {request.shard}"
    else:
        scope = f"{count:,} sampled and searched inputs"
    if request.policy.range is not None:
        scope += " in the range"
    if undecided:
        scope += f", besides {undecided:,} at which the right result is unknown"

    failing = [fault for fault in faults if fault.fails and fault.of == QUANTITIES[order]]
    if failing:
        verdict = "refuted"
    elif count == 0 or undecided:
        verdict = "unknown"
    return Result(
        statement=KERNEL_STATEMENTS[order],
        format=request.format.name,
        verdict=verdict,
        cases=count,
        seconds=seconds,
        passed=verdict in ("exhausted", "sampled"),
        activation=request.activation.name,
        witness=hex_example(failing[0]) if failing else None,
        note=scope,
        assumed=accuracy.assumed,
    )
