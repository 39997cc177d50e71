"""The function itself, with no kernel: its kinks, its poles, and where it has no result."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.inputs import survey_inputs, surveys_every_input
from fpcheck.audit.observations import DERIVATIVE, QUANTITIES, VALUE
from fpcheck.audit.ranges import Range, ranges_of, runs_of
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import Format, RoundedActivation
from fpcheck.reference.activations import features
from fpcheck.reference.activations.features import Kink
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.activations.samples import sample_inputs
from fpcheck.reference.arrays import Floats, Mask

_ROUNDING_STATEMENT = "rounding"  # that every surveyed result was rounded with certainty


class Gap(NamedTuple):
    """The inputs at which the value or the derivative (`of`) is "undefined", or "unknown"."""

    status: str
    of: str
    inputs: int
    ranges: list[Range]


@dataclass(frozen=True, kw_only=True)
class FunctionStudy:
    """`samples` are the format's fixed sample, and `x` is the survey, within the range.

    `expected` has the correctly rounded values and derivatives at `x`. `is_unknown` marks the
    inputs at which one of the two could not be rounded with certainty.
    """

    samples: Floats
    x: Floats
    expected: Floats
    is_unknown: Mask
    kinks: list[Kink]
    poles: list[Range]
    gaps: list[Gap]
    rounding_result: Result


def study_function(activation: RoundedActivation, policy: Policy) -> FunctionStudy:
    started = time.perf_counter()
    fmt = activation.format
    samples = sample_inputs(fmt)
    kinks = features.kinks(activation, samples)
    poles = features.poles(activation, samples)
    x = survey_inputs(activation, samples, kinks, policy)
    entries = activation.entries(x)
    is_unknown = entries.status == Status.UNKNOWN
    is_undefined = entries.status == Status.UNDEFINED
    has_unknown = is_unknown[VALUE] | is_unknown[DERIVATIVE]
    seconds = time.perf_counter() - started
    return FunctionStudy(
        samples=samples,
        x=x,
        expected=entries.numbers,
        is_unknown=has_unknown,
        kinks=kinks,
        poles=poles,
        gaps=_gaps(fmt, x, "undefined", is_undefined) + _gaps(fmt, x, "unknown", is_unknown),
        rounding_result=_rounding_result(activation, policy, x, has_unknown, seconds),
    )


def _gaps(fmt: Format, x: Floats, status: str, has_status: Mask) -> list[Gap]:
    """The derivative's gap leaves out the inputs at which the value has the status too."""
    in_value = has_status[VALUE]
    in_derivative_only = has_status[DERIVATIVE] & ~in_value
    gaps = []
    for quantity, chosen in zip(QUANTITIES, (in_value, in_derivative_only), strict=True):
        if chosen.any():
            ranges = ranges_of(fmt, runs_of(fmt, x, chosen))
            gaps.append(Gap(status=status, of=quantity, inputs=int(chosen.sum()), ranges=ranges))
    return gaps


def _rounding_result(
    activation: RoundedActivation, policy: Policy, x: Floats, is_unknown: Mask, seconds: float
) -> Result:
    verdict: Verdict = "exhausted" if surveys_every_input(activation.format, policy) else "sampled"
    witness = None
    if is_unknown.any():
        verdict = "unknown"
        nearest_to_zero = min(x[is_unknown].tolist(), key=abs)
        witness = {"x": nearest_to_zero.hex()}
    return Result(
        statement=_ROUNDING_STATEMENT,
        format=activation.format.name,
        verdict=verdict,
        cases=len(x),
        seconds=seconds,
        passed=verdict != "unknown",
        activation=activation.name,
        witness=witness,
    )
