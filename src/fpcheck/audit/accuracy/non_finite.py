"""What a kernel gives at ±∞ and NaN. It need not take those inputs at all, unless that is asked."""

import numpy as np

from fpcheck.audit.faults import Extent, Fault
from fpcheck.audit.frame.severity import absolute_errors
from fpcheck.audit.inputs import non_finite_inputs
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import QUANTITIES, VALUE, Observation
from fpcheck.audit.reproducers import COPIES
from fpcheck.audit.request import Request
from fpcheck.audit.tally import Mistakes, graded
from fpcheck.reference import Format, FpcheckError
from fpcheck.reference.arrays import Floats
from fpcheck.support.numerals import shortest

_KIND = Kind.NON_FINITE_INPUT.label


def non_finite_differences(kernel: KernelUnderTest, request: Request) -> list[Fault]:
    fmt, policy = request.format, request.policy
    x = non_finite_inputs(fmt, policy)
    if not len(x):
        return []
    try:
        seen = _observe(kernel, request, x)
    except FpcheckError:
        if _KIND in policy.fail_on:
            raise
        return []

    differences = []
    for order in seen.orders:
        has_answer = ~np.isnan(seen.expected[order])
        if order == VALUE:  # NaN should give NaN
            has_answer |= np.isnan(x)
        mistakes = Mistakes.among(seen, order, has_answer)
        for standing, chosen in policy.split(
            _KIND, mistakes.absolute > 0, mistakes.absolute
        ).items():
            if chosen.any():
                wrong = mistakes.select(chosen)
                differences.append(graded(fmt, _difference(fmt, order, wrong), standing, wrong))
    return differences


def _observe(kernel: KernelUnderTest, request: Request, x: Floats) -> Observation:
    """A vector loop and its scalar tail may differ here, and a wrong result of either counts."""
    expected = request.activation.entries(x).numbers
    in_short_call = kernel.run(x)
    in_long_call = kernel.run(np.tile(x, COPIES))[:, : len(x)]
    is_wrong = absolute_errors(in_short_call, expected[: len(in_short_call)]) > 0
    return Observation(x=x, got=np.where(is_wrong, in_short_call, in_long_call), expected=expected)


def _difference(fmt: Format, order: int, wrong: Mistakes) -> Fault:
    return Fault(
        kind=_KIND,
        of=QUANTITIES[order],
        fails=False,
        count=len(wrong.x),
        x=float(wrong.x[0]),
        got=float(wrong.got[0]),
        expected=float(wrong.expected[0]),
        ulps=np.inf,
        ranges=[],
        survey=_extent(fmt, wrong.x),
        note=_list_results(fmt, order, wrong),
    )


def _list_results(fmt: Format, order: int, wrong: Mistakes) -> str:
    clauses = [
        f"at {shortest(fmt, x)} is {shortest(fmt, got)}, not {shortest(fmt, expected)}"
        for x, got, expected in zip(wrong.x, wrong.got, wrong.expected, strict=True)
    ]
    return f"The {QUANTITIES[order]} {', and '.join(clauses)}"


def _extent(fmt: Format, x: Floats) -> Extent:
    """∞ is one step past the largest float, and NaN is put one step further."""
    steps = np.where(np.isnan(x), 2, 1)
    ordinals = np.where(x < 0, -1, 1) * (fmt.largest_ordinal + steps)
    return Extent(inputs=len(x), ulps=np.inf, runs=np.stack([ordinals, ordinals], axis=1))
