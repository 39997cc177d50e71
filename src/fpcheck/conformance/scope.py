"""The formats, activations and declared arithmetic in which an engine is tested."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fpcheck.conformance import bare_functions
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Arithmetic,
    BadInput,
    Format,
    RoundedActivation,
    get_activation,
    get_format,
)
from fpcheck.reference.accumulation.declaration import holds, part_for_format, read_declaration
from fpcheck.reference.accumulation.units import hardware_note
from fpcheck.reference.matmuls.allowed import usual_arithmetic
from fpcheck.targets.declarations import formats_named_in, read_name_or_file

DEFAULT_FORMATS = ("e4m3", "e5m2", "float16", "bfloat16", "float32", "float64")


def usual_formats(facts: Mapping[str, Any]) -> Sequence[str]:
    """The formats in which an engine is tested when none is asked for."""
    if offered := _offered_names(facts, "formats"):
        return offered
    if facts.get("is_function"):
        return formats_named_in(facts["arithmetic"]) or bare_functions.DEFAULT_FORMATS
    return DEFAULT_FORMATS


class EngineScope:
    """What an engine offers and declares, narrowed to the formats and activations asked for.

    `facts` are those of `Engine`. `declaration` is a unit's name, a file or a dict, and replaces
    the engine's own. Raises `BadInput` if the engine lacks something that is asked for. A format
    that nobody asked for, and that cannot be tested, is in `left_out` with the reason.
    """

    def __init__(
        self,
        facts: Mapping[str, Any],
        formats: Sequence[str | Format] = (),
        activations: Sequence[str] = (),
        declaration: Any = None,
    ) -> None:
        self._facts = facts
        self._offered_formats = _offered_names(facts, "formats")
        self._offered_activations = _offered_names(facts, "activations")
        self._asked_activations = list(activations)
        self._declared = facts["arithmetic"]
        if declaration is not None:
            self._declared = read_name_or_file(declaration)
            formats = formats or formats_named_in(self._declared)

        chosen = list(dict.fromkeys(map(get_format, formats or usual_formats(facts))))
        for fmt in chosen:
            self._require_format(fmt)
        self.left_out = {fmt: reason for fmt in chosen if (reason := self._obstacle(fmt))}
        self.formats = [fmt for fmt in chosen if fmt not in self.left_out]
        is_promised = bool(self._offered_formats) and declaration is None
        if self.left_out and (formats or is_promised or not self.formats):
            raise BadInput(next(iter(self.left_out.values())))
        for activation in self.activations(self.formats[0]):
            self._require_activation(activation)

    def arithmetic(self, fmt: Format) -> Arithmetic:
        if not self._facts.get("is_function"):
            return read_declaration(self._declared, fmt)
        declared, output = part_for_format(self._declared, fmt), self._output_of_function(fmt)
        if declared is None:
            return with_bias_after_rounding(usual_arithmetic(fmt, output=output))
        return with_bias_after_rounding(read_declaration(declared, fmt, output=output))

    def assumptions(self, fmt: Format) -> list[str]:
        """Sentences on what the engine is held to, where it has not said so itself."""
        arithmetic, sentences = self.arithmetic(fmt), []
        if self._facts.get("is_function") and part_for_format(self._declared, fmt) is None:
            sentences.append(
                f"With no declaration, it is held to sums in {arithmetic.accumulator_for(fmt)}, "
                "in any order, with or without FMA."
            )
        if arithmetic.output_for(fmt) != fmt:
            sentences.append(f"Its results are judged in {arithmetic.output_for(fmt)}.")
        if unchecked := hardware_note(arithmetic, fmt):
            sentences.append(unchecked)
        return sentences

    def activations(self, fmt: Format) -> list[RoundedActivation]:
        """Those asked for; else those whose error is declared by name; else the default ones."""
        if self._asked_activations:
            return _in_format(self._asked_activations, fmt)
        ulps = self.arithmetic(fmt).activation_ulps
        if isinstance(ulps, Mapping) and ulps:
            return _in_format(list(ulps), fmt)
        return self.default_activations(fmt)

    def all_activations(self, fmt: Format) -> list[RoundedActivation]:
        """Those asked for; else the default ones too, even if the declaration passes them over."""
        others = [] if self._asked_activations else self.default_activations(fmt)
        return list(dict.fromkeys([*self.activations(fmt), *others]))

    def default_activations(self, fmt: Format) -> list[RoundedActivation]:
        """Those of the theorems that the engine offers. If there are none, all that it offers."""
        offered = _in_format(self._offered_activations or THEOREM_ACTIVATIONS, fmt)
        of_theorems = [
            activation for activation in offered if activation.name in THEOREM_ACTIVATIONS
        ]
        return of_theorems or offered

    def _obstacle(self, fmt: Format) -> str | None:
        """Why the engine cannot be tested in a format. A malformed declaration raises."""
        if refusal := self._facts.get("refusals", {}).get(fmt.name):
            return f"the function does not take {fmt}: it {refusal}"
        try:
            self.arithmetic(fmt)
        except BadInput as error:
            declared = part_for_format(self._declared, fmt)
            is_unit = isinstance(declared, str) or _stated(declared, "unit") is not None
            if is_unit or self._facts.get("is_function"):  # which suit some formats only
                return str(error)
            raise
        return None

    def _output_of_function(self, fmt: Format) -> Format:
        """The declared format of the results, or else that of the array which it returns."""
        returned = get_format(self._facts["returns"].get(fmt.name, fmt))
        stated = _stated(part_for_format(self._declared, fmt), "output")
        output = fmt if stated is None else get_format(str(stated))
        if returned != output and not holds(returned, output):
            raise BadInput(
                f"the function returns {returned} for {fmt}, where {output} is expected; if that "
                f'is meant, declare "output": "{returned}"'
            )
        return returned if stated is None else output

    def _require_format(self, fmt: Format) -> None:
        names = self._offered_formats
        if names and fmt not in map(get_format, names):
            raise BadInput(f"the engine does not support {fmt}; it has {', '.join(names)}")

    def _require_activation(self, activation: RoundedActivation) -> None:
        names = self._offered_activations
        if names and activation not in _in_format(names, activation.format):
            known = ", ".join(names)
            raise BadInput(f"the engine does not support {activation.name}; it has {known}")


def _in_format(names: Sequence[str], fmt: Format) -> list[RoundedActivation]:
    return [get_activation(name, fmt) for name in names]


def _offered_names(facts: Mapping[str, Any], attribute: str) -> list[str]:
    """The engine's `formats` or `activations`. Empty if it sets no limit."""
    names = facts[attribute]
    if names is None:
        return []
    if not isinstance(names, list) or not names:
        raise BadInput(f"the engine's {attribute} must be a list of at least one name")
    return [str(name) for name in names]


def _stated(declared: Any, key: str) -> Any:
    return declared.get(key) if isinstance(declared, Mapping) else None


def with_bias_after_rounding(arithmetic: Arithmetic) -> Arithmetic:
    """That is when fpcheck adds it to a bare function's product."""
    entries = [
        {key: value for key, value in entry.items() if key != "bias"} for entry in arithmetic.when
    ]
    return replace(arithmetic, bias="after-rounding", when=entries)
