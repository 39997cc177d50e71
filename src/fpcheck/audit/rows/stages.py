"""An audit of rows, from the request to the findings: try, name the causes, shrink, report."""

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any

from fpcheck.audit.array_kernel import ArrayKernelUnderTest
from fpcheck.audit.frame.conclusion import checked_files, conclude
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.findings import KernelAudit, kernel_result
from fpcheck.audit.frame.policy import AnyKinds, AnyNumber, AnyRange, checked_policy
from fpcheck.audit.frame.shapes import AnyShape
from fpcheck.audit.kernel import KernelFailed
from fpcheck.audit.rows import wording
from fpcheck.audit.rows.causes import find_causes
from fpcheck.audit.rows.counting import faults_in_block
from fpcheck.audit.rows.examples import program_for, with_example
from fpcheck.audit.rows.kernel import RowKernel
from fpcheck.audit.rows.kinds import GRADIENT, KINDS, OF_A_LAYOUT, VALUE
from fpcheck.audit.rows.layouts import LayoutCheck, check_layouts
from fpcheck.audit.rows.plan import planned_trials
from fpcheck.audit.rows.request import Request, checked_shapes
from fpcheck.audit.rows.shrinking import Shrinker
from fpcheck.audit.rows.survey import Survey, run_trials
from fpcheck.harness.results import Result
from fpcheck.reference import BadInput, Format
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.errors import FpcheckError
from fpcheck.reference.rows.internals import usual_internals
from fpcheck.reference.rows.operations import read_row_operation
from fpcheck.support.texts import counted
from fpcheck.targets.names import AnyPath


def audit_rows(
    operation: str,
    format: str | Format,
    *,
    implementation: str | Callable[..., Any] | None = None,
    output: str | Format | None = None,
    shapes: Iterable[AnyShape] = (),
    only_shapes: bool = False,
    seed: int = 0,
    range: AnyRange = None,
    atol: AnyNumber = 0,
    ignore: AnyKinds = (),
    fail_on: AnyKinds = (),
    seconds: float = 30,
    device: str | None = None,
    baseline: AnyPath | None = None,
    json_file: AnyPath | None = None,
    html_file: AnyPath | None = None,
    reproducers: AnyPath | None = None,
) -> KernelAudit:
    """Audit a softmax, log_softmax, rms_norm or layer_norm on the last axis (docs/rows.md)."""
    row_operation = read_row_operation(operation)
    fmt = get_format(format).require_signed(row_operation.name)
    results = fmt if output is None else get_format(output).require_signed(row_operation.name)
    request = Request(
        operation=row_operation,
        internals=usual_internals(fmt, results),
        policy=checked_policy(KINDS, fmt, range=range, atol=atol, ignore=ignore, fail_on=fail_on),
        shapes=checked_shapes(shapes),
        only_shapes=only_shapes,
        seed=seed,
    )
    if implementation is None:
        raise BadInput(f"an audit of {row_operation.name} needs --implementation, the kernel f(x)")
    files = checked_files(
        request.conditions,
        request.policy,
        baseline=baseline,
        json_file=json_file,
        html_file=html_file,
        reproducers=reproducers,
    )
    with closing(ArrayKernelUnderTest(implementation, fmt, seconds=seconds, device=device)) as held:
        held.wait_until_loaded()
        audit, survey = _audit(request, RowKernel(held, request))
    return conclude(audit, files, plots=lambda: wording.plots(survey, audit.faults))


def _audit(request: Request, kernel: RowKernel) -> tuple[KernelAudit, Survey]:
    started = time.monotonic()
    only_length = kernel.held.facts["row_length"]
    trials = planned_trials(request, only_length=only_length, compiles=kernel.compiles)
    survey = run_trials(request, kernel, trials)
    layouts = LayoutCheck()
    if survey.row_counts and not request.only_shapes:
        is_inexact = bool(survey.wrong_blocks)
        layouts = check_layouts(request, kernel, only_length=only_length, is_inexact=is_inexact)
        survey.enter(layouts.faults)
    differences = _named_and_shrunk(request, kernel, survey, keeps_length=only_length is not None)
    if survey.refusals and not any(fault.fails for fault in differences):
        raise _error_for_refusals(kernel, survey)

    audit = KernelAudit(
        title=wording.title(request),
        scope=wording.scope(survey, kernel),
        implementation=kernel.held.name,
        facts=kernel.held.facts,
        format=request.format,
        output=request.output,
        policy=request.policy,
        conditions=request.conditions,
        results=[
            *_results(request, kernel, survey, differences, time.monotonic() - started),
            *_results_of_layouts(request, layouts, differences),
        ],
        differences=differences,
        assumptions=wording.assumptions(request, kernel),
        coverage=wording.coverage(request, kernel, survey, layouts, differences),
        extras={"lengths": sorted(survey.rows_by_length)},
    )
    return audit, survey


def _error_for_refusals(kernel: RowKernel, survey: Survey) -> FpcheckError:
    shape, refusal = next(iter(survey.refusals.items()))
    has_answered = bool(survey.row_counts)
    if refusal.is_misshapen and not has_answered:
        return BadInput(f"{kernel.held.name} {refusal} on a {shape} matrix")
    return KernelFailed(f"{kernel.held.name} {wording.refusals_in_words(survey)}")


def _named_and_shrunk(
    request: Request, kernel: RowKernel, survey: Survey, *, keeps_length: bool
) -> list[KernelFault]:
    causes = find_causes(request, survey.wrong_blocks)
    for block in survey.wrong_blocks:
        survey.enter(faults_in_block(causes, block))

    shrinker = Shrinker(kernel, causes, keeps_length=keeps_length)
    differences = []
    for fault in survey.tally.differences():
        example = fault
        if fault.standing != "within-atol":
            example = survey.examples[fault.key]
            lengths = survey.counts_by_length[fault.key]
            fault = replace(fault, where=wording.lengths_in_words(lengths))
        if layout := example.details.get("layout"):
            fault = replace(fault, where=f"{layout}, for one")
        if fault.fails:
            example = example if layout else shrinker.shrink(example)
            fault = replace(fault, reproducer=program_for(request, kernel, example))
        fault = replace(fault, note=causes.note(fault.kind, fault.of))
        differences.append(with_example(request, fault, example))
    return differences


def _results(
    request: Request,
    kernel: RowKernel,
    survey: Survey,
    differences: list[KernelFault],
    seconds: float,
) -> list[Result]:
    parts = [VALUE, GRADIENT] if kernel.no_backward is None else [VALUE]
    return [
        kernel_result(
            f"kernel-{of}",
            request.format,
            [fault for fault in differences if fault.of == of and fault.kind != OF_A_LAYOUT],
            cases=survey.results[of],
            is_exhaustive=False,
            seconds=seconds / len(parts),
            note=f"{survey.results[of]:,} results in {wording.scope(survey, kernel)}",
            undecided=len(survey.refusals) if survey.decided_rows[of] else survey.results[of],
        )
        for of in parts
    ]


def _results_of_layouts(
    request: Request, layouts: LayoutCheck, differences: list[KernelFault]
) -> list[Result]:
    """A check that could try nothing is left out, and the coverage says so."""
    if not layouts.cases:
        return []
    result = kernel_result(
        "kernel-layout",
        request.format,
        [fault for fault in differences if fault.kind == OF_A_LAYOUT],
        cases=layouts.cases,
        is_exhaustive=False,
        seconds=0.0,
        note=counted(len(layouts.tried), "layout"),
    )
    return [result]
