"""`fpcheck probe`: an engine's arithmetic, read off its results and checked on fresh trials."""

import pprint
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fpcheck.conformance.coverage import LEGEND
from fpcheck.conformance.engine_under_test import DEFAULT_SECONDS, Engine, Terms
from fpcheck.conformance.portability import PREFIX, survival
from fpcheck.conformance.probe.inference import Inference, infer
from fpcheck.conformance.probe.size_ranges import OPEN
from fpcheck.harness.documents import document, write_document
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.files import require_writable
from fpcheck.support.columns import aligned
from fpcheck.targets.names import AnyPath


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))


@dataclass(frozen=True)
class Probe:
    """What `probe` found. `survival` says which theorems our networks realise on the engine."""

    engine: str
    format: Format
    inference: Inference
    survival: list[Result]

    @property
    def arithmetic(self) -> Arithmetic:
        return self.inference.arithmetic

    @property
    def unexplained(self) -> list[str]:
        return self.inference.unexplained

    @property
    def status(self) -> int:
        """The command's exit status: 3 if no declaration describes the engine."""
        return 0 if self.inference.is_declarable else 3

    def as_json(self) -> dict[str, Any]:
        found, shapes = self.arithmetic, self.inference.shapes
        seen = {it.way["order"] for it in shapes if it.direction == "forward"}
        return document(self.inference.results + self.survival) | {
            "engine": self.engine,
            "accumulator": found.accumulator_for(self.format).name,
            "fma": self.inference.fma,
            "flushes_subnormals": bool(found.flushes_subnormals),
            "order": seen.pop() if len(seen) == 1 else found.order,
            "declaration": {self.format.name: found.as_dict()},
            "shapes": [
                {"direction": it.direction, "batch": it.batch, "terms": it.tried} | it.way
                for it in shapes
            ],
            "unexplained": self.unexplained,
        }

    def _table(self) -> list[str]:
        rows: dict[tuple[str, ...], list[int]] = {}
        for it in self.inference.shapes:
            way = it.way["order"] + ", FMA" * (it.way["fma"] is True)
            way += f", bias {it.way['bias']}" * (it.direction == "forward")
            key = it.direction, _listed(it.tried), "unexplained" if it.way == OPEN else way
            rows.setdefault(key, []).append(it.batch)
        table = [(direction, _listed(it), *rest) for (direction, *rest), it in rows.items()]
        return aligned([("sums", "batch", "terms", "order"), *table])

    def _shapes(self) -> list[str]:
        lines = [
            f"{result.statement}: {line}."
            for result in self.inference.results
            for line in (result.note or "").splitlines()[1:]
        ]
        return [f"Shapes, as {LEGEND}:", *lines] if lines else []

    def summary(self) -> list[str]:
        """The lines for a terminal. All but the declaration are comments, so all can be pasted."""
        notes = [f"Not explained: {it}." for it in self.unexplained]
        if self.inference.is_declarable:
            trials = sum(it.cases for it in self.inference.results)
            notes.append(f"The declaration holds on {trials:,} fresh trials.")
            notes += self._shapes()
        for verdict, words in (("sampled", "Survives"), ("refuted", "Does not survive")):
            names = [
                it.statement.removeprefix(PREFIX) for it in self.survival if it.verdict == verdict
            ]
            notes += [f"{words}, on our networks: {', '.join(names)}."] * bool(names)
        if not self.inference.is_declarable:
            notes.append(
                "NO DECLARATION FITS. The engine fails the one below, which comes nearest."
            )
        comments = [f"{self.engine} in {self.format}", *(f"  {row}" for row in self._table())]
        comments += [it for note in notes for it in textwrap.wrap(note, 98, subsequent_indent="  ")]
        declared = {self.format.name: self.arithmetic.as_dict()}
        first, *rest = pprint.pformat(declared, width=87, sort_dicts=False).splitlines()
        return [
            *(f"# {it}" for it in comments),
            f"arithmetic = {first}",
            *(" " * 13 + it for it in rest),
        ]


def probe(
    engine: Any,
    format: str | Format,
    *,
    activations: Sequence[str] = (),
    seed: int = 0,
    seconds: float = DEFAULT_SECONDS,
    json_file: AnyPath | None = None,
) -> Probe:
    """Infer an engine's arithmetic. What the engine itself declares is ignored."""
    if json_file is not None:
        require_writable(Path(json_file))
    with Engine(engine, seconds) as subject:
        terms = Terms(subject.facts | {"arithmetic": None}, [format], activations)
        offered = terms.activations(terms.formats[0])
        inference = infer(subject, offered, seed)
        survivors = list(survival(subject, offered, seed))
    found = Probe(subject.name, terms.formats[0], inference, survivors)
    if json_file is not None:
        write_document(Path(json_file), found.as_json())
    return found
