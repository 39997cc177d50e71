"""`fpcheck iterate`, as a Python call. The names in `__all__` are public."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from fpcheck.harness.documents import document, write_document
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import BadInput, Format, FpcheckError, Network, NotCovered, get_format
from fpcheck.reference.activations.definitions import BUILT_IN
from fpcheck.reference.arrays import Floats
from fpcheck.reference.files import require_writable
from fpcheck.reference.iterates.deep import DeepIterate, count_states, deep_iterate, is_listable
from fpcheck.reference.iterates.maps import Map, get_map
from fpcheck.reference.iterates.orbits import Orbit, follow
from fpcheck.reference.iterates.shortcuts import Shortcut, fit_or_refute, require_asked_well
from fpcheck.support.columns import aligned
from fpcheck.support.progress import progress_bar
from fpcheck.targets.models.loading import read_model, refuse_layers
from fpcheck.targets.models.stored import StoredModel, remark_lines
from fpcheck.targets.names import AnyPath

__all__ = ["DeepIterate", "Iteration", "Orbit", "Shortcut", "iterate"]

DEFAULT_STEPS = 2**17
_DEFAULT_ORBITS = 8
_MOST_SWEPT = 2**18  # states
_MOST_LISTED = 8
_ORDERED_SUMS = "Each sum runs left to right, with the bias last, and each operation is rounded."


def _show(state: Floats) -> str:
    return repr(state.item()) if state.size == 1 else str(state.tolist())


def _hex(values: Floats | Sequence[float]) -> list[str]:
    return [float(it).hex() for it in values]


def _cycles(cycles: dict[int, int]) -> str:
    parts = [
        f"{count:,} {'fixed point' if length == 1 else 'cycle'}{'s' * (count > 1)}"
        + f" of {length:,}" * (length > 1)
        for length, count in cycles.items()
    ]
    return ", ".join(parts[:_MOST_LISTED] + ["..."] * (len(parts) > _MOST_LISTED))


def _facts(deep: DeepIterate) -> dict[str, Any]:
    return {
        "states": len(deep.states),
        "states_outside": deep.outside,
        "tail": deep.tail,
        "cycles": {str(length): count for length, count in deep.cycles.items()},
        "idempotent_power": deep.power,
        "largest_jump": deep.largest_jump()[0].hex(),
    }


@dataclass(frozen=True)
class Iteration:
    """`deep` is None where the states were too many to list. `sweep` is by format name.

    `assumptions` and `warnings` concern how a model was read from its file.
    """

    format: Format
    states: int
    deep: DeepIterate | None
    orbits: list[Orbit]
    shortcut: Shortcut | None = None
    sweep: dict[str, DeepIterate] = field(default_factory=dict)
    seconds: float = 0.0
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    layers: tuple[str, ...] = ()  # of a state dict, in the order taken

    @property
    def results(self) -> list[Result]:
        def result(name: str, verdict: Verdict, cases: int, x: Sequence[float] = ()) -> Result:
            witness = {f"x{k}": it for k, it in enumerate(_hex(x), start=1)} or None
            passed = verdict in ("exhausted", "sampled")
            return Result(
                statement=name,
                format=self.format.name,
                verdict=verdict,
                cases=cases,
                seconds=self.seconds,
                passed=passed,
                witness=witness,
                note=" ".join(self.assumptions + self.warnings) or None,
            )

        found = [result("deep-iterate", "exhausted", self.states)] if self.deep else []
        if self.orbits:
            closed = all(it.cycle for it in self.orbits)
            found += [result("orbits", "sampled" if closed else "unknown", len(self.orbits))]
        if it := self.shortcut:
            found += [result("polynomial-shortcut", it.verdict, self.states, it.witness)]
        return found

    @property
    def status(self) -> int:
        verdicts = {it.verdict for it in self.results}
        return 1 if "refuted" in verdicts else 3 if "unknown" in verdicts else 0

    def as_json(self) -> dict[str, Any]:
        unlisted = {"states": self.states} | dict.fromkeys(("tail", "cycles", "idempotent_power"))
        content = document(self.results) | (_facts(self.deep) if self.deep else unlisted)
        content["assumptions"] = self.assumptions
        content["warnings"] = self.warnings
        content["layers"] = list(self.layers)
        content["orbits"] = [
            it._asdict()
            | {"start": _hex(it.start), "entry": None if it.entry is None else _hex(it.entry)}
            for it in self.orbits
        ]
        content["sweep"] = {name: _facts(it) for name, it in self.sweep.items()}
        if it := self.shortcut:
            content["shortcut"] = {
                **{name: getattr(it, name).hex() for name in ("error", "centre", "scale")},
                "coefficients": _hex(it.coefficients),
            }
        return content

    def _deep_lines(self, deep: DeepIterate) -> Iterator[str]:
        yield f"{self.states:,} states in {self.format}, all followed."
        if deep.outside:
            yield f"Orbits leave the range, and were followed through {deep.outside:,} more states."
        if not np.isfinite(deep.limits).all():
            count = np.count_nonzero(~np.isfinite(deep.limits).all(axis=1))
            yield f"{count:,} states end at ∞ or NaN."
        yield f"Longest tail: {deep.tail:,}. Cycles: {_cycles(deep.cycles)}."
        yield f"The idempotent deep iterate is f^{deep.power}."
        jump, low, high = deep.largest_jump()
        if jump:
            yield f"Its largest jump is {jump!r}, between {_show(low)} and {_show(high)}."

    def _shortcut_line(self, it: Shortcut) -> str:
        if it.verdict == "exhausted":
            return (
                f"Shortcut: within {it.error:.6g} at every state, in powers of "
                f"(x - {it.centre!r})/{it.scale!r} from the constant up: {list(it.coefficients)}"
            )
        if it.verdict == "refuted":
            return (
                f"No shortcut: every polynomial of that degree is off by at least {it.error:.6g} "
                f"at one of x = {list(it.witness)}"
            )
        return f"Shortcut undecided: none was found, and the best errs by {it.error:.6g} or more."

    def summary(self) -> list[str]:
        too_many = f"{self.states:,} states in {self.format} are too many to list; single orbits:"
        lines = list(self._deep_lines(self.deep)) if self.deep else [too_many]
        for it in self.orbits:
            end = "does not close within --steps"
            if it.entry is not None:
                end = (
                    f"reaches {_show(it.entry)} after {it.tail:,} steps, on a cycle of {it.cycle:,}"
                )
            lines.append(
                f"The orbit of {_show(it.start)}{' leaves the range and' * it.leaves} {end}."
            )
        if self.sweep:
            rows = [
                [
                    name,
                    f"{len(it.states):,}",
                    f"{it.tail:,}",
                    f"{sum(it.cycles.values()):,}",
                    f"{it.largest_jump()[0]:.4g}",
                ]
                for name, it in self.sweep.items()
            ]
            lines += aligned(
                [["format", "states", "tail", "cycles", "largest jump"], *rows], numeric=4
            )
        if self.shortcut:
            lines.append(self._shortcut_line(self.shortcut))
        return lines + remark_lines(self.assumptions, self.warnings)


def _names_a_file(text: str) -> bool:
    return text.endswith((".safetensors", ".onnx")) or (text != "x" and os.path.isfile(text))


def _read_source(source: AnyPath | Network, layers: Sequence[str] | None) -> str | StoredModel:
    """A formula or a model."""
    if isinstance(source, str) and not _names_a_file(source):
        refuse_layers(layers, "a formula")
        return BUILT_IN.get(source, source)
    model = read_model(source, layers)
    if model.final_softmax:
        raise BadInput(
            f"{source}: the final {model.final_softmax} is part of the map, and cannot be iterated"
        )
    return model


def _sweep(source: str | Network, fmt: Format, low: float, high: float) -> dict[str, DeepIterate]:
    """The same exponent width with every mantissa whose states are few enough."""
    found = {}
    for bits in range(1, 53):
        with suppress(FpcheckError):  # the range or the weights do not fit this one
            f = get_map(source, Format(fmt.exponent_bits, bits))
            if count_states(f, low, high) > _MOST_SWEPT:
                break
            with progress_bar(f.format.name, count_states(f, low, high)) as progress:
                found[f.format.name] = deep_iterate(f, low, high, progress=progress)
    return found


def _starts(f: Map, low: float, high: float, orbits: Sequence[Sequence[float]]) -> Floats:
    if any(len(it) != f.dimensions for it in orbits):
        raise BadInput(f"each orbit starts from {f.dimensions} numbers, joined by commas")
    if orbits:
        return f.format.round(orbits)
    low, high = map(f.format.from_ordinal, f.format.ordinal_range(low, high))
    shares = np.random.default_rng(0).random((_DEFAULT_ORBITS, f.dimensions))
    return np.clip(f.format.round(low * (1 - shares) + high * shares), low, high)


def iterate(
    source: AnyPath | Network,
    *,
    format: str | Format,
    low: float,
    high: float,
    orbits: Sequence[Sequence[float]] = (),
    steps: int = DEFAULT_STEPS,
    sweep: bool = False,
    degree: int | None = None,
    tolerance: float | Fraction | None = None,
    layers: Sequence[str] | None = None,
    json_file: AnyPath | None = None,
) -> Iteration:
    """Iterate a formula or a weight-tied network on the floats of [low, high]^d.

    Past 2^24 states it follows `orbits`, or a few of its own choice. `layers` names a state
    dict's layers in the order in which they run.
    """
    started, fmt = time.perf_counter(), get_format(format)
    model = _read_source(source, layers)
    if json_file is not None:
        files = [] if isinstance(source, Network) or isinstance(model, str) else [Path(source)]
        require_writable(Path(json_file), *files)
    function = model if isinstance(model, str) else model.network
    f = get_map(function, fmt)
    count, listable = count_states(f, low, high), is_listable(f, low, high)
    if (degree is None) != (tolerance is None) or not math.isfinite(tolerance or 0):
        raise BadInput("a shortcut needs both a degree and a finite tolerance")
    if degree is not None:
        require_asked_well(degree, Fraction(tolerance or 0))
        if f.dimensions > 1 or not listable:
            raise NotCovered(
                "a shortcut needs one dimension, and a range whose states can be listed"
            )
    found = Iteration(fmt, count, None, [])
    if isinstance(model, StoredModel):
        model = model.with_cast_remarks(fmt, "result")
        found = replace(
            found,
            assumptions=[*model.assumptions, _ORDERED_SUMS],
            warnings=model.warnings,
            layers=model.layer_names,
        )
    if orbits or not listable:
        with progress_bar("following", steps) as progress:
            paths = follow(f, _starts(f, low, high, orbits), low, high, steps, progress=progress)
        found = replace(found, orbits=paths)
    if listable:
        with progress_bar("iterating", count) as progress:
            found = replace(found, deep=(deep := deep_iterate(f, low, high, progress=progress)))
        if degree is not None:
            table = deep.states[:, 0], deep.limits[:, 0]
            found = replace(found, shortcut=fit_or_refute(*table, degree, Fraction(tolerance or 0)))
    swept = _sweep(function, fmt, low, high) if sweep else {}
    found = replace(found, sweep=swept, seconds=time.perf_counter() - started)
    if json_file is not None:
        write_document(Path(json_file), found.as_json())
    return found
