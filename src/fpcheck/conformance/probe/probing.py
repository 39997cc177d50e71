"""`fpcheck probe`: an engine's arithmetic, read off its results and checked on fresh trials."""

import pprint
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fpcheck.conformance import portability
from fpcheck.conformance.bare_functions import DIVISION_OF_WORK
from fpcheck.conformance.checks import noting_passes
from fpcheck.conformance.coverage import FORWARD_ONLY, LEGEND
from fpcheck.conformance.engine_under_test import DEFAULT_SECONDS, Engine
from fpcheck.conformance.probe.inference import Inference, infer
from fpcheck.conformance.probe.products.findings import usual_name
from fpcheck.conformance.probe.schemes import UNKNOWN
from fpcheck.conformance.probe.size_ranges import SizeRange
from fpcheck.conformance.scope import EngineScope
from fpcheck.harness.documents import document, write_document
from fpcheck.harness.exit_status import status_of
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format, get_activation
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.files import require_writable
from fpcheck.support.columns import aligned
from fpcheck.targets.names import AnyPath

_LINE_WIDTH = 100


@dataclass(frozen=True)
class Probe:
    """What `probe` found. `survival` says which theorems are portable to the engine."""

    engine: str
    format: Format
    inference: Inference
    survival: list[Result]
    has_backward: bool = True
    remarks: Sequence[str] = ()

    @property
    def arithmetic(self) -> Arithmetic:
        return self.inference.arithmetic

    @property
    def unexplained(self) -> list[str]:
        return self.inference.unexplained

    @property
    def status(self) -> int:
        """The command's exit status: 3 if no declaration describes the engine."""
        return status_of(is_complete=self.inference.is_declarable)

    def as_json(self) -> dict[str, Any]:
        arithmetic, ranges = self.arithmetic, self.inference.shapes
        forward_orders = {
            size_range.scheme.order for size_range in ranges if size_range.direction == "forward"
        }
        return document(self.inference.results + self.survival) | {
            "engine": self.engine,
            "accumulator": arithmetic.accumulator_for(self.format).name,
            "fma": self.inference.fma,
            "flushes_subnormals": bool(arithmetic.flushes_subnormals),
            "order": forward_orders.pop() if len(forward_orders) == 1 else arithmetic.order,
            "declaration": {self.format.name: _as_declared(arithmetic)},
            "shapes": [_range_as_json(size_range) for size_range in ranges],
            "unexplained": self.unexplained,
            **self.inference.products.as_json(),
        }

    def summary(self) -> list[str]:
        """The lines for a terminal. All but the declaration are comments, so all can be pasted."""
        comments = [f"{self.engine} in {self.format}"]
        if self.inference.shapes:
            comments += [f"  {row}" for row in _table_of_schemes(self.inference.shapes)]
        for note in self._notes():
            comments += textwrap.wrap(note, _LINE_WIDTH - len("# "), subsequent_indent="  ")
        return [f"# {comment}" for comment in comments] + self._declaration_lines()

    def _notes(self) -> list[str]:
        notes = self.inference.products.sentences()
        notes += [f"Not explained: {finding}." for finding in self.unexplained]
        if not self.has_backward:
            notes.append(f"Checked: the {FORWARD_ONLY}.")
        if self.inference.is_declarable:
            trials = sum(result.cases for result in self.inference.results)
            notes.append(f"The declaration holds on {trials:,} fresh trials.")
            notes += self._coverage_notes()
        notes += [*self.remarks, *self._portability_notes()]
        if not self.inference.is_declarable:
            notes.append(
                "NO DECLARATION FITS. The engine fails the one below, which comes nearest."
            )
        return notes

    def _coverage_notes(self) -> list[str]:
        notes = [
            f"{statement}: {line}."
            for statement, coverage in self.inference.coverage.items()
            for line in coverage.lines()
        ]
        return [f"Shapes, as {LEGEND}:", *notes] if notes else []

    def _portability_notes(self) -> list[str]:
        notes = []
        for verdict, heading in (("sampled", "Portable"), ("refuted", "Not portable")):
            results = [result for result in self.survival if result.verdict == verdict]
            if results:
                names = ", ".join(map(portability.theorem_of, results))
                notes.append(f"{heading} to this engine, on our networks: {names}.")
        return notes

    def _declaration_lines(self) -> list[str]:
        start = "arithmetic = "
        declared = {self.format.name: _as_declared(self.arithmetic)}
        text = pprint.pformat(declared, width=_LINE_WIDTH - len(start), sort_dicts=False)
        first, *others = text.splitlines()
        return [start + first] + [" " * len(start) + line for line in others]


def _as_declared(arithmetic: Arithmetic) -> dict[str, Any]:
    """The fields that differ from the defaults, with tf32 under that name."""
    declared = arithmetic.as_dict()
    if arithmetic.when:
        declared["when"] = [dict(entry) for entry in arithmetic.when]
    for fields in (declared, *declared.get("when", ())):
        for key in fields.keys() & {"operands", "partials"}:
            fields[key] = usual_name(get_format(fields[key]))
    return declared


def _range_as_json(size_range: SizeRange) -> dict[str, Any]:
    return {
        "direction": size_range.direction,
        "batch": size_range.batch,
        "terms": size_range.tried,
        **size_range.scheme._asdict(),
    }


def _describe_scheme(size_range: SizeRange) -> str:
    scheme = size_range.scheme
    if scheme == UNKNOWN:
        return "unexplained"
    parts = [scheme.order]
    if scheme.fma:
        parts.append("FMA")
    if size_range.search.has_bias:
        parts.append(f"bias {scheme.bias}")
    return ", ".join(parts)


def _table_of_schemes(ranges: Sequence[SizeRange]) -> list[str]:
    """One row for each size range, but sizes of batch that behave alike share theirs."""
    batches: dict[tuple[str, str, str], list[str]] = {}
    for size_range in ranges:
        lengths = ", ".join(map(str, size_range.tried))
        key = size_range.direction, lengths, _describe_scheme(size_range)
        batches.setdefault(key, []).append(str(size_range.batch))
    rows = [("sums", "batch", "terms", "order")]
    for (direction, lengths, scheme), sizes in batches.items():
        rows.append((direction, ", ".join(sizes), lengths, scheme))
    return aligned(rows)


def _remarks(engine: Engine) -> list[str]:
    remarks = [remark for remark in engine.remarks if remark != DIVISION_OF_WORK]
    if engine.is_function:
        remarks.append("A bare function has no bias or activation, so only products were probed.")
    return remarks


def probe(
    engine: Any,
    format: str | Format,
    *,
    activations: Sequence[str] = (),
    seed: int = 0,
    seconds: float = DEFAULT_SECONDS,
    json_file: AnyPath | None = None,
    device: str | None = None,
    output: str | Format | None = None,
) -> Probe:
    """Infer an engine's arithmetic. What the engine itself declares is ignored.

    `output` is the format of the results. By default it is read off their values.
    """
    output = None if output is None else get_format(output).require_signed("a matmul")
    if json_file is not None:
        require_writable(Path(json_file))
    with Engine(engine, seconds, device=device, formats=[format]) as under_test:
        scope = EngineScope(under_test.facts | {"arithmetic": None}, [format], activations)
        (fmt,) = scope.formats
        chosen = scope.activations(fmt)
        if under_test.is_function:
            chosen = [get_activation("relu", fmt)]  # which fpcheck applies between the products
            under_test.directions = ("forward",)  # a backward pass would call the same function
        inference = infer(under_test, chosen, seed, output)
        results, survival = inference.results, []
        if not under_test.is_function:
            results = [noting_passes(under_test, result) for result in results]
            survival = list(portability.check_portability(under_test, chosen, seed))
        findings = Probe(
            engine=under_test.name,
            format=fmt,
            inference=inference._replace(results=results),
            survival=survival,
            has_backward=bool(under_test.facts["has_backward"]),
            remarks=_remarks(under_test),
        )
    if json_file is not None:
        write_document(Path(json_file), findings.as_json())
    return findings
