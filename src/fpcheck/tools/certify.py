"""One run of `fpcheck certify`, its file of results, and its lines for the terminal."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.harness.documents import document, write_document
from fpcheck.harness.results import Result
from fpcheck.reference import Certificate, Certifier, Format, Network, get_format
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.files import require_writable
from fpcheck.reference.robustness import attacks
from fpcheck.reference.robustness.runs import Runs
from fpcheck.support.columns import aligned
from fpcheck.support.progress import progress_bar
from fpcheck.targets.models.loading import read_model
from fpcheck.targets.models.stored import remark_lines
from fpcheck.targets.names import AnyPath
from fpcheck.tools.certify_inputs import input_width, read_inputs, read_labels
from fpcheck.tools.constants import Loss, cast_loss

_MOST_LISTED = 12


def _radii(radii: Floats) -> list[float | None]:
    return [min(it, np.finfo(np.float64).max.item()) if it >= 0 else None for it in radii.tolist()]


def _hex(values: Floats) -> list[str]:
    return [it.hex() for it in values.tolist()]


@dataclass(frozen=True)
class Certification:
    """The certificate holds under `assumptions`, and `warnings` say why they may not be met.

    `counterexamples` is None unless an attack was asked for, and the accuracies are None without
    `labels`. `note` has the assumptions and warnings as one text.
    """

    runs: Runs
    eps: float
    certificate: Certificate
    weight_loss: Loss
    input_loss: Loss
    counterexamples: list[attacks.Counterexample] | None
    seconds: float
    note: str | None
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    layers: tuple[str, ...] = ()  # of a state dict, in the order taken
    casts_inputs: bool = False
    labels: Integers | None = None

    def _share_right(self, classes: Integers, counted: Mask | bool) -> float | None:
        if self.labels is None:
            return None
        return float(np.mean((classes == self.labels) & counted))

    @property
    def accuracy(self) -> float | None:
        """The share of the inputs whose predicted class is the label."""
        return self._share_right(self.certificate.predicted, True)

    @property
    def certified_accuracy(self) -> float | None:
        """The share of the inputs that are both right and certified in the format."""
        return self._share_right(self.certificate.predicted, self.certificate.certified)

    @property
    def certified_real_accuracy(self) -> float | None:
        """The share of the inputs that are both right and certified over the reals."""
        return self._share_right(self.certificate.real_class, self.certificate.certified_real)

    @property
    def status(self) -> int:
        return 0 if self.certificate.certified.all() else 1

    def _result(self) -> Result:
        found, count = self.certificate, len(self.certificate.certified)
        broken = next((it for it in self.counterexamples or () if it.in_ball), None)
        tally = f"{found.certified.sum():,} of {count:,} inputs are certified"
        return Result(
            "robustness",
            self.runs.format.name,
            "refuted" if broken else "unknown" if self.status else "proved",
            count,
            self.seconds,
            not self.status,
            "relu",
            witness=broken and {f"x{k}": it for k, it in enumerate(_hex(broken.x), start=1)},
            note=f"{tally}. {self.note}" if self.note else tally,
        )

    def as_json(self) -> dict[str, Any]:
        found, runs = self.certificate, self.runs
        flags = ("predicted", "certified", "certified_real", "no_overflow", "real_class")
        content = document([self._result()]) | {
            "eps": self.eps,
            "accumulator": runs.accumulator.name,
            "flushes_subnormals": runs.flushes,
            "rounds_before_bias": runs.rounds_before_bias,
            "casts_inputs": self.casts_inputs,
            "assumptions": self.assumptions,
            "warnings": self.warnings,
            "layers": list(self.layers),
            **{name: getattr(found, name).tolist() for name in flags},
            "radius": _radii(found.radius),
            "real_radius": _radii(found.real_radius),
            "weight_loss": self.weight_loss._asdict(),
            "input_loss": self.input_loss._asdict(),
        }
        if self.labels is not None:
            content["labels"] = self.labels.tolist()
            content["accuracy"] = self.accuracy
            content["certified_accuracy"] = self.certified_accuracy
            content["certified_real_accuracy"] = self.certified_real_accuracy
        if self.counterexamples is not None:
            content["counterexamples"] = [
                it._asdict() | {name: _hex(getattr(it, name)) for name in ("centre", "x", "logits")}
                for it in self.counterexamples
            ]
        return content

    def _rows(self) -> Iterator[str]:
        """All inputs if they are few, and else the first that are not certified."""
        found = self.certificate
        everything = np.arange(len(found.certified))
        rows = everything if len(everything) <= _MOST_LISTED else everything[~found.certified]
        if len(everything) > _MOST_LISTED:
            rows = rows[np.argsort(~found.certified_real[rows], kind="stable")]

        def verdict(holds: Mask, radii: Floats, row: int) -> list[str]:
            radius = "none" if radii[row] < 0 else _rounded_down(radii[row])
            return ["certified" if holds[row] else "no", radius]

        table = [["input", "class", "real", "radius", self.runs.format.name, "radius", "overflow"]]
        table += [
            [
                str(row),
                str(found.predicted[row]),
                *verdict(found.certified_real, found.real_radius, row),
                *verdict(found.certified, found.radius, row),
                "none" if found.no_overflow[row] else "possible",
            ]
            for row in rows[:_MOST_LISTED]
        ]
        if self.labels is not None:
            labels = ["label", *map(str, self.labels[rows[:_MOST_LISTED]])]
            for cells, label in zip(table, labels, strict=True):
                cells.insert(1, label)
        yield from aligned(table) if len(rows) else ()
        if len(rows) > _MOST_LISTED:
            yield f"and {len(rows) - _MOST_LISTED:,} more that are not certified; --json has all"

    def _attacks(self) -> Iterator[str]:
        if self.counterexamples == []:
            yield "The attack found no counterexample, which proves nothing."
        for it in (self.counterexamples or [])[:_MOST_LISTED]:
            place = f"In the ball of input {it.input}"
            place = place if it.in_ball else f"At a decision boundary near input {it.input}"
            point = f"x = {it.x.tolist()}" if len(it.x) <= 4 else "a point (see --json)"
            yield (
                f"{place}, the real certificate gives class {it.real_class} to radius "
                f"{it.radius:.3g}, but at {point} the run gives class {it.float_class}."
            )

    def _accuracy_lines(self) -> Iterator[str]:
        if self.labels is None:
            return
        count = len(self.labels)

        def share(value: float | None) -> str:
            right = round((value or 0) * count)
            return f"{right:,} of {count:,} ({10_000 * right // count / 100:g}%)"  # rounded down

        yield (
            f"Accuracy: {share(self.accuracy)}. Certified accuracy: "
            f"{share(self.certified_real_accuracy)} over the reals, and "
            f"{share(self.certified_accuracy)} in {self.runs.format}."
        )

    def summary(self) -> list[str]:
        found, runs, count = self.certificate, self.runs, len(self.certificate.certified)
        covered = [f"sums in {runs.accumulator} in any order"]
        covered += ["subnormals kept or flushed" if runs.flushes else "subnormals kept"]
        if runs.rounds_before_bias:
            covered.append("a rounding before each bias")
        if self.casts_inputs:
            covered.append("the cast of inputs")
        real, kept = int(found.certified_real.sum()), int(found.certified.sum())
        lines = [f"Weights in {runs.format}: {self.weight_loss.describe()}."]
        if self.input_loss.changed:
            lines += [f"Inputs in {runs.format}: {self.input_loss.describe()}."]
        lines += [*self._rows(), *self._attacks()]
        if risky := count - int(found.no_overflow.sum()):
            lines += [f"Overflow is not ruled out for {risky:,} of {count:,} inputs."]
        return [
            *lines,
            *remark_lines(self.assumptions, self.warnings),
            *self._accuracy_lines(),
            f"Certified at radius {self.eps:.6g}: {real:,} of {count:,} over the reals, and "
            f"{kept:,} in {runs.format} ({', '.join(covered)}).",
        ]


def _rounded_down(radius: float) -> str:
    """Four digits that never overstate it."""
    if not 1e-300 < radius < 1e300:
        return "0" if radius < 1 else "1e+300"
    unit = 10.0 ** (math.floor(math.log10(radius)) - 3)
    return f"{math.floor(radius / unit * (1 - 1e-12)) * unit:.4g}"


def _covered_inputs(fmt: Format, casts_inputs: bool) -> str:
    if casts_inputs:
        return (
            f"An input is any real vector within the radius, cast to the nearest {fmt} values. "
            "The cast is covered."
        )
    return (
        f"An input is a vector of {fmt} values within the radius. A wider input that is cast to "
        f"{fmt} can leave the ball that way; --cast-inputs covers the cast."
    )


def certify(
    model: AnyPath | Network,
    inputs: AnyPath | ArrayLike,
    *,
    eps: float,
    format: str | Format,
    accumulator: str | Format | None = None,
    flush_to_zero: bool = False,
    round_before_bias: bool = False,
    cast_inputs: bool = False,
    labels: AnyPath | ArrayLike | None = None,
    layers: Sequence[str] | None = None,
    attack: bool = False,
    json_file: AnyPath | None = None,
) -> Certification:
    """Certify a model, with its weights cast to `format`, on ℓ2 balls around the inputs.

    `cast_inputs` also covers wider inputs that are cast to the format. `labels` are the true
    classes, and `layers` names a state dict's layers in the order in which they run.
    """
    started, fmt = time.perf_counter(), get_format(format)
    if json_file is not None:
        sources = (model, inputs, labels)
        files = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
        require_writable(Path(json_file), *filter(Path.exists, files))
    stored = read_model(model, layers, input_width(inputs)).with_cast_remarks(fmt, "certificate")
    x, input_assumptions = read_inputs(inputs, stored)
    certifier = Certifier(
        stored.network.cast(fmt),
        accumulator=accumulator,
        flushes_subnormals=flush_to_zero,
        rounds_before_bias=round_before_bias or stored.rounds_before_bias,
        casts_inputs=cast_inputs or stored.casts_inputs,
    )
    classes = None if labels is None else read_labels(labels, len(x), stored.network.outputs)
    with progress_bar("certifying", len(x)) as progress:
        certificate = certifier.certify(x, eps, progress=progress)
    counterexamples = None
    if attack:
        with progress_bar("attacking", attacks.MOST_BALLS + attacks.MOST_WALKS) as progress:
            counterexamples = attacks.attack(certifier, x, eps, certificate, progress=progress)

    assumptions = stored.assumptions + input_assumptions
    if stored.final_softmax:
        assumptions.append(
            f"The class is read from the logits, which are what is certified. The final "
            f"{stored.final_softmax} is left out; its rounding can tie two classes."
        )
    assumptions.append(_covered_inputs(fmt, certifier.casts_inputs))
    found = Certification(
        runs=certifier.runs,
        eps=eps,
        certificate=certificate,
        weight_loss=cast_loss(stored.numbers(), fmt),
        input_loss=cast_loss(x, fmt),
        counterexamples=counterexamples,
        seconds=time.perf_counter() - started,
        note=" ".join(assumptions + stored.warnings),
        assumptions=assumptions,
        warnings=stored.warnings,
        layers=stored.layer_names,
        casts_inputs=certifier.casts_inputs,
        labels=classes,
    )
    if json_file is not None:
        write_document(Path(json_file), found.as_json())
    return found
