"""Calling a kernel again in other ways than the survey did, to see whether its results change."""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.consistency import layouts
from fpcheck.audit.consistency.differences import Call, Differences
from fpcheck.audit.consistency.families import Coverage, FamilyRunner, not_run
from fpcheck.audit.consistency.patterns import Patterns
from fpcheck.audit.faults import Fault
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import DERIVATIVE, Observation
from fpcheck.audit.reproducers import COPIES, Reproducers
from fpcheck.audit.request import Request
from fpcheck.reference.activations.samples import landmarks
from fpcheck.reference.arrays import Integers
from fpcheck.support.progress import progress_bar


class Consistency(NamedTuple):
    faults: list[Fault]
    coverage: list[Coverage]


def check_consistency(
    kernel: KernelUnderTest,
    survey: Observation,
    special_points: list[float],
    request: Request,
    reproducers: Reproducers,
) -> Consistency:
    """Repeat the survey, negate its upstream gradient, and then vary the layout.

    `special_points` are the function's kinks and declared points.
    """
    families = layouts.families(kernel.framework, kernel.itemsize)
    unrepeatable = _repeat_survey(kernel, survey, reproducers)
    if any(fault.standing != "within-atol" for fault in unrepeatable):
        # No other difference could be put down to its cause.
        reason = "the same call gives different results"
        coverage = [not_run(family, reason) for family in families]
        return Consistency(faults=unrepeatable, coverage=coverage)

    upstream_faults = _negate_upstream(kernel, survey, reproducers)

    special = np.flatnonzero(np.isin(survey.x, [*landmarks(kernel.format), *special_points]))
    differences = Differences(kernel.format, survey)
    _rearrange_survey(kernel, survey, differences)
    _run_among_copies(kernel, survey, special, differences)
    runner = FamilyRunner(
        kernel,
        survey,
        Patterns(survey, special),
        differences,
        max_ulps=request.max_ulps,
        # jax's layouts run under jit, where the upstream gradient is the constant 1.
        varies_upstream=kernel.framework == "torch" and not upstream_faults,
    )
    coverage = _run_families(runner, families)
    usual_call = "in one contiguous array"
    layout_faults = differences.faults(Kind.DEPENDS_ON_LAYOUT, usual_call, reproducers)
    return Consistency(faults=unrepeatable + upstream_faults + layout_faults, coverage=coverage)


def _repeat_survey(
    kernel: KernelUnderTest, survey: Observation, reproducers: Reproducers
) -> list[Fault]:
    differences = Differences(kernel.format, survey)
    differences.add_whole_survey(Call("in a second call"), kernel.run(survey.x))
    return differences.faults(Kind.NOT_REPEATABLE, "in the first", reproducers)


def _negate_upstream(
    kernel: KernelUnderTest, survey: Observation, reproducers: Reproducers
) -> list[Fault]:
    has_backward_pass = kernel.framework != "numpy" and DERIVATIVE in survey.orders
    if not has_backward_pass:
        return []
    differences = Differences(kernel.format, survey)
    call = Call("as minus the gradient for an upstream of -1")
    differences.add_whole_survey(call, kernel.run(survey.x, "negated"))
    return differences.faults(Kind.DEPENDS_ON_UPSTREAM, "for 1", reproducers)


def _rearrange_survey(
    kernel: KernelUnderTest, survey: Observation, differences: Differences
) -> None:
    for mode, description in layouts.rearrangements(kernel.framework).items():
        differences.add_whole_survey(Call(description), kernel.run(survey.x, mode))


def _run_among_copies(
    kernel: KernelUnderTest, survey: Observation, special: Integers, differences: Differences
) -> None:
    """Each special input goes through the kernel's vector loop, and through its scalar tail."""
    for index in special:
        copies = np.full(COPIES, index)
        differences.add(Call("among copies of itself"), copies, kernel.run(survey.x[copies]))


def _run_families(runner: FamilyRunner, families: list[layouts.Family]) -> list[Coverage]:
    coverage = []
    with progress_bar("layouts", sum(len(family.layouts) for family in families)) as advance:
        for family in families:
            coverage.append(runner.run(family))
            advance(len(family.layouts))
    return coverage
