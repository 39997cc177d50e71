"""What `fpcheck certify` returns."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fpcheck.harness.documents import document
from fpcheck.harness.exit_status import status_of
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import Certificate
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.robustness.attacks import Counterexample
from fpcheck.reference.robustness.declared_runs import DeclaredRuns
from fpcheck.reference.robustness.runs import Runs
from fpcheck.targets.models.stored import remark_lines
from fpcheck.tools.cast_errors import CastError
from fpcheck.tools.certify_text import attack_lines, covered_runs_text, input_table, share_text
from fpcheck.tools.hex_floats import hex_floats, point_as_witness


def _radii_as_json(radii: Floats) -> list[float | None]:
    """JSON has no ∞, so an unbounded radius becomes the largest float, and no radius None."""
    return [min(radius, sys.float_info.max) if radius >= 0 else None for radius in radii.tolist()]


def _counterexample_as_json(example: Counterexample) -> dict[str, Any]:
    return example._asdict() | {
        "centre": hex_floats(example.centre),
        "x": hex_floats(example.x),
        "logits": hex_floats(example.logits),
    }


@dataclass(frozen=True)
class Certification:
    """The certificate holds under `assumptions`, and `warnings` say why they may not be met.

    `weight_loss` and `input_loss` are the errors of casting the weights and the inputs to the
    format. `counterexamples` is None unless an attack was asked for, and the accuracies are None
    without `labels`. `note` has the assumptions and warnings as one text.
    """

    runs: Runs
    eps: float
    certificate: Certificate
    weight_loss: CastError
    input_loss: CastError
    counterexamples: list[Counterexample] | None
    seconds: float
    note: str | None
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    layers: tuple[str, ...] = ()  # of a state dict, in the order taken
    casts_inputs: bool = False
    labels: Integers | None = None

    def _is_label(self, classes: Integers) -> Mask:
        is_label: Mask = classes == self.labels
        return is_label

    def _is_right(self) -> Mask:
        return self._is_label(self.certificate.predicted)

    def _is_right_and_certified(self) -> Mask:
        return self._is_right() & self.certificate.certified

    def _is_right_and_certified_over_reals(self) -> Mask:
        return self._is_label(self.certificate.real_class) & self.certificate.certified_real

    @property
    def accuracy(self) -> float | None:
        """The share of the inputs whose predicted class is the label."""
        if self.labels is None:
            return None
        return float(self._is_right().mean())

    @property
    def certified_accuracy(self) -> float | None:
        """The share of the inputs that are both right and certified in the format."""
        if self.labels is None:
            return None
        return float(self._is_right_and_certified().mean())

    @property
    def certified_real_accuracy(self) -> float | None:
        """The share of the inputs that are both right and certified over the reals."""
        if self.labels is None:
            return None
        return float(self._is_right_and_certified_over_reals().mean())

    @property
    def status(self) -> int:
        """An input that is not certified is a finding, even if no attack broke it."""
        return status_of(has_finding=not self.certificate.certified.all())

    def _result(self) -> Result:
        certified = self.certificate.certified
        in_a_ball = [example for example in self.counterexamples or [] if example.in_ball]
        verdict: Verdict = "proved" if certified.all() else "unknown"
        witness = None
        if in_a_ball:
            verdict = "refuted"
            witness = point_as_witness(in_a_ball[0].x)
        tally = f"{certified.sum():,} of {len(certified):,} inputs are certified"
        return Result(
            statement="robustness",
            format=self.runs.format.name,
            verdict=verdict,
            cases=len(certified),
            seconds=self.seconds,
            passed=bool(certified.all()),
            activation="relu",
            witness=witness,
            note=f"{tally}. {self.note}" if self.note else tally,
        )

    def as_json(self) -> dict[str, Any]:
        certificate = self.certificate
        content = document([self._result()]) | {
            "eps": self.eps,
            "accumulator": self.runs.accumulator.name,
            "flushes_subnormals": self.runs.flushes,
            "rounds_before_bias": self.runs.rounds_before_bias,
            "casts_inputs": self.casts_inputs,
            "assumptions": self.assumptions,
            "warnings": self.warnings,
            "layers": list(self.layers),
            "predicted": certificate.predicted.tolist(),
            "certified": certificate.certified.tolist(),
            "certified_real": certificate.certified_real.tolist(),
            "no_overflow": certificate.no_overflow.tolist(),
            "real_class": certificate.real_class.tolist(),
            "radius": _radii_as_json(certificate.radius),
            "real_radius": _radii_as_json(certificate.real_radius),
            "weight_loss": self.weight_loss._asdict(),
            "input_loss": self.input_loss._asdict(),
        }
        if isinstance(self.runs, DeclaredRuns):
            content["arithmetic"] = self.runs.unit or self.runs.declared.as_dict()
            content["accumulators"] = [fmt.name for fmt in self.runs.accumulators]
        if self.labels is not None:
            content["labels"] = self.labels.tolist()
            content["accuracy"] = self.accuracy
            content["certified_accuracy"] = self.certified_accuracy
            content["certified_real_accuracy"] = self.certified_real_accuracy
        if self.counterexamples is not None:
            content["counterexamples"] = list(map(_counterexample_as_json, self.counterexamples))
        return content

    def _accuracy_line(self) -> str:
        return (
            f"Accuracy: {share_text(self._is_right())}. Certified accuracy: "
            f"{share_text(self._is_right_and_certified_over_reals())} over the reals, and "
            f"{share_text(self._is_right_and_certified())} in {self.runs.format}."
        )

    def summary(self) -> list[str]:
        """The lines for the terminal."""
        certificate, fmt = self.certificate, self.runs.format
        inputs = len(certificate.certified)
        lines = [f"Weights in {fmt}: {self.weight_loss.describe()}."]
        if self.input_loss.changed:
            lines.append(f"Inputs in {fmt}: {self.input_loss.describe()}.")
        lines += input_table(certificate, fmt, self.labels)
        if self.counterexamples is not None:
            lines += attack_lines(self.counterexamples)
        may_overflow = np.count_nonzero(~certificate.no_overflow)
        if may_overflow:
            lines.append(f"Overflow is not ruled out for {may_overflow:,} of {inputs:,} inputs.")
        lines += remark_lines(self.assumptions, self.warnings)
        if self.labels is not None:
            lines.append(self._accuracy_line())
        lines.append(
            f"Certified at radius {self.eps:.6g}: {certificate.certified_real.sum():,} of "
            f"{inputs:,} over the reals, and {certificate.certified.sum():,} in {fmt} "
            f"({covered_runs_text(self.runs, self.casts_inputs)})."
        )
        return lines
