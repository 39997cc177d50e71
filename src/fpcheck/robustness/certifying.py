"""One run of `fpcheck certify`, its file of results, and its lines for the terminal."""

import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.columns import aligned
from fpcheck.constants import Loss, cast_loss
from fpcheck.names import AnyPath
from fpcheck.progress import progress_bar
from fpcheck.props.documents import document, write_document
from fpcheck.props.results import Result
from fpcheck.reference import Certificate, Certifier, Format, Network, get_format
from fpcheck.reference.arrays import Floats, Mask, as_floats
from fpcheck.reference.files import require_writable
from fpcheck.reference.robustness import attacks
from fpcheck.reference.robustness.runs import Runs
from fpcheck.robustness.models import Model, load_inputs, load_model

_MOST_LISTED = 12


def _radii(radii: Floats) -> list[float | None]:
    return [min(it, np.finfo(np.float64).max.item()) if it >= 0 else None for it in radii.tolist()]


def _hex(values: Floats) -> list[str]:
    return [it.hex() for it in values.tolist()]


@dataclass(frozen=True)
class Certification:
    """`counterexamples` is None unless an attack was asked for."""

    runs: Runs
    eps: float
    certificate: Certificate
    weight_loss: Loss
    input_loss: Loss
    counterexamples: list[attacks.Counterexample] | None
    seconds: float
    note: str | None

    @property
    def status(self) -> int:
        return 0 if self.certificate.certified.all() else 1

    def _result(self) -> Result:
        found, count = self.certificate, len(self.certificate.certified)
        broken = next((it for it in self.counterexamples or () if it.in_ball), None)
        return Result(
            "robustness",
            self.runs.format.name,
            "refuted" if broken else "unknown" if self.status else "proved",
            count,
            self.seconds,
            not self.status,
            "relu",
            witness=broken and {f"x{k}": it for k, it in enumerate(_hex(broken.x), start=1)},
            note=f"{found.certified.sum():,} of {count:,} inputs are certified",
        )

    def as_json(self) -> dict[str, Any]:
        found, runs = self.certificate, self.runs
        flags = ("predicted", "certified", "certified_real", "no_overflow", "real_class")
        content = document([self._result()]) | {
            "eps": self.eps,
            "accumulator": runs.accumulator.name,
            "flushes_subnormals": runs.flushes,
            "rounds_before_bias": runs.rounds_before_bias,
            **{name: getattr(found, name).tolist() for name in flags},
            "radius": _radii(found.radius),
            "real_radius": _radii(found.real_radius),
            "weight_loss": self.weight_loss._asdict(),
            "input_loss": self.input_loss._asdict(),
        }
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

    def summary(self) -> list[str]:
        found, runs, count = self.certificate, self.runs, len(self.certificate.certified)
        covered = [f"sums in {runs.accumulator} in any order"]
        covered += ["subnormals kept or flushed" if runs.flushes else "subnormals kept"]
        covered += ["a rounding before each bias"] * runs.rounds_before_bias
        real, kept = int(found.certified_real.sum()), int(found.certified.sum())
        lines = [f"Note: {self.note}."] if self.note else []
        lines += [f"Weights in {runs.format}: {self.weight_loss.describe()}."]
        if self.input_loss.changed:
            lines += [f"Inputs in {runs.format}: {self.input_loss.describe()}."]
        lines += [*self._rows(), *self._attacks()]
        if risky := count - int(found.no_overflow.sum()):
            lines += [f"Overflow is not ruled out for {risky:,} of {count:,} inputs."]
        return [
            *lines,
            f"Certified at radius {self.eps:.6g}: {real:,} of {count:,} over the reals, and "
            f"{kept:,} in {runs.format} ({', '.join(covered)}).",
        ]


def _rounded_down(radius: float) -> str:
    """Four digits that never overstate it."""
    if not 1e-300 < radius < 1e300:
        return "0" if radius < 1 else "1e+300"
    unit = 10.0 ** (math.floor(math.log10(radius)) - 3)
    return f"{math.floor(radius / unit * (1 - 1e-12)) * unit:.4g}"


def certify(
    model: AnyPath | Network,
    inputs: AnyPath | ArrayLike,
    *,
    eps: float,
    format: str | Format,
    accumulator: str | Format | None = None,
    flush_to_zero: bool = False,
    round_before_bias: bool = False,
    attack: bool = False,
    json_file: AnyPath | None = None,
) -> Certification:
    """Certify a model, with its weights cast to `format`, on ℓ2 balls around the inputs."""
    started, fmt = time.perf_counter(), get_format(format)
    files = [Path(it) for it in (model, inputs) if isinstance(it, str | os.PathLike)]
    if json_file is not None:
        require_writable(Path(json_file), *filter(Path.exists, files))
    loaded = Model(model) if isinstance(model, Network) else load_model(model)
    is_file = isinstance(inputs, str | os.PathLike)
    x = (
        load_inputs(files[-1], loaded.network.inputs)
        if is_file
        else as_floats(cast(ArrayLike, inputs))
    )
    certifier = Certifier(
        loaded.network.cast(fmt),
        accumulator=accumulator,
        flushes_subnormals=flush_to_zero,
        rounds_before_bias=round_before_bias or loaded.rounds_before_bias,
    )
    with progress_bar("certifying", len(x) if x.ndim else 0) as progress:
        certificate = certifier.certify(x, eps, progress=progress)
    counterexamples = None
    if attack:
        with progress_bar("attacking", attacks.MOST_BALLS + attacks.MOST_WALKS) as progress:
            counterexamples = attacks.attack(certifier, x, eps, certificate, progress=progress)
    stored = [part for it in loaded.network.layers for part in (it.weights, it.bias[it.bias != 0])]
    losses = cast_loss(np.concatenate(stored), fmt), cast_loss(x, fmt)
    seconds = time.perf_counter() - started
    found = Certification(
        certifier.runs, eps, certificate, *losses, counterexamples, seconds, loaded.note
    )
    if json_file is not None:
        write_document(Path(json_file), found.as_json())
    return found
