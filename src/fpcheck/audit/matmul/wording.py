"""An audit of a matmul in sentences, for the terminal and the page alike."""

import json
import shlex
from collections.abc import Iterable

from fpcheck.audit.frame.wording import kernel_name
from fpcheck.audit.matmul.faults import MatmulFault
from fpcheck.audit.matmul.findings import Consistency, MatmulAudit
from fpcheck.audit.matmul.remedies import declared_fields
from fpcheck.conformance.trials.shapes import Shape, outermost
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.units import units_like
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.support.texts import counted, printable

_MOST_SHAPES = 5
# The fields that `_describe_arithmetic` has words for.
_WORDED = ("accumulator", "order", "fma", "output")
_FMA = {True: "with FMA", False: "without FMA", UNSPECIFIED: "with or without FMA"}


def title(audit: MatmulAudit) -> str:
    if audit.output == audit.format:
        return f"matmul in {audit.format}"
    return f"matmul of {audit.format} into {audit.output}"


def outcome(audit: MatmulAudit) -> str:
    name = kernel_name(audit.implementation, audit.facts["device"])
    if audit.faults:
        kinds = ", ".join(fault.kind for fault in audit.faults)
        return f"refuted: {name} has {counted(len(audit.faults), 'fault')}: {kinds}."
    if audit.verdict == "unknown":
        return f"unknown: {name} showed no fault, but trials that it must pass did not run."
    return f"sampled: {name} has no fault in {counted(len(audit.coverage.ran), 'trial')}."


def assumptions(audit: MatmulAudit) -> list[str]:
    held_to = _describe_arithmetic(audit.arithmetic, audit.format)
    return [f"It is held to {held_to}.", *audit.assumptions]


def _describe_arithmetic(arithmetic: Arithmetic, fmt: Format) -> str:
    accumulator = arithmetic.accumulator_for(fmt)
    if cards := units_like(arithmetic, fmt):
        words = f"the model of {', '.join(cards)}, with sums in {accumulator}"
    else:
        order = "in any order" if arithmetic.order == UNSPECIFIED else arithmetic.order
        words = f"sums in {accumulator}, {order}"
        if arithmetic.block_size is None:
            words += f", {_FMA[arithmetic.fma]}"
    others = {
        key: value for key, value in declared_fields(arithmetic).items() if key not in _WORDED
    }
    if others.get("operands") == get_format("tf32").name:
        others["operands"] = "tf32"
    if others:
        words += f" ({', '.join(f'{key}: {value}' for key, value in others.items())})"
    return words


def extent(fault: MatmulFault) -> str:
    if not fault.trials:
        return f"{counted(fault.count, 'result')} differ"
    if fault.got is None:
        return f"in {counted(len(fault.trials), 'trial')}"
    return f"{counted(fault.count, 'wrong result')} in {counted(len(fault.trials), 'trial')}"


def fault_notes(fault: MatmulFault) -> list[str]:
    notes = [printable(fault.example)]
    if fault.cause is not None:
        notes.append(f"Likely cause: {fault.cause}.")
    elif fault.got is not None and fault.trials:
        notes.append("No known cause holds on fresh trials.")
    if fault.note is not None:
        notes.append(fault.note)
    return notes


def suggested_option(audit: MatmulAudit) -> str:
    return f"--arithmetic {shlex.quote(json.dumps(audit.suggestion))}"


SUGGESTION = "If that is meant, declare it. A sample of fresh trials passes with:"


def relation_notes(audit: MatmulAudit) -> list[str]:
    return [
        _relation_note("Batch-invariant", "batches of other sizes", audit.batch_invariance),
        _relation_note("Repeatable", "repeated calls", audit.repeatability),
    ]


def _relation_note(name: str, tried: str, found: Consistency) -> str:
    if found.holds is None:
        return f"{name}: not tried."
    if found.holds:
        return f"{name}: yes, in {found.calls:,} {tried}."
    standing = "which is a fault here" if found.is_required else "which is not required"
    return f"{name}: no, {standing}. {found.example}"


def coverage_notes(audit: MatmulAudit) -> list[str]:
    coverage = audit.coverage
    notes = []
    if coverage.ran:
        shapes = counted(len(coverage.shapes), "shape")
        notes.append(
            f"Covered: {counted(coverage.compared, 'result')} in {shapes} (M×K×N), up to "
            f"{_listed(_extremes(coverage.shapes))}."
        )
    incomplete = {trial.shape for trial in coverage.not_run}
    given = [shape for shape in audit.given_shapes if shape in coverage.shapes - incomplete]
    if given:
        notes.append(f"Every filling ran on {', '.join(map(str, given))}.")
    for reason, trials in audit.not_run.items():
        shapes_left = {trial.shape for trial in trials}
        given = [shape for shape in audit.given_shapes if shape in shapes_left]
        examples = _listed(list(dict.fromkeys([*given, *outermost(shapes_left)])))
        notes.append(f"Not run: {counted(len(trials), 'trial')}, up to {examples}, as {reason}.")
    unchecked = "the sign of a zero"
    if coverage.left_open:
        unchecked += f", and {counted(coverage.left_open, 'result')} that may be anything"
    return [*notes, f"Not judged: {unchecked}."]


def _extremes(shapes: Iterable[Shape]) -> list[Shape]:
    """The one with the most products, and the longest on each axis."""
    largest_first = sorted(shapes, key=lambda shape: (shape.products, shape), reverse=True)
    longest = [max(largest_first, key=lambda shape: shape[axis]) for axis in range(3)]
    return list(dict.fromkeys([largest_first[0], *longest]))


def _listed(shapes: list[Shape]) -> str:
    text = ", ".join(map(str, shapes[:_MOST_SHAPES]))
    return text if len(shapes) <= _MOST_SHAPES else f"{text} and others"


def baseline_notes(audit: MatmulAudit) -> list[str]:
    if audit.changes is None:
        return []
    failing = [change for change in audit.changes if change.fails]
    notes = [f"Against the baseline: {len(failing) or 'nothing'} new or worse."]
    for change in audit.changes:
        detail = f" ({change.detail})" if change.detail else ""
        notes.append(printable(f"{change.subject}: {change.state}{detail}."))
    return notes
