"""A failing case as data, so that a later release replays it. docs/files.md has the layout."""

import hashlib
import importlib
import inspect
import json
import re
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fpcheck.props.claims import STATEMENTS, Case, Claim, Refuted
from fpcheck.props.documents import VERSION
from fpcheck.props.engines.trials import matrix_text, read_matrix, row_text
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


def _problem(stored: Any) -> Problem:
    x, f, h, g = (read_matrix(stored[name]) for name in "xfhg")
    return Problem(get_activation(*stored["activation"]), x, f.ravel(), h.ravel(), g)


def _network(stored: Any) -> Network:
    layers = [
        Layer(
            inputs,
            indptr,
            indices,
            read_matrix([weights])[0] if weights else [],
            read_matrix([bias])[0],
        )
        for inputs, indptr, indices, weights, bias in stored["layers"]
    ]
    return Network(get_activation(*stored["activation"]), layers)


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "problem": _problem,
    "network": _network,
    "activation": lambda it: get_activation(*it),
    "format": get_format,
    "arithmetic": lambda it: Arithmetic(**it),
    "mapping": lambda it: {key: decode(value) for key, value in it.items()},
    "float": float.fromhex,
}


def decode(stored: Any) -> Any:
    if isinstance(stored, dict):
        ((kind, content),) = stored.items()
        return _DECODERS[kind](content)
    return [decode(it) for it in stored] if isinstance(stored, list) else stored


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
    try:
        claim = {name: claim for claim, name in STATEMENTS.items()}[content["claim"]]
        case = {key: decode(it) for key, it in content["case"].items()}
        inspect.signature(claim).bind(**case)
        activation = content.get("activation") and str(content["activation"])
        return claim, case, str(content["statement"]), str(content["format"]), activation
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise BadInput(f"the find is malformed ({type(error).__name__}: {error})") from None
