"""A failing case in a file, so that any later release replays it. docs/files.md has the layout."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from fpcheck.harness.case_values import decode_each, encode
from fpcheck.harness.claims import Case, Claim, is_built_in
from fpcheck.harness.documents import VERSION, read_document, validated
from fpcheck.reference import (
    Arithmetic,
    BadInput,
    Format,
    FpcheckError,
    Network,
    Problem,
    RoundedActivation,
)

PREFIX = "find-"
ENGINE_CLAIM = "engine-trial"  # that an engine computes what it declares, on one trial
_OLD_ENGINE_PREFIX = "engine-"
_MALFORMED = "the saved case is malformed"
_OUR_TYPES = Problem, Network, RoundedActivation, Format, Arithmetic


class Heading(NamedTuple):
    """Where a result stands in a report."""

    statement: str
    format: str
    activation: str | None = None


class CaseFile(NamedTuple):
    name: str
    content: dict[str, Any]


@dataclass
class SavedCase:
    """`claim` is the id of what it refutes, and `case` has that claim's arguments as JSON.

    `function` names a user's own property. `engine` names the engine that failed.
    """

    statement: str
    format: str
    claim: str
    case: dict[str, Any]
    activation: str | None = None
    function: str | None = None
    engine: str | None = None
    others: list[dict[str, Any]] = field(default_factory=list)

    @property
    def heading(self) -> Heading:
        return Heading(self.statement, self.format, self.activation)

    def arguments(self) -> Case:
        try:
            return decode_each(self.case)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise BadInput(f"{_MALFORMED}: {error}") from None

    def arguments_for(self, claim: Claim) -> Case:
        """A claim that is given the wrong arguments would fail, and look like a bug."""
        case, signature = self.arguments(), inspect.signature(claim.function)
        try:
            signature.bind(**case)
        except TypeError as error:
            raise BadInput(f"{_MALFORMED}: {error}") from None
        if is_built_in(claim.function):
            for name, value in case.items():
                _require_type(name, value, signature.parameters[name].annotation)
        return case


def _require_type(name: str, value: object, annotation: Any) -> None:
    if isinstance(value, _OUR_TYPES):
        if type(value) not in (annotation, *get_args(annotation)):
            raise BadInput(f"{name} cannot be a {type(value).__name__}")
        return
    if annotation in _OUR_TYPES:
        raise BadInput(f"{name} must be a {annotation.__name__}")
    if get_origin(annotation) in (Union, UnionType):
        if value is None and NoneType in get_args(annotation):
            return
        annotation = get_args(annotation)[0]  # the first member of each union is plain data
    validated(value, annotation, name)


def case_file(claim: str, case: Case, heading: Heading, **about: str) -> CaseFile:
    """The content decides the name. `about` is stored beside the case. May raise CannotBeSaved."""
    content = {
        "version": VERSION,
        "statement": heading.statement,
        "format": heading.format,
        "activation": heading.activation,
        "claim": claim,
        "case": {name: encode(value) for name, value in case.items()},
    }
    digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]
    return CaseFile(f"{PREFIX}{heading.statement}-{digest}.json", content | about)


def case_file_of(claim: Claim, case: Case, heading: Heading) -> CaseFile:
    if is_built_in(claim.function):
        return case_file(claim.statement, case, heading)
    return case_file(claim.statement, case, heading, function=claim.name)


@dataclass
class _OldLayer:
    weights: list[str]
    bias: str


@dataclass
class _OldTrial:
    format: str
    activation: str
    layers: list[_OldLayer]
    x: list[str]
    upstream: list[str]


@dataclass
class _OldEngineCase:
    trial: _OldTrial
    engine: str | None = None


def _from_old_engine_case(content: Mapping[str, Any]) -> SavedCase:
    """The first release stored an engine's case as {"engine", "cause", "trial"}."""
    old = validated(content, _OldEngineCase, _MALFORMED)
    layers = [[layer.weights, layer.bias] for layer in old.trial.layers]
    network = {"activation": [old.trial.activation, old.trial.format], "layers": layers}
    return SavedCase(
        statement="engine-saved",
        format=old.trial.format,
        claim=ENGINE_CLAIM,
        case={
            "network": {"dense-network": network},
            "x": {"matrix": old.trial.x},
            "upstream": {"matrix": old.trial.upstream},
        },
        engine=old.engine,
    )


def cases_in(content: Mapping[str, Any]) -> list[SavedCase]:
    """A file's own case, and then the others that failed alike."""
    if "trial" in content:
        return [_from_old_engine_case(content)]
    first = validated(content, SavedCase, _MALFORMED)
    return [first, *(validated(other, SavedCase, _MALFORMED) for other in first.others)]


def is_case_file(path: Path) -> bool:
    return path.name.startswith((PREFIX, _OLD_ENGINE_PREFIX))


@dataclass(frozen=True)
class SavedFile:
    """A file in the folder of saved cases. If it does not open, `damage` says why."""

    path: Path
    content: dict[str, Any] = field(default_factory=dict)
    cases: list[SavedCase] = field(default_factory=list)
    damage: str | None = None

    @classmethod
    def open(cls, path: Path) -> "SavedFile":
        try:
            content = read_document(path)
        except (FpcheckError, OSError) as error:
            return cls(path, damage=str(error))
        try:
            return cls(path, content, cases_in(content))
        except FpcheckError as error:
            return cls(path, damage=f"{path}: {error}")

    @property
    def source(self) -> CaseFile:
        return CaseFile(self.path.name, self.content)
