"""Reading a dense ReLU network from the files that people have."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import safetensors

from fpcheck.reference import BadInput, Network, NotCovered
from fpcheck.reference.networks.files import load_network
from fpcheck.support.refusals import errors_about
from fpcheck.targets.models.state_dicts import read_state_dict
from fpcheck.targets.models.stored import StoredModel
from fpcheck.targets.names import AnyPath

MAX_MODEL_BYTES = 2**30
_PICKLE_OR_ZIP_STARTS = (b"PK", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


class Model(NamedTuple):
    """The weights as stored. `note` says what was assumed or left out in reading them."""

    network: Network
    rounds_before_bias: bool = False  # the graph adds a bias in an operator of its own
    note: str | None = None


def refuse_layers(layers: Sequence[str] | None, source: str) -> None:
    """Refuse an order of layers for a `source` that is not a state dict."""
    if layers is not None:
        raise BadInput(f"--layers orders the layers of a state dict, but this is {source}")


def _read_onnx(path: Path) -> StoredModel:
    try:
        from fpcheck.targets.models.onnx_import import read_onnx
    except ImportError:
        raise BadInput(
            "not a safetensors file; to read ONNX, install fpcheck's onnx extra"
        ) from None
    return read_onnx(path)


def _is_safetensors(path: Path) -> bool:
    """Tell safetensors from ONNX by the first bytes, and refuse files that are never read."""
    with path.open("rb") as file:
        start = file.read(9)
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise NotCovered(f"larger than the limit of {MAX_MODEL_BYTES >> 30} GiB")
    if start[8:] == b"{":  # a JSON header follows its length of eight bytes
        return True
    if start.startswith(_PICKLE_OR_ZIP_STARTS):
        raise BadInput("a pickle or zip file is not read; save the model as safetensors or ONNX")
    return False


def _read_if_state_dict(
    path: Path, layers: Sequence[str] | None, input_width: int | None
) -> StoredModel | None:
    """The model of a safetensors file, or None if the file is one of fpcheck's own networks."""
    try:
        with safetensors.safe_open(path, framework="numpy") as tensors:
            keys = tensors.keys()
            metadata = tensors.metadata() or {}
        if any(key.endswith(".indptr") for key in keys):
            return None
        return read_state_dict(path, metadata, layers, input_width)
    except safetensors.SafetensorError as error:
        raise BadInput(f"not a whole safetensors file ({error})") from None


def read_model(
    source: AnyPath | Network, layers: Sequence[str] | None = None, input_width: int | None = None
) -> StoredModel:
    """From ONNX, a safetensors state dict or a network file, whatever the file is called.

    The width of the inputs, if it is known, helps to order the layers of a state dict.
    """
    if isinstance(source, Network):
        refuse_layers(layers, "a network")
        return StoredModel.of_network(source)
    path = Path(source)
    if isinstance(layers, str):
        layers = layers.split(",")
    with errors_about(path):
        if not _is_safetensors(path):
            graph = _read_onnx(path)
            refuse_layers(layers, "an ONNX graph, which has its own order")
            return graph
        state_dict = _read_if_state_dict(path, layers, input_width)
        if state_dict is not None:
            return state_dict
        refuse_layers(layers, "a network file, which has its own order")
    return StoredModel.of_network(load_network(path))  # its errors name the file themselves


def load_model(path: AnyPath, *, layers: Sequence[str] | None = None) -> Model:
    """A model file's network. `layers` names a state dict's layers in the order that they run."""
    model = read_model(path, layers)
    remarks = model.assumptions + model.warnings
    if model.final_softmax:
        remarks.append(f"The final {model.final_softmax} is left out; the outputs are the logits.")
    return Model(
        network=model.network,
        rounds_before_bias=model.rounds_before_bias,
        note=" ".join(remarks) or None,
    )
