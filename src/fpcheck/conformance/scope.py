"""The formats, activations and declared arithmetic in which an engine is tested."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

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
from fpcheck.reference.accumulation.declaration import read_declaration

DEFAULT_FORMATS = ("e4m3", "e5m2", "float16", "bfloat16", "float32", "float64")


class EngineScope:
    """What an engine offers and declares, narrowed to the formats and activations asked for.

    `facts` are those of `Engine`. `declaration` is a file that `fpcheck probe --json` wrote, which
    replaces the engine's own. Raises `BadInput` if the engine lacks something that is asked for.
    """

    def __init__(
        self,
        facts: Mapping[str, Any],
        formats: Sequence[str | Format] = (),
        activations: Sequence[str] = (),
        declaration: Path | None = None,
    ) -> None:
        self._offered_formats = _offered_names(facts, "formats")
        self._offered_activations = _offered_names(facts, "activations")
        self._asked_activations = list(activations)
        if declaration is None:
            self._declared = facts["arithmetic"]
        else:
            self._declared = _read_probed_declaration(declaration)
            formats = formats or list(self._declared)
        formats = formats or self._offered_formats or DEFAULT_FORMATS
        self.formats = list(dict.fromkeys(map(get_format, formats)))

        for fmt in self.formats:
            self._require_format(fmt)
            self.arithmetic(fmt)  # raises if the declaration is malformed
        for activation in self.activations(self.formats[0]):
            self._require_activation(activation)

    def arithmetic(self, fmt: Format) -> Arithmetic:
        return read_declaration(self._declared, fmt)

    def activations(self, fmt: Format) -> list[RoundedActivation]:
        """Those asked for; else those whose error is declared by name; else the default ones."""
        if self._asked_activations:
            return _in_format(self._asked_activations, fmt)
        ulps = self.arithmetic(fmt).activation_ulps
        if isinstance(ulps, Mapping) and ulps:
            return _in_format(list(ulps), fmt)
        return self.default_activations(fmt)

    def default_activations(self, fmt: Format) -> list[RoundedActivation]:
        """Those of the theorems that the engine offers. If there are none, all that it offers."""
        offered = _in_format(self._offered_activations or THEOREM_ACTIVATIONS, fmt)
        of_theorems = [
            activation for activation in offered if activation.name in THEOREM_ACTIVATIONS
        ]
        return of_theorems or offered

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


def _read_probed_declaration(path: Path) -> Any:
    declared = read_document(path).get("declaration")
    if not isinstance(declared, dict):
        raise BadInput(f"{path}: has no declaration, as `probe --json` writes it")
    return declared
