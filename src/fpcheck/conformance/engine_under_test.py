"""The engine under test, as the suite and the commands see it."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from fpcheck.conformance.checks import Mishap
from fpcheck.conformance.pacing import Timed
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.documents import read_document
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Arithmetic,
    BadInput,
    Format,
    RoundedActivation,
    get_activation,
    get_format,
)
from fpcheck.reference.accumulation.declaration import DIRECTIONS, Direction, read_declaration
from fpcheck.reference.arrays import Floats
from fpcheck.targets.engines import BUILT_IN, HostedEngine
from fpcheck.targets.isolation import InProcess, UserCodeFailed, Worker, WorkerProcess

DEFAULT_SECONDS = 20.0
DEFAULT_FORMATS = ("e4m3", "e5m2", "float16", "bfloat16", "float32", "float64")
_LEAST_PATIENCE = 2.0


def _names(facts: Mapping[str, Any], key: str) -> list[str] | None:
    names = facts[key]
    if names is not None and not (isinstance(names, list) and names):
        raise BadInput(f"the engine's {key} must be a list of at least one name")
    return names and list(map(str, names))


class Engine:
    """An ENGINE, which runs in a child process, or an engine object, which runs in this one."""

    def __init__(self, engine: Any, seconds: float = DEFAULT_SECONDS) -> None:
        self._host: Worker
        if not isinstance(engine, str):
            self.name = getattr(engine, "__name__", type(engine).__name__)
            self._host = InProcess(HostedEngine(engine))
        elif engine not in BUILT_IN and ":" not in engine:
            known = ", ".join(BUILT_IN)
            raise BadInput(f"unknown engine {engine[:40]!r}: use {known}, or module:object")
        elif engine == "reference":
            self.name, self._host = engine, InProcess(HostedEngine(engine))
        else:
            self.name = engine
            self._host = WorkerProcess("fpcheck.targets.engines:HostedEngine", [engine], seconds)
        self._seconds, self._slowest = seconds, 0.0
        try:
            self.facts = self._host.call("describe")[0]
        except UserCodeFailed as mishap:
            self.close()
            extra = "onnx" if engine == "onnxruntime" else str(engine).partition("-")[0]
            missing = self.name in BUILT_IN and "No module named" in str(mishap)
            hint = f"; install fpcheck's {extra} extra" * missing
            raise BadInput(f"{self.name} does not load: it {mishap}{hint}") from None
        self.directions: Sequence[Direction] = DIRECTIONS[: 1 + self.facts["has_backward"]]

    def close(self) -> None:
        self._host.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close()

    @property
    def limit(self) -> float:
        """The seconds that one call may take."""
        return self._host.seconds if isinstance(self._host, WorkerProcess) else self._seconds

    def timed(self, trial: Trial, direction: Direction) -> Timed:
        network, started = trial.network, time.monotonic()
        stored = (it for layer in network.layers for it in (layer.dense(), layer.bias))
        names = {"activation": network.activation.name, "format": network.format.name}
        upstream = trial.upstream if direction == "backward" else trial.upstream[:0]
        try:
            facts, (got,) = self._host.call(
                "run", trial.x, upstream, *stored, direction=direction, **names
            )
        except UserCodeFailed as mishap:
            return Timed(Mishap(mishap.kind, str(mishap)), time.monotonic() - started)
        self._slowest = max(self._slowest, time.monotonic() - started)
        return Timed(got, facts["seconds"])

    def run(self, trial: Trial, direction: Direction) -> Floats | Mishap:
        answer = self.timed(trial, direction).answer
        has_hung = isinstance(answer, Mishap) and answer.kind == "hung"
        if has_hung and isinstance(self._host, WorkerProcess):
            # The run has failed already. It should not wait that long for every other hang.
            patience = max(_LEAST_PATIENCE, 10 * self._slowest)
            self._host.seconds = min(self._host.seconds, patience)
        return answer


class Terms:
    """What an engine offers and declares, narrowed to the formats and activations asked for.

    `declaration` is a file that `fpcheck probe --json` wrote. It replaces the engine's own.
    """

    def __init__(
        self,
        facts: Mapping[str, Any],
        formats: Sequence[str | Format] = (),
        activations: Sequence[str] = (),
        declaration: Path | None = None,
    ) -> None:
        self._declared, offered = facts["arithmetic"], _names(facts, "formats")
        if declaration is not None:
            self._declared = read_document(declaration).get("declaration")
            if not isinstance(self._declared, dict):
                raise BadInput(f"{declaration}: has no declaration, as `probe --json` writes it")
            formats = formats or list(self._declared)
        self.formats = list(dict.fromkeys(map(get_format, formats or offered or DEFAULT_FORMATS)))
        for fmt in self.formats:
            if offered and fmt not in map(get_format, offered):
                raise BadInput(f"the engine does not support {fmt}; it has {', '.join(offered)}")
            self.arithmetic(fmt)
        self._asked, self._offered = list(activations), _names(facts, "activations")
        for activation in self.activations(self.formats[0]):
            if self._offered and activation not in self.offered_activations(self.formats[0], True):
                known = ", ".join(self._offered)
                raise BadInput(f"the engine does not support {activation.name}; it has {known}")

    def arithmetic(self, fmt: Format) -> Arithmetic:
        return read_declaration(self._declared, fmt)

    def offered_activations(self, fmt: Format, every: bool = False) -> list[RoundedActivation]:
        """Unless `every`, those of the six that the engine has, if it has any."""
        found = [get_activation(it, fmt) for it in self._offered or THEOREM_ACTIVATIONS]
        return found if every else [it for it in found if it.name in THEOREM_ACTIVATIONS] or found

    def activations(self, fmt: Format) -> list[RoundedActivation]:
        """Those asked for; else those whose error is declared by name; else those offered."""
        ulps = self.arithmetic(fmt).activation_ulps
        names = self._asked or (list(ulps) if isinstance(ulps, Mapping) else [])
        return [get_activation(it, fmt) for it in names] or self.offered_activations(fmt)
