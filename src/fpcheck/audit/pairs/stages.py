"""The audit of a function of x and y, from the request to the files.

`inputs` plans the survey, `judging` holds results to the allowance, and `classifier` names what
fails. `examiner` joins the three, for the survey, the `search` and the `sweep`.
"""

import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from fpcheck.audit.frame.conclusion import checked_files, conclude
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.findings import KernelAudit, kernel_result
from fpcheck.audit.frame.policy import AnyKinds, AnyNumber, AnyRange, checked_policy
from fpcheck.audit.frame.severity import Severity
from fpcheck.audit.inputs import non_finite_inputs
from fpcheck.audit.pairs import wording
from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.explaining import explained
from fpcheck.audit.pairs.inputs import scattered_pairs
from fpcheck.audit.pairs.kernel import PairKernelUnderTest
from fpcheck.audit.pairs.kinds import kinds_of_fault
from fpcheck.audit.pairs.layouts import LayoutCheck, check_layouts
from fpcheck.audit.pairs.plots import plots
from fpcheck.audit.pairs.request import (
    Request,
    checked_factor_format,
    checked_function,
    checked_shard,
    whole_ulps,
)
from fpcheck.audit.pairs.search import search, try_non_finite_inputs
from fpcheck.audit.pairs.sweep import Sweep, sweep
from fpcheck.audit.pairs.upstream import UpstreamCheck, check_upstream
from fpcheck.harness.results import Result
from fpcheck.reference import BadInput, Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.support.progress import progress_bar
from fpcheck.support.texts import counted
from fpcheck.targets.names import AnyPath

_STATEMENTS = ("kernel-value", "kernel-derivative-x", "kernel-derivative-y")
_OF_LAYOUTS = ("depends-on-layout", "varies-with-layout")
_OF_UPSTREAM = ("depends-on-upstream",)


def audit_pairs(
    formula: str | Callable[..., Any],
    format: str | Format,
    *,
    implementation: str | Callable[..., Any] | None = None,
    output: str | Format | None = None,
    factor_format: str | Format | None = None,
    max_ulps: float = 1,
    sweep: tuple[int, int] | None = None,
    restart: bool = False,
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
    """Audit a kernel f(x, y) of a formula in x and y, such as "swish(x)*y" (docs/gated.md).

    No theorem is about two inputs, so `theorems` changes nothing.
    """
    function = checked_function(formula)
    fmt = get_format(format).require_signed("an input")
    output_format = get_format(output or fmt).require_signed("a result")
    steps = whole_ulps(max_ulps)
    policy = checked_policy(
        kinds_of_fault(steps), fmt, range=range, atol=atol, ignore=ignore, fail_on=fail_on
    )
    request = Request(
        function=function,
        format=fmt,
        output=output_format,
        factor_format=checked_factor_format(factor_format, function, fmt, output_format),
        max_ulps=steps,
        policy=policy,
        shard=checked_shard(sweep, fmt, policy),
        restarts=restart,
    )
    if restart and sweep is None:
        raise BadInput("--restart needs a --sweep to start afresh")
    if implementation is None:
        raise BadInput(f"{function.name} has two inputs, so its audit needs an --implementation")
    if "non-finite-input" in policy.fail_on and not len(non_finite_inputs(fmt, policy)):
        raise BadInput("--fail-on non-finite-input has nothing to check: no input is ∞ or NaN")
    files = checked_files(
        request.conditions,
        policy,
        baseline=baseline,
        json_file=json_file,
        html_file=html_file,
        reproducers=reproducers,
    )
    kernel = PairKernelUnderTest(
        implementation,
        fmt,
        output=output_format,
        seconds=seconds,
        device=device,
        vectors_only=vectors_only,
    )
    with closing(kernel):
        examiner = Examiner(request, kernel)
        return conclude(_run(examiner), files, plots=lambda: plots(examiner))


def _run(examiner: Examiner) -> KernelAudit:
    request, kernel, start = examiner.request, examiner.kernel, time.perf_counter()
    _survey(examiner)
    try_non_finite_inputs(examiner)
    layouts = check_layouts(examiner)
    upstream = check_upstream(examiner) if kernel.takes_upstream else None
    if not request.is_exhaustive:
        search(examiner)
    swept = None if request.shard is None else sweep(examiner, request.shard)

    differences = [
        explained(examiner, fault, layouts, upstream) for fault in examiner.differences()
    ]
    seconds = time.perf_counter() - start
    return KernelAudit(
        title=wording.title(request),
        scope=wording.scope(examiner, swept),
        implementation=kernel.name,
        facts=kernel.facts,
        format=request.format,
        output=request.output,
        policy=request.policy,
        tolerable=Severity.NEGLIGIBLE,  # under --atol, a larger error counts at every size of y
        conditions=request.conditions,
        results=[
            *_results_of_pairs(examiner, differences, swept, seconds),
            *_results_of_calls(request, differences, layouts, upstream),
        ],
        differences=differences,
        assumptions=wording.assumptions(examiner, swept),
        coverage=wording.coverage(examiner, layouts, upstream, swept),
    )


def _survey(examiner: Examiner) -> None:
    grids = list(examiner.survey.grids())
    with progress_bar("auditing", len(grids)) as advance:
        for pairs in grids:
            examiner.examine_grid(pairs)
            advance(1)
    if not examiner.request.is_exhaustive:
        scattered = scattered_pairs(examiner.request, examiner.survey)
        examiner.examine_scattered(scattered, is_searched=False)


def _results_of_pairs(
    examiner: Examiner, differences: list[KernelFault], swept: Sweep | None, seconds: float
) -> list[Result]:
    request = examiner.request
    is_swept = swept is not None and swept.pairs == request.value_count**2
    of_pairs = [fault for fault in differences if fault.kind not in _OF_LAYOUTS + _OF_UPSTREAM]
    results = []
    for statement, criterion, account in zip(
        _STATEMENTS, examiner.criteria, examiner.accounts, strict=False
    ):
        tried = account.cases if swept is None else max(account.cases, swept.pairs)
        skipped = swept.skipped[criterion.order] if swept else 0
        results.append(
            kernel_result(
                statement,
                request.format,
                [fault for fault in of_pairs if fault.of == criterion.of],
                cases=tried - account.undefined - skipped,
                is_exhaustive=request.is_exhaustive or (is_swept and not skipped),
                seconds=seconds / len(examiner.criteria),
                note=wording.scope(examiner, swept),
                undecided=account.undecided,
            )
        )
    return results


def _results_of_calls(
    request: Request,
    differences: list[KernelFault],
    layouts: LayoutCheck,
    upstream: UpstreamCheck | None,
) -> list[Result]:
    """A check that could try nothing is left out, and the coverage says so."""
    checks: list[tuple[str, tuple[str, ...], int, str]] = [
        ("kernel-layout", _OF_LAYOUTS, layouts.cases, counted(len(layouts.tried), "layout"))
    ]
    if upstream is not None:
        note = f"{counted(upstream.cases, 'gradient')} under upstream gradients other than all ones"
        checks.append(("kernel-upstream", _OF_UPSTREAM, upstream.cases, note))
    return [
        kernel_result(
            statement,
            request.format,
            [fault for fault in differences if fault.kind in kinds],
            cases=cases,
            is_exhaustive=False,
            seconds=0.0,
            note=note,
        )
        for statement, kinds, cases, note in checks
        if cases
    ]
