"""One audit of a matmul from start to finish.

1. Check the request, and settle the declaration.      request.py, declarations.py
2. Plan the trials.                                    plan.py, trials.py, calls.py
3. Run them, and judge every result.                   running.py, judging.py
4. Shrink each new failure, and look for its cause.    ledger.py, shrinking.py, causes.py
5. Compare batches, and repeated calls.                relations.py
6. Sum up, compare with the baseline, write the files. faults.py, baselines.py, output.py
"""

import json
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fpcheck.audit.frame.changes import require_same_conditions
from fpcheck.audit.frame.files import OutputFiles
from fpcheck.audit.frame.shapes import AnyShape
from fpcheck.audit.matmul import relations
from fpcheck.audit.matmul.baselines import changes_since, read_baseline
from fpcheck.audit.matmul.declarations import (
    declaration_for,
    notes_on_enclosed_sums,
    read_given,
    settled,
)
from fpcheck.audit.matmul.faults import (
    MatmulFault,
    describe_difference,
    fault_of_finding,
    fault_of_relation,
)
from fpcheck.audit.matmul.findings import Consistency, MatmulAudit
from fpcheck.audit.matmul.judging import Judge
from fpcheck.audit.matmul.kernel import Implementation, MatmulUnderTest
from fpcheck.audit.matmul.output import write_files
from fpcheck.audit.matmul.plan import FIRST_SHAPE, Plan, make_plan
from fpcheck.audit.matmul.relations import BATCH_INVARIANCE, REPEATABILITY, Comparer, Relation
from fpcheck.audit.matmul.remedies import declared_fields, passing_declaration
from fpcheck.audit.matmul.request import Request, checked_request
from fpcheck.audit.matmul.running import Run
from fpcheck.audit.matmul.trials import Trial
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import BadInput, Format
from fpcheck.support.progress import progress_bar
from fpcheck.targets.names import AnyPath

_SECONDS_OF_A_COMPARED_CALL = 0.05


def audit_matmul(
    format: str | Format,
    *,
    implementation: Implementation | None = None,
    output: str | Format | None = None,
    accumulator: str | Format | None = None,
    arithmetic: Any = None,
    shapes: Iterable[AnyShape] = (),
    only_shapes: bool = False,
    require: Iterable[str] = (),
    effort: float = 1,
    seed: int = 0,
    fail_fast: bool = False,
    device: str | None = None,
    seconds: float = 30,
    baseline: AnyPath | None = None,
    json_file: AnyPath | None = None,
    html_file: AnyPath | None = None,
    reproducers: AnyPath | None = None,
) -> MatmulAudit:
    """Audit a function `f(a, b)` that gives `a @ b`. See docs/matmul.md.

    `format` is that of the inputs. `arithmetic` is a unit's name, a file, a dict or an
    `Arithmetic`. Each of `shapes` is (M, K, N). `seconds` limits one call of the kernel.
    """
    if implementation is None:
        raise BadInput("an audit of matmul needs an --implementation to check")
    request = checked_request(
        format,
        output=output,
        accumulator=accumulator,
        shapes=shapes,
        only_shapes=only_shapes,
        require=require,
        effort=effort,
        seed=seed,
        fail_fast=fail_fast,
    )
    given = None if arithmetic is None else declaration_for(request, read_given(arithmetic))
    earlier = None if baseline is None else read_baseline(Path(baseline))
    outputs = OutputFiles.at(json_file=json_file, html_file=html_file, reproducers=reproducers)
    outputs.require_writable(baseline, arithmetic)

    kernel = MatmulUnderTest(implementation, request.format, device, seconds)
    with closing(kernel), np.errstate(all="ignore"):  # ∞ and NaN are results like any other
        declaration = given or declaration_for(request, kernel.own_declaration(request.format))
        judge, assumptions = settled(kernel, request, declaration, _first_shape(request))
        if baseline is not None and earlier is not None:
            require_same_conditions(Path(baseline), earlier.audit, _conditions(request, judge))
        findings = _findings(request, judge, assumptions)

    if earlier is not None:
        ran = {str(trial) for trial in findings.coverage.ran}
        findings = replace(findings, changes=changes_since(earlier, findings.faults, ran))
    write_files(outputs, findings)
    return findings


def _first_shape(request: Request) -> Shape:
    scope = request.scope
    return min(scope.shapes, key=lambda shape: shape.products) if scope.only_shapes else FIRST_SHAPE


def _conditions(request: Request, judge: Judge) -> dict[str, Any]:
    """What two audits must share for one to be the other's baseline, as JSON would read it back."""
    scope = request.scope
    conditions = {
        "operation": "matmul",
        "format": request.format.name,
        "output": judge.output.name,
        "arithmetic": declared_fields(judge.arithmetic),
        "shapes": sorted(scope.shapes),
        "only_shapes": scope.only_shapes,
        "effort": scope.effort,
        "seed": scope.seed,
    }
    return dict(json.loads(json.dumps(conditions)))


def _findings(request: Request, judge: Judge, assumptions: list[str]) -> MatmulAudit:
    started, scope = time.monotonic(), request.scope
    facts = judge.kernel.facts
    plan = make_plan(scope, request.format, has_layouts=facts["framework"] != "jax")
    run = Run(judge, effort=scope.effort, seed=scope.seed, fail_fast=request.fail_fast)
    with progress_bar("trials", plan.size) as advance:
        run.run(plan, advance)
    faults = [fault_of_finding(judge, finding) for finding in run.ledger.findings]
    is_complete = _is_complete(plan, run)
    results = [_main_result(request, run, faults, is_complete, time.monotonic() - started)]
    suggestion = passing_declaration(judge, run.ledger.findings, _witnesses(plan, run), scope.seed)

    consistency = {}
    for name in (BATCH_INVARIANCE, REPEATABILITY):
        started = time.monotonic()
        relation = _relation(name, request, judge, run)
        consistency[name] = _consistency(judge, relation)
        if relation.is_required:
            results.append(_result_of(request, relation, time.monotonic() - started))
        if relation.is_required and relation.example is not None:
            faults.append(fault_of_relation(judge, relation, relation.example))

    return MatmulAudit(
        implementation=judge.kernel.name,
        facts=facts,
        format=request.format,
        arithmetic=judge.arithmetic,
        assumptions=[
            *assumptions,
            *facts["notes"],
            *notes_on_enclosed_sums(judge, run.coverage.shapes),
        ],
        conditions=_conditions(request, judge),
        given_shapes=scope.shapes,
        results=results,
        faults=faults,
        suggestion=suggestion,
        batch_invariance=consistency[BATCH_INVARIANCE],
        repeatability=consistency[REPEATABILITY],
        coverage=run.coverage,
        is_complete=is_complete,
        changes=None,
    )


def _witnesses(plan: Plan, run: Run) -> list[Trial]:
    """The trials from which a suggested declaration is tested, even if the run stopped early."""
    return list(dict.fromkeys([*plan.first, *run.coverage.ran]))


def _is_complete(plan: Plan, run: Run) -> bool:
    left_out = run.coverage.not_run.keys() - run.coverage.refused_layouts
    return left_out.isdisjoint([*plan.first, *plan.given]) and not run.is_stopped


def _main_result(
    request: Request, run: Run, faults: list[MatmulFault], is_complete: bool, seconds: float
) -> Result:
    coverage = run.coverage
    verdict: Verdict = "sampled"
    note = f"{len(coverage.shapes):,} shapes; {len(coverage.not_run):,} trials were not run"
    witness = None
    if faults:
        verdict, note = "refuted", faults[0].example
        if faults[0].got is not None and faults[0].expected is not None:
            witness = {"got": faults[0].got.hex(), "expected": faults[0].expected.hex()}
    elif not is_complete or coverage.compared == 0:
        verdict = "unknown"
    return Result(
        statement="matmul",
        format=request.format.name,
        verdict=verdict,
        cases=len(coverage.ran),
        inputs=coverage.compared,
        seconds=seconds,
        passed=verdict == "sampled",
        witness=witness,
        note=note,
    )


def _relation(name: str, request: Request, judge: Judge, run: Run) -> Relation:
    """A declaration that gives each sum one result, in any batch, requires both relations."""
    scope, arithmetic = request.scope, judge.arithmetic
    is_declared = arithmetic.fixes_sums and not arithmetic.when
    families = relations.families(scope.shapes, only_given=scope.only_shapes, effort=scope.effort)
    always = [*families[0], *(shape for shape in scope.shapes if shape in run.coverage.shapes)]

    def may_run(shape: Shape) -> bool:
        if any(shape.fits_in(larger) for larger in always):
            return not run.is_too_large(shape)
        return run.has_time_for(shape, _SECONDS_OF_A_COMPARED_CALL * max(scope.effort, 1))

    comparer = Comparer(judge, scope.seed, may_run)
    is_required = is_declared or name in request.required
    return comparer.relation(name, [] if run.is_stopped else families, is_required=is_required)


def _consistency(judge: Judge, relation: Relation) -> Consistency:
    return Consistency(
        holds=relation.holds,
        is_required=relation.is_required,
        calls=relation.calls,
        example=describe_difference(judge, relation.example) if relation.example else None,
    )


def _result_of(request: Request, relation: Relation, seconds: float) -> Result:
    verdicts: dict[bool | None, Verdict] = {True: "sampled", False: "refuted", None: "unknown"}
    return Result(
        statement=f"matmul-{relation.name}",
        format=request.format.name,
        verdict=verdicts[relation.holds],
        cases=relation.calls,
        seconds=seconds,
        passed=bool(relation.holds),
    )
