"""A failing case as data, so that a later release replays it. docs/files.md has the layout."""

import hashlib
import importlib
import inspect
import json
import re
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
from msgspec import Meta

from fpcheck.conformance.trials.trial import matrix_text, read_matrix, row_text
from fpcheck.harness.claims import STATEMENTS, Case, Claim, Refuted
from fpcheck.harness.documents import VERSION, validated
from fpcheck.reference import (
    Arithmetic,
    BadInput,
    Format,
    Layer,
    Network,
    Problem,
    RoundedActivation,
    get_activation,
    get_format,
)

PREFIX = "find-"
_CLAIMS = ("theorems", "gadgets", "conditions", "robustness", "iterates", "lemmas.sampling")
_MALFORMED = "the find is malformed"
_BUILT = Problem, Network, RoundedActivation, Format, Arithmetic

_Activation = tuple[str, str]  # its name and format
_Index = Annotated[int, Meta(ge=0, le=2**31)]


@dataclass
class _StoredProblem:
    activation: _Activation
    x: list[str]
    f: list[str]
    h: list[str]
    g: list[str]


@dataclass
class _StoredNetwork:
    activation: _Activation
    layers: list[tuple[_Index, list[_Index], list[_Index], str, str]]


@dataclass
class _StoredFind:
    statement: str
    format: str
    claim: str
    case: dict[str, Any]
    activation: str | None = None
    others: list[dict[str, Any]] = field(default_factory=list)


def _activation(activation: RoundedActivation) -> list[str]:
    return [activation.name, activation.format.name]


def encode(value: Any) -> Any:
    """JSON for one argument of a claim. What JSON has no type for is an object with one key."""
    if isinstance(value, Problem):
        columns = {
            name: matrix_text(getattr(value, name).reshape(len(value), -1)) for name in "xfhg"
        }
        return {"problem": {"activation": _activation(value.activation), **columns}}
    if isinstance(value, Network):
        layers = [
            [
                it.inputs,
                it.indptr.tolist(),
                it.indices.tolist(),
                row_text(it.weights),
                row_text(it.bias),
            ]
            for it in value.layers
        ]
        return {"network": {"activation": _activation(value.activation), "layers": layers}}
    if isinstance(value, RoundedActivation):
        return {"activation": _activation(value)}
    if isinstance(value, Format):
        return {"format": value.name}
    if isinstance(value, Arithmetic):
        return {"arithmetic": value.as_dict()}
    if isinstance(value, Mapping):
        return {"mapping": {key: encode(it) for key, it in value.items()}}
    if isinstance(value, list | tuple | np.ndarray):
        return [encode(it) for it in value]
    return {"float": value.hex()} if isinstance(value, float) else value


def _problem(stored: _StoredProblem) -> Problem:
    x, f, h, g = map(read_matrix, (stored.x, stored.f, stored.h, stored.g))
    return Problem(get_activation(*stored.activation), x, f.ravel(), h.ravel(), g)


def _network(stored: _StoredNetwork) -> Network:
    layers = [
        Layer(
            inputs,
            indptr,
            indices,
            read_matrix([weights])[0] if weights else [],
            read_matrix([bias])[0],
        )
        for inputs, indptr, indices, weights, bias in stored.layers
    ]
    return Network(get_activation(*stored.activation), layers)


# By the one key of a stored object: the schema of its value, and what makes the argument of that.
_DECODERS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "problem": (_StoredProblem, _problem),
    "network": (_StoredNetwork, _network),
    "activation": (_Activation, lambda it: get_activation(*it)),
    "format": (str, get_format),
    "arithmetic": (dict[str, Any], lambda it: Arithmetic(**it)),
    "mapping": (dict[str, Any], lambda it: {key: decode(value) for key, value in it.items()}),
    "float": (str, float.fromhex),
}


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(it) for it in stored]
    if not isinstance(stored, dict):
        return stored
    if len(stored) != 1 or not stored.keys() <= _DECODERS.keys():
        raise BadInput(f"an object must have one key, out of {', '.join(_DECODERS)}")
    ((kind, content),) = stored.items()
    schema, make = _DECODERS[kind]
    return make(validated(content, schema, kind))


def _require_argument(name: str, value: object, annotation: Any) -> None:
    """A claim that is given the wrong type would fail, and look like a bug."""
    if isinstance(value, _BUILT):
        if type(value) not in (annotation, *get_args(annotation)):
            raise BadInput(f"{name} cannot be a {type(value).__name__}")
    elif annotation in _BUILT:
        raise BadInput(f"{name} must be a {annotation.__name__}")
    else:
        is_union = get_origin(annotation) in (Union, UnionType)  # whose first member is plain data
        validated(value, get_args(annotation)[0] if is_union else annotation, name)


def bug_of(error: BaseException) -> str:
    """What two failures of one bug share: where they were raised, and what was wrong."""
    places = [it.name for it in traceback.extract_tb(error.__traceback__)[-2:]]
    wrong = re.match(r"[^:\d\[(]*", str(error)) if isinstance(error, Refuted) else None
    return " ".join([type(error).__name__, *places, wrong[0].rstrip(" -") if wrong else ""]).strip()


def case_file(
    claim: Claim, case: Case, name: str, fmt: str, activation: str | None
) -> tuple[str, dict[str, Any]]:
    """A name that the content decides, and the content."""
    content = {
        "version": VERSION,
        "statement": name,
        "format": fmt,
        "activation": activation,
        "claim": STATEMENTS[claim],
        "case": {key: encode(it) for key, it in case.items()},
    }
    digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:12]
    return f"{PREFIX}{name}-{digest}.json", content


def read_case(content: Mapping[str, Any]) -> tuple[Claim, Case, str, str, str | None]:
    """The arguments that `case_file` had."""
    for module in _CLAIMS:
        importlib.import_module(f"fpcheck.props.{module}")
    stored = validated(content, _StoredFind, _MALFORMED)
    claims = {name: claim for claim, name in STATEMENTS.items()}
    if stored.claim not in claims:
        raise BadInput(f"{_MALFORMED}: there is no claim {stored.claim[:40]!r}")
    claim, signature = claims[stored.claim], inspect.signature(claims[stored.claim])
    try:
        case = {key: decode(it) for key, it in stored.case.items()}
        signature.bind(**case)
        for name, value in case.items():
            _require_argument(name, value, signature.parameters[name].annotation)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"{_MALFORMED}: {error}") from None
    return claim, case, stored.statement, stored.format, stored.activation
