"""Networks in safetensors files. The layout is in docs/files.md."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
import safetensors
import safetensors.numpy

from fpcheck.reference.activations import get_activation
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.files import write_atomically
from fpcheck.reference.networks.network import Layer, Network

VERSION = "1"
MAX_FILE_BYTES = 2**32
MAX_INPUTS = 2**20

# The tensors of each layer and their types, in the order of the arguments of `Layer`.
_TENSORS = {"indptr": "I64", "indices": "I64", "weights": "F64", "bias": "F64"}


class _Metadata(msgspec.Struct):
    """safetensors stores each of these as text."""

    version: str
    format: str
    activation: str
    inputs: Annotated[int, msgspec.Meta(ge=1, le=MAX_INPUTS)]


def save_network(network: Network, path: str | os.PathLike[str]) -> None:
    """Write atomically. Equal networks give equal bytes."""
    tensors = {
        f"layers.{index}.{name}": getattr(layer, name)
        for index, layer in enumerate(network.layers)
        for name in _TENSORS
    }
    metadata = {
        "version": VERSION,
        "format": network.format.name,
        "activation": network.activation.name,
        "inputs": str(network.inputs),
    }
    write_atomically(Path(path), with_sorted_header(safetensors.numpy.save(tensors, metadata)))


def with_sorted_header(content: bytes) -> bytes:
    """safetensors writes its metadata in a different order each time."""
    end = 8 + int.from_bytes(content[:8], "little")  # the file starts with its header's length
    header = json.dumps(json.loads(content[8:end]), sort_keys=True, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return b"".join([len(header).to_bytes(8, "little"), header, memoryview(content)[end:]])


def load_network(path: str | os.PathLike[str]) -> Network:
    """Read and validate a network file."""
    with Path(path).open("rb") as file:  # for Python's own errors, which name the cause
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise NotCovered(f"{path}: network files stop at {MAX_FILE_BYTES >> 30} GiB")
    try:
        with safetensors.safe_open(path, framework="numpy") as stored:
            return _read(stored)
    except safetensors.SafetensorError as error:
        raise BadInput(f"{path}: not a whole safetensors file ({error})") from None
    except (BadInput, NotCovered) as error:
        raise type(error)(f"{path}: {error}") from None


def _metadata(stored: dict[str, str]) -> _Metadata:
    if stored.get("format") == "pt":
        raise BadInput("it is a state dict; give the network that `fpcheck build` wrote")
    version = stored.get("version", VERSION)
    if version != VERSION:  # first, since another version may have other keys
        raise BadInput(
            f"file version {version[:20]!r} is unknown; this fpcheck reads version {VERSION}"
        )
    try:
        return msgspec.convert(stored, _Metadata, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"its metadata are not those of an fpcheck network: {error}") from None


def _read(stored: Any) -> Network:
    metadata = _metadata(stored.metadata() or {})
    activation = get_activation(metadata.activation, metadata.format)
    unread = set(stored.keys())
    layers: list[Layer] = []
    while unread.intersection(_keys_of_layer(len(layers))):
        inputs = layers[-1].outputs if layers else metadata.inputs
        layer = _read_layer(stored, unread, len(layers), inputs)
        unread.difference_update(_keys_of_layer(len(layers)))
        layers.append(layer)
    if unread:
        raise BadInput(f"tensor {min(unread)[:40]!r} belongs to none of the {len(layers)} layers")
    return Network(activation, layers)


def _keys_of_layer(index: int) -> list[str]:
    return [f"layers.{index}.{name}" for name in _TENSORS]


def _read_layer(stored: Any, stored_keys: set[str], index: int, inputs: int) -> Layer:
    arrays = []
    for key, dtype in zip(_keys_of_layer(index), _TENSORS.values(), strict=True):
        if key not in stored_keys:
            raise BadInput(f"tensor {key} is missing")
        stored_dtype = stored.get_slice(key).get_dtype()
        if stored_dtype != dtype:
            raise BadInput(f"tensor {key} is {stored_dtype}, not {dtype}")
        arrays.append(stored.get_tensor(key))
    try:
        return Layer(inputs, *arrays)
    except BadInput as error:
        raise BadInput(f"layer {index}: {error}") from None
