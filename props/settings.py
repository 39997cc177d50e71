"""Which formats and activations a run covers, by default and under the command-line options."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import pytest
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.runner import Runner, Setting
from fpcheck.props.lemmas import BOOK
from fpcheck.props.solver import Lemma
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Format,
    NotCovered,
    RoundedActivation,
    get_activation,
    get_format,
    upstream_bound,
)
from fpcheck.reference.activations.definitions import define
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS
from fpcheck.reference.constructions.flat_tail.selectors import require_wire
from fpcheck.reference.constructions.flat_tail.support import operating_points
from fpcheck.reference.constructions.ranges import SATURATING
from fpcheck.reference.networks.engine import is_narrow

THEOREM_FORMATS = ("e4m3", "e5m2", "float16", "bfloat16", "float32", "float64")
WHOLE_LINE_FORMATS = ("e4m3", "e5m2", SATURATING)
LONG_LINE_FORMATS = ("float16", "bfloat16")
NARROW_FORMATS = ("e4m3", "e4m3fn", "float16", "bfloat16")  # each way that skipping rounds
LONG_EFFORT = 10
WHOLE_SQUARE_FORMATS = ("e4m2",)
WHOLE_PLANE_FORMATS = {0: ["e4m2"], 10: ["e4m3", "e5m2"], 100: ["float16", "bfloat16"]}
OWN_ENGINE_FORMATS = ("e5m2", "bfloat16", "float32")  # one for each common way that it rounds
CERTIFIED_FORMATS = ("e4m3", "e4m3fn", "float16", "bfloat16", "float32", "float64")
ITERATED_FORMATS = ("e4m3", "e5m2", "e4m3fn", "e4m5")
LEMMA_FORMATS = ("e4m3", "e5m2", "e4m3fn")
WIDE_FORMATS = ("float16", "bfloat16", "float32", "float64")
MOST_BITS = {1: 10, 2: 7}  # of a format whose whole domain is checked, by dimension


Ranges = dict[str, Callable[[], Sequence[object]]]


class Instance(NamedTuple):
    """A lemma in a format for which it is stated."""

    lemma: Lemma
    format: Format


def require_wired(runner: Runner, name: str, fmt: str) -> None:
    """Leave out an activation, other than the six, that lacks the slope of Theorem 3.2."""
    if name not in THEOREM_ACTIVATIONS:
        if fmt == "generic":
            runner.leave_out("Theorem 3.2 in generic formats is for the six activations")
        try:
            activation = get_activation(name, fmt)
            require_wire(operating_points(activation), upstream_bound(activation))
        except NotCovered as refusal:
            runner.leave_out(f"not covered, as {str(refusal).partition(': ')[2]}")


def expected_seconds(over: str, value: Instance | RoundedActivation) -> float:
    """Roughly what a test over one of the complete ranges takes on one core; 0 if it is quick."""
    bits = value.format.bits
    if over == "whole_plane":
        return 300 if bits > 8 else 50 if bits == 8 else 0
    return {"long_line": 45, "whole_square": 5, "proof": bits / 2 * (bits > 8)}.get(over, 0)


def scope_of(config: pytest.Config) -> "Scope":
    formats, activations, effort, hours = (
        config.getoption(f"fpcheck_{it}") for it in ("format", "activation", "effort", "hours")
    )
    return Scope(formats, activations, math.inf if hours else effort)


class Scope:
    """The run's choice. An empty list of formats or activations means the default ones.

    Larger domains join as `effort` grows, and a night has them all.
    """

    def __init__(self, formats: Sequence[str], activations: Sequence[str], effort: float) -> None:
        self.effort = effort
        self.formats = list(dict.fromkeys(map(get_format, formats)))
        self.activations = list(dict.fromkeys(define(text).name for text in activations))

    def sampled_ranges(self) -> Ranges:
        """The cells of the properties that draw their cases, by the name of their argument."""
        return {
            "setting": self.theorem_settings,
            "wired": self.wired_settings,
            "float32": self.float32_settings,
            "theorem_format": lambda: self.format_settings(theorems_only=True),
            "any_format": lambda: self.format_settings(theorems_only=False),
            "narrow_format": self.narrow_settings,
            "relu_format": lambda: self.relu_settings(CERTIFIED_FORMATS, 64),
            "below_float64": lambda: self.relu_settings(CERTIFIED_FORMATS, 32),
            "small_relu_format": lambda: self.relu_settings(CERTIFIED_FORMATS, 16),
            "tiny_relu_format": lambda: self.relu_settings(ITERATED_FORMATS, 10),
            "sampling": self.samplings,
        }

    def complete_ranges(self) -> Ranges:
        """Likewise of those that cover every input."""
        return {
            "whole_line": lambda: self.whole_domains(1),
            "whole_square": lambda: self.whole_domains(2),
            "long_line": self.long_lines,
            "whole_plane": self.whole_planes,
            "proof": self.proofs,
            "enumeration": self.enumerations,
        }

    def formats_or(self, default: Sequence[str | Format]) -> list[Format]:
        return self.formats or [get_format(name) for name in default]

    def _formats(
        self, named: Sequence[str | Format], generic: st.SearchStrategy[Format]
    ) -> dict[str, st.SearchStrategy[Format]]:
        fixed = {fmt.name: st.just(fmt) for fmt in self.formats_or(named)}
        return fixed if self.formats else fixed | {"generic": generic}

    def theorem_settings(self) -> list[Setting]:
        """Each activation, and the families as one more, in each format of the theorems."""
        formats = self._formats(THEOREM_FORMATS, strategies.theorem_formats(named=False))
        names = {name: st.just(name) for name in self.activations or THEOREM_ACTIVATIONS}
        if not self.activations:
            names["families"] = strategies.activation_families()
        return [
            Setting(label, name, st.builds(get_activation, activation, fmt))
            for label, fmt in formats.items()
            for name, activation in names.items()
        ]

    def format_settings(self, *, theorems_only: bool) -> list[Setting]:
        """One setting a format, which draws among the activations."""
        if theorems_only:
            formats = self._formats(THEOREM_FORMATS, strategies.theorem_formats(named=False))
        else:
            formats = self._formats(NAMED_FORMATS, strategies.formats())
        if not self.activations:
            return [
                Setting(label, "drawn", strategies.activations(f)) for label, f in formats.items()
            ]
        return [
            Setting(label, name, st.builds(get_activation, st.just(name), fmt))
            for label, fmt in formats.items()
            for name in self.activations
        ]

    def whole_domains(self, dimensions: int) -> list[RoundedActivation]:
        """The activations and formats whose whole domain is checked in that dimension.

        A square is slow, so a default run takes ReLU's alone.
        """
        formats = self.formats_or(WHOLE_LINE_FORMATS if dimensions == 1 else WHOLE_SQUARE_FORMATS)
        quick = dimensions == 2 and self.effort <= 1 and not self.formats
        names = self.activations or THEOREM_ACTIVATIONS[: 1 if quick else None]
        return [
            get_activation(name, fmt)
            for fmt in formats
            if fmt.bits <= MOST_BITS[dimensions]
            for name in names
        ]

    def long_lines(self) -> list[RoundedActivation]:
        """Where Theorem 3.1 is checked on a whole line of up to 16 bits."""
        return [
            get_activation(name, fmt)
            for fmt in self.formats_or(LONG_LINE_FORMATS)
            if MOST_BITS[1] < fmt.bits <= 16 and self.effort >= LONG_EFFORT
            for name in self.activations or THEOREM_ACTIVATIONS
        ]

    def float32_settings(self) -> list[Setting]:
        """The six activations in float32, if that is among the formats."""
        settings = self.theorem_settings()
        return [
            it for it in settings if it.format == "float32" and it.activation in THEOREM_ACTIVATIONS
        ]

    def narrow_settings(self) -> list[Setting]:
        """The formats in which the engine skips work."""
        names = {it.name for it in self.formats_or(NARROW_FORMATS) if is_narrow(it)}
        return [it for it in self.format_settings(theorems_only=False) if it.format in names]

    def relu_settings(self, default: Sequence[str], most_bits: int) -> list[Setting]:
        """For what is stated of ReLU alone, in the formats of at most so many bits."""
        return [
            Setting(fmt.name, "relu", st.just(get_activation("relu", fmt)))
            for fmt in self.formats_or(default)
            if fmt.bits <= most_bits and "relu" in (self.activations or ["relu"])
        ]

    def wired_settings(self) -> list[Setting]:
        return [it for it in self.theorem_settings() if it.activation != "families"]

    def whole_planes(self) -> list[RoundedActivation]:
        """Where Theorem 3.2 is checked on every y. Wider formats take more effort."""
        named = [
            name
            for least, names in WHOLE_PLANE_FORMATS.items()
            if self.effort >= least
            for name in names
        ]
        allowed = max(get_format(name).bits for name in named)
        return [
            get_activation(name, fmt)
            for fmt in self.formats_or(named)
            if fmt.bits <= allowed
            for name in self.activations or THEOREM_ACTIVATIONS
        ]

    def _instances(self, formats: Sequence[Format]) -> list[Instance]:
        return [
            Instance(entry, fmt)
            for entry in BOOK
            if not (self.activations and entry.activation) or entry.activation in self.activations
            for fmt in formats
            if entry.applies(fmt)
        ]

    def proofs(self) -> list[Instance]:
        """Every lemma as far as the solver reaches. The wide formats wait for a night."""
        default = LEMMA_FORMATS + WIDE_FORMATS * math.isinf(self.effort)
        instances = self._instances(self.formats_or(default))
        return [it for it in instances if it.lemma.is_within_reach(it.format)]

    def enumerations(self) -> list[Instance]:
        """The lemmas that have at most 2^21 inputs. Those of three variables fit e4m2."""
        instances = self._instances(self.formats_or(LEMMA_FORMATS))
        if not self.formats:
            narrow, long = self._instances([get_format("e4m2")]), map(get_format, ("e6m2", "e6m3"))
            instances += [it for it in narrow if len(it.lemma.letters) == 3]
            instances += [it for it in self._instances(list(long)) if it.lemma.counterexample]
        return [it for it in instances if it.format.bits * len(it.lemma.letters) <= 21]

    def samplings(self) -> list[Instance]:
        """The true lemmas in the wide formats."""
        instances = self._instances(self.formats_or(WIDE_FORMATS))
        return [it for it in instances if not (it.lemma.false or it.lemma.counterexample)]
