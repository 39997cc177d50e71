"""One audit of an activation from start to finish, in six stages.

1. Check the request, so that nothing is refused after the work.     request.py, baseline_files.py
2. Study the function itself, and choose the inputs to survey.       function.py
3. See whether Theorem 3.1 holds for it.                             theory.py, paper_conditions.py
4. Compare the kernel with it.                                       comparison.py
5. See what has changed since the baseline.                          baselines.py
6. Write the files.                                                  output/

Each stage returns a record, and no stage calls an earlier one.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from fpcheck.audit.baseline_files import Baseline, read_baseline
from fpcheck.audit.baselines import changes_since
from fpcheck.audit.comparison import compare_kernel
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame.files import OutputFiles
from fpcheck.audit.frame.policy import AnyKinds, AnyNumber, AnyRange, checked_policy
from fpcheck.audit.function import FunctionStudy, study_function
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.kinds import KINDS_OF_FAULT
from fpcheck.audit.output.activation_files import write_files
from fpcheck.audit.paper_conditions import search_paper_conditions
from fpcheck.audit.request import Request, checked_request
from fpcheck.audit.theory import TheoryOutcome, check_theory
from fpcheck.reference import BadInput, Format
from fpcheck.targets.names import AnyPath, find_activation


def audit_activation(
    activation: str | Callable[[Any], Any],
    format: str | Format,
    *,
    implementation: str | Callable[..., Any] | None = None,
    max_ulps: float = 1,
    sweep: tuple[int, int] | None = None,
    theorems: bool = True,
    seconds: float = 30,
    baseline: AnyPath | None = None,
    json_file: AnyPath | None = None,
    html_file: AnyPath | None = None,
    table_file: AnyPath | None = None,
    reproducers: AnyPath | None = None,
    vectors_only: bool = False,
    device: str | None = None,
    range: AnyRange = None,
    atol: AnyNumber = 0,
    ignore: AnyKinds = (),
    fail_on: AnyKinds = (),
    restart: bool = False,
) -> Audit:
    """Audit an activation and, if one is given, a kernel of it. See docs/audit.md.

    `sweep` is a shard (I, N) of all inputs, from 1. `seconds` limits one call of the kernel.
    `device` is where a torch or jax kernel runs. `range` is (LO, HI). With `restart`, a sweep does
    not resume an interrupted one.
    """
    rounded = find_activation(activation, format)
    request = checked_request(
        rounded,
        policy=checked_policy(
            KINDS_OF_FAULT, rounded.format, range=range, atol=atol, ignore=ignore, fail_on=fail_on
        ),
        max_ulps=max_ulps,
        sweep=sweep,
        restarts=restart,
        checks_theory=theorems,
        has_kernel=implementation is not None,
        wants_table=table_file is not None,
    )
    if device is not None and implementation is None:
        raise BadInput("--device needs an --implementation to run there")
    earlier = None if baseline is None else read_baseline(Path(baseline), request.conditions)
    outputs = OutputFiles.at(
        json_file=json_file, html_file=html_file, table_file=table_file, reproducers=reproducers
    )
    outputs.require_writable(baseline)

    with ExitStack() as stack, np.errstate(all="ignore"):  # ∞ and NaN are results like any other
        kernel = None
        if implementation is not None:  # started first, so that it loads during stages 2 and 3
            kernel = KernelUnderTest(implementation, request.format, seconds, vectors_only, device)
            stack.enter_context(closing(kernel))
            if device is not None:
                kernel.wait_until_loaded()  # so that an absent device is refused at once
        study = study_function(request.activation, request.policy)
        findings = _findings(request, study, kernel, earlier)

    write_files(outputs, findings, study)
    return findings


def _findings(
    request: Request,
    study: FunctionStudy,
    kernel: KernelUnderTest | None,
    baseline: Baseline | None,
) -> Audit:
    """Stages 3 to 5. Each runs only if it was asked for."""
    theory = TheoryOutcome(results=[], bounds=None)
    paper_conditions = []
    if request.checks_theory:
        theory = check_theory(request.activation, study.samples)
        paper_conditions = search_paper_conditions(request.activation, study.samples)
    results = [study.rounding_result, *theory.results]

    comparison = None
    if kernel is not None:
        comparison = compare_kernel(kernel, study, request)
        results += comparison.results

    changes = None
    if baseline is not None:
        changes = changes_since(baseline, comparison, results)

    return Audit(
        activation=request.activation,
        conditions=request.conditions,
        policy=request.policy,
        results=results,
        bounds=theory.bounds,
        paper_conditions=paper_conditions,
        kinks=study.kinks,
        poles=study.poles,
        gaps=study.gaps,
        comparison=comparison,
        changes=changes,
    )
