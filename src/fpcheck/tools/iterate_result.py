"""What `fpcheck iterate` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fpcheck.harness.documents import document
from fpcheck.harness.exit_status import status_of
from fpcheck.harness.results import Result, Verdict
from fpcheck.reference import Format
from fpcheck.reference.iterates.deep import DeepIterate
from fpcheck.reference.iterates.orbits import Orbit
from fpcheck.reference.iterates.shortcuts import Shortcut
from fpcheck.targets.models.stored import remark_lines
from fpcheck.tools.hex_floats import hex_floats, point_as_witness
from fpcheck.tools.iterate_text import deep_iterate_lines, orbit_line, shortcut_line, sweep_table


def _deep_iterate_as_json(deep: DeepIterate) -> dict[str, Any]:
    jump, _, _ = deep.largest_jump()
    return {
        "states": len(deep.states),
        "states_outside": deep.outside,
        "tail": deep.tail,
        "cycles": {str(length): count for length, count in deep.cycles.items()},
        "idempotent_power": deep.power,
        "largest_jump": jump.hex(),
    }


def _orbit_as_json(orbit: Orbit) -> dict[str, Any]:
    entry = None if orbit.entry is None else hex_floats(orbit.entry)
    return orbit._asdict() | {"start": hex_floats(orbit.start), "entry": entry}


def _shortcut_as_json(shortcut: Shortcut) -> dict[str, Any]:
    return {
        "error": shortcut.error.hex(),
        "centre": shortcut.centre.hex(),
        "scale": shortcut.scale.hex(),
        "coefficients": hex_floats(shortcut.coefficients),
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

    def _result(
        self, statement: str, verdict: Verdict, cases: int, witness: Sequence[float] = ()
    ) -> Result:
        return Result(
            statement=statement,
            format=self.format.name,
            verdict=verdict,
            cases=cases,
            seconds=self.seconds,
            passed=verdict in ("exhausted", "sampled"),
            witness=point_as_witness(witness) or None,
            note=" ".join(self.assumptions + self.warnings) or None,
        )

    @property
    def results(self) -> list[Result]:
        """One result for each of the deep iterate, the orbits and the shortcut that was made."""
        results = []
        if self.deep:
            results.append(self._result("deep-iterate", "exhausted", self.states))
        if self.orbits:
            all_closed = all(orbit.cycle for orbit in self.orbits)
            verdict: Verdict = "sampled" if all_closed else "unknown"
            results.append(self._result("orbits", verdict, len(self.orbits)))
        if self.shortcut:
            verdict, witness = self.shortcut.verdict, self.shortcut.witness
            results.append(self._result("polynomial-shortcut", verdict, self.states, witness))
        return results

    @property
    def status(self) -> int:
        return status_of(result.verdict for result in self.results if not result.passed)

    def as_json(self) -> dict[str, Any]:
        content = document(self.results)
        if self.deep:
            content |= _deep_iterate_as_json(self.deep)
        else:
            content |= {
                "states": self.states,
                "tail": None,
                "cycles": None,
                "idempotent_power": None,
            }
        content["assumptions"] = self.assumptions
        content["warnings"] = self.warnings
        content["layers"] = list(self.layers)
        content["orbits"] = [_orbit_as_json(orbit) for orbit in self.orbits]
        content["sweep"] = {name: _deep_iterate_as_json(deep) for name, deep in self.sweep.items()}
        if self.shortcut:
            content["shortcut"] = _shortcut_as_json(self.shortcut)
        return content

    def summary(self) -> list[str]:
        """The lines for the terminal."""
        states = f"{self.states:,} states in {self.format}"
        if self.deep:
            lines = [f"{states}, all followed.", *deep_iterate_lines(self.deep)]
        else:
            lines = [f"{states} are too many to list; single orbits:"]
        lines += [orbit_line(orbit) for orbit in self.orbits]
        if self.sweep:
            lines += sweep_table(self.sweep)
        if self.shortcut:
            lines.append(shortcut_line(self.shortcut))
        return lines + remark_lines(self.assumptions, self.warnings)
