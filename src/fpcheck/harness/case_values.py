"""A claim's arguments as JSON, exactly. What JSON has no type for is an object with one key."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from fpcheck.harness import array_memory
from fpcheck.harness.documents import validated
from fpcheck.harness.hex_text import MAX_NUMBERS, matrix_text, read_matrix, read_row, row_text
from fpcheck.reference import (
    Arithmetic,
    BadInput,
    Format,
    Layer,
    Network,
    Problem,
    RoundedActivation,
    get_activation,
)
from fpcheck.reference.arithmetic.formats import get_format

_MOST_NON_ZEROS = 2**20  # of an array, which then takes 24 MiB of text

_Activation = tuple[str, str]  # its name and format
_Index = Annotated[int, Meta(ge=0, le=2**31)]


class CannotBeSaved(Exception):
    """A value has no exact form in JSON."""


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
class _StoredDenseNetwork:
    activation: _Activation
    layers: list[tuple[list[str], str]]


@dataclass
class _StoredArray:
    dtype: str
    shape: list[_Index]
    values: str
    start: _Index = 0
    strides: list[int] | None = None


def _encode_activation(activation: RoundedActivation) -> list[str]:
    return [activation.name, activation.format.name]


def _encode_problem(problem: Problem) -> dict[str, Any]:
    return {
        "activation": _encode_activation(problem.activation),
        "x": matrix_text(problem.x),
        "f": matrix_text(problem.f[:, None]),
        "h": matrix_text(problem.h[:, None]),
        "g": matrix_text(problem.g),
    }


def _encode_network(network: Network) -> dict[str, Any]:
    layers = []
    for layer in network.layers:
        structure = [layer.inputs, layer.indptr.tolist(), layer.indices.tolist()]
        layers.append([*structure, row_text(layer.weights), row_text(layer.bias)])
    return {"activation": _encode_activation(network.activation), "layers": layers}


def _name_of(dtype: np.dtype[Any]) -> str:
    if not np.can_cast(dtype, np.float64):
        raise CannotBeSaved(f"the type {dtype}")
    return dtype.name


def _encode_array(array: NDArray[Any]) -> dict[str, Any]:
    stored: dict[str, Any] = {"dtype": _name_of(array.dtype), "shape": list(array.shape)}
    if array_memory.span(array) > MAX_NUMBERS or np.count_nonzero(array) > _MOST_NON_ZEROS:
        raise CannotBeSaved("too large an array")
    if array_memory.has_a_layout_of_its_own(array):
        array, stored["start"], stored["strides"] = array_memory.memory_of(array)
    with np.errstate(invalid="ignore"):
        numbers = array.astype(np.float64)
        if not np.all((numbers.astype(array.dtype) == array) | np.isnan(numbers)):
            raise CannotBeSaved("integers that float64 does not hold")
    return stored | {"values": row_text(numbers.ravel())}


def encode(value: Any) -> Any:
    if isinstance(value, Problem):
        return {"problem": _encode_problem(value)}
    if isinstance(value, Network):
        return {"network": _encode_network(value)}
    if isinstance(value, RoundedActivation):
        return {"activation": _encode_activation(value)}
    if isinstance(value, Format):
        return {"format": value.name}
    if isinstance(value, Arithmetic):
        return {"arithmetic": value.as_dict()}
    if isinstance(value, np.dtype):
        return {"dtype": _name_of(value)}
    if isinstance(value, type) and issubclass(value, np.generic):
        return {"scalar-type": _name_of(np.dtype(value))}
    if type(value) is np.ndarray:
        return {"array": _encode_array(value)}
    if isinstance(value, np.generic):
        return {"scalar": _encode_array(np.asarray(value))}
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return {"mapping": {key: encode(member) for key, member in value.items()}}
    if type(value) is list:
        return [encode(member) for member in value]
    if type(value) is tuple:
        return {"tuple": [encode(member) for member in value]}
    if type(value) is float:
        return {"float": value.hex()}
    if type(value) is bytes:
        return {"bytes": value.hex()}
    if value is None or type(value) in (bool, int, str):
        return value
    raise CannotBeSaved(f"a value of type {type(value).__name__}")


def _decode_problem(stored: _StoredProblem) -> Problem:
    return Problem(
        get_activation(*stored.activation),
        x=read_matrix(stored.x),
        f=read_matrix(stored.f).ravel(),
        h=read_matrix(stored.h).ravel(),
        g=read_matrix(stored.g),
    )


def _decode_network(stored: _StoredNetwork) -> Network:
    layers = [
        Layer(inputs, indptr, indices, read_row(weights), read_row(bias))
        for inputs, indptr, indices, weights, bias in stored.layers
    ]
    return Network(get_activation(*stored.activation), layers)


def _decode_dense_network(stored: _StoredDenseNetwork) -> Network:
    layers = [
        Layer.from_dense(read_matrix(weights), read_row(bias)) for weights, bias in stored.layers
    ]
    return Network(get_activation(*stored.activation), layers)


def _decode_dtype(name: str) -> np.dtype[Any]:
    importlib.import_module("ml_dtypes")  # which teaches NumPy the names of its types
    dtype = np.dtype(name)
    if not np.can_cast(dtype, np.float64):
        raise BadInput(f"an array cannot hold {dtype}")
    return dtype


def _decode_array(stored: _StoredArray) -> NDArray[Any]:
    values = read_row(stored.values).astype(_decode_dtype(stored.dtype))
    if stored.strides is None:
        return values.reshape(stored.shape)
    memory = array_memory.Memory(values, stored.start, stored.strides)
    return array_memory.view_of(memory, stored.shape)


def decode_each(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {key: decode(member) for key, member in stored.items()}


# By the one key of a stored object: the schema of its value, and what makes the argument of that.
_DECODERS: dict[str, tuple[Any, Callable[[Any], Any]]] = {
    "problem": (_StoredProblem, _decode_problem),
    "network": (_StoredNetwork, _decode_network),
    "activation": (_Activation, lambda names: get_activation(*names)),
    "format": (str, get_format),
    "arithmetic": (dict[str, Any], lambda fields: Arithmetic(**fields)),
    "array": (_StoredArray, _decode_array),
    "scalar": (_StoredArray, lambda stored: _decode_array(stored)[()]),
    "dtype": (str, _decode_dtype),
    "scalar-type": (str, lambda name: _decode_dtype(name).type),
    "mapping": (dict[str, Any], decode_each),
    "tuple": (list[Any], lambda members: tuple(decode(members))),
    "float": (str, float.fromhex),
    "bytes": (str, bytes.fromhex),
    # Nothing writes these two. An engine's case of the first release is read through them.
    "dense-network": (_StoredDenseNetwork, _decode_dense_network),
    "matrix": (list[str], read_matrix),
}


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(member) for member in stored]
    if not isinstance(stored, dict):
        return stored
    if len(stored) != 1 or not stored.keys() <= _DECODERS.keys():
        raise BadInput(f"an object must have one key, out of {', '.join(_DECODERS)}")
    ((kind, content),) = stored.items()
    schema, make = _DECODERS[kind]
    return make(validated(content, schema, kind))
