"""The audit of a cast, from the request to the files.

The *survey* is the inputs that every kernel gets, from `inputs` or `block_inputs`. `examiner` runs
them, `lookalikes` finds the cast that the kernel most resembles, and `classifier` names what is
wrong. Then come other `layouts`, and the `sweep`.
"""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from fpcheck.audit.array_kernel import ArrayKernelUnderTest
from fpcheck.audit.casts import wording
from fpcheck.audit.casts.block_inputs import block_inputs
from fpcheck.audit.casts.examiner import CALL_SIZE, Examiner, Observed
from fpcheck.audit.casts.explaining import explained
from fpcheck.audit.casts.inputs import lists_every_input, single_inputs
from fpcheck.audit.casts.kinds import KINDS
from fpcheck.audit.casts.layouts import LayoutCheck, check_layouts
from fpcheck.audit.casts.lookalikes import are_equal, best_lookalike
from fpcheck.audit.casts.plots import plots
from fpcheck.audit.casts.request import Bits, Cast, checked_cast
from fpcheck.audit.casts.sweep import checked_shard, sweep
from fpcheck.audit.frame.conclusion import checked_files, conclude
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.findings import KernelAudit, kernel_result
from fpcheck.audit.frame.policy import AnyKinds, AnyNumber, AnyRange, Policy, checked_policy
from fpcheck.audit.inputs import WHOLE_SWEEP, Shard
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.harness.results import Result
from fpcheck.reference import BadInput, Format
from fpcheck.reference.arithmetic.blocks import BlockFormat
from fpcheck.support.texts import counted
from fpcheck.targets.names import AnyPath


def audit_cast(
    format: str | Format,
    output: str | Format | BlockFormat | None = None,
    *,
    implementation: str | Callable[..., Any] | None = None,
    rounding: str = "nearest-even",
    scale_rule: str | None = None,
    saturate: bool = False,
    sweep: tuple[int, int] | None = None,
    range: AnyRange = None,
    atol: AnyNumber = 0,
    ignore: AnyKinds = (),
    fail_on: AnyKinds = (),
    vectors_only: bool = False,
    theorems: bool = False,
    seconds: float = 30,
    device: str | None = None,
    baseline: AnyPath | None = None,
    json_file: AnyPath | None = None,
    html_file: AnyPath | None = None,
    reproducers: AnyPath | None = None,
) -> KernelAudit:
    """Audit a kernel f(x) that gives x in the format `output` (docs/casts.md).

    No theorem is about a cast, so `theorems` changes nothing.
    """
    cast = checked_cast(format, output, rounding=rounding, scale_rule=scale_rule, saturate=saturate)
    policy = checked_policy(
        KINDS, cast.format, range=range, atol=atol, ignore=ignore, fail_on=fail_on
    )
    shard = checked_shard(sweep, cast, policy)
    if implementation is None:
        raise BadInput("the audit of a cast needs an --implementation")
    required, left_open = _survey_inputs(cast, policy)
    files = checked_files(
        _conditions(cast, shard),
        policy,
        baseline=baseline,
        json_file=json_file,
        html_file=html_file,
        reproducers=reproducers,
    )
    kernel = ArrayKernelUnderTest(implementation, cast.format, seconds=seconds, device=device)
    with closing(kernel), np.errstate(all="ignore"):
        examiner = Examiner(cast, policy, kernel, vectors_only=vectors_only)
        start = time.perf_counter()
        survey = examiner.observe(required)
        audit = _run(examiner, survey, left_open, shard, start)
        return conclude(audit, files, plots=lambda: plots(examiner, survey))


def _conditions(cast: Cast, shard: Shard | None) -> dict[str, Any]:
    return cast.conditions | {"sweep": None if shard is None else str(shard)}


def _survey_inputs(cast: Cast, policy: Policy) -> tuple[Bits, Bits]:
    """The inputs for which a result is required, and the others."""
    draw = block_inputs if cast.blocks else single_inputs
    bits = draw(cast, policy, np.random.default_rng(0))
    is_open = cast.leaves_open(cast.decode(bits))
    if is_open.all():
        raise BadInput(f"--range holds no positive input, and {cast.output} has no other values")
    return bits[~is_open], bits[is_open]


def _run(
    examiner: Examiner, survey: Observed, left_open: Bits, shard: Shard | None, start: float
) -> KernelAudit:
    cast, kernel = examiner.cast, examiner.kernel
    examiner.lookalike = best_lookalike(cast, survey.x, survey.got, survey.expected)
    examiner.judge(survey)
    coverage = [*_try_again(examiner, survey), *_try_open_inputs(examiner, left_open)]
    layouts = check_layouts(examiner, survey)
    cases = len(survey.bits)
    if shard is not None:
        cases += sweep(examiner, shard, survey.bits)
    differences = [explained(examiner, fault) for fault in examiner.tally.differences()]

    is_exhaustive = shard == WHOLE_SWEEP or lists_every_input(cast, examiner.policy)
    if not is_exhaustive:
        coverage.insert(0, wording.what_was_sampled(cast, shard))
    scope = wording.scope(
        cast, cases, is_exhaustive=is_exhaustive, has_open_inputs=left_open.size > 0
    )
    of_values = kernel_result(
        "kernel-value",
        cast.format,
        [fault for fault in differences if fault.kind != "depends-on-layout"],
        cases=cases,
        is_exhaustive=is_exhaustive,
        seconds=time.perf_counter() - start,
        note=scope,
    )
    return KernelAudit(
        title=f"cast from {cast.format} to {cast.output_name}",
        scope=scope,
        implementation=kernel.name,
        facts=kernel.facts,
        format=cast.format,
        output=cast.format_of_results,
        policy=examiner.policy,
        conditions=_conditions(cast, shard),
        results=[of_values, *_results_of_layouts(cast, layouts, differences)],
        differences=differences,
        assumptions=[*wording.on_another_dtype(cast, examiner.dtype), *wording.assumptions(cast)],
        coverage=[*coverage, *wording.layouts_left_out(layouts)],
    )


def _try_again(examiner: Examiner, survey: Observed) -> list[str]:
    """Returns what to say if a faulty kernel does not repeat its results."""
    if not examiner.tally.differences():
        return []
    again = examiner.observe(survey.bits[:CALL_SIZE])
    if are_equal(again.got, survey.got[:CALL_SIZE]).all():
        return []
    return [
        "A second call gave other results, as stochastic rounding does. No option declares that, "
        "so the kinds of fault may mislead, and their programs may pass by chance."
    ]


def _try_open_inputs(examiner: Examiner, bits: Bits) -> list[str]:
    """A kernel may raise on them, so they get calls of their own. Returns what to say of that."""
    if not len(bits):
        return []
    may_refuse = {"non-finite-input", "non-positive-input"}.isdisjoint(examiner.policy.fail_on)
    try:
        examiner.judge(examiner.observe(bits, may_refuse=may_refuse))
    except LayoutRefused as refusal:
        return [f"On the inputs for which no result is required, the kernel {refusal}."]
    return []


def _results_of_layouts(
    cast: Cast, layouts: LayoutCheck, differences: list[KernelFault]
) -> list[Result]:
    """If the kernel refused every layout there is no result, and the coverage says so."""
    if not layouts.cases:
        return []
    result = kernel_result(
        "kernel-layout",
        cast.format,
        [fault for fault in differences if fault.kind == "depends-on-layout"],
        cases=layouts.cases,
        is_exhaustive=False,
        seconds=0.0,
        note=counted(len(layouts.tried), "layout"),
    )
    return [result]
