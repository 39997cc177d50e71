"""Reading a dense ReLU classifier and its inputs from the files that people have."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors

from fpcheck.names import AnyPath
from fpcheck.reference import BadInput, Layer, Network, NotCovered, get_activation, get_format
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.network_files import load_network
from fpcheck.reference.robustness.certificates import require_small
from fpcheck.tables import naming

MAX_MODEL_BYTES = 2**30
MAX_INPUT_NUMBERS = 2**28

_FORMATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_FORMATS |= {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}

Linear = tuple[str, Floats, Floats | None]  # a name, weights (out, in), and any bias


class Model(NamedTuple):
    """The weights as stored, in a float64 network."""

    network: Network
    rounds_before_bias: bool = False  # the graph adds a bias in an operator of its own
    note: str | None = None


def _network(linears: Sequence[Linear]) -> Network:
    if not linears:
        raise BadInput("it holds no linear layer")
    layers: list[Layer] = []
    for name, weights, given in linears:
        if weights.ndim != 2 or not weights.size:
            raise BadInput(f"{name} has weights of shape {weights.shape}, which is no dense layer")
        bias = np.zeros(len(weights)) if given is None else given
        if bias.shape != weights.shape[:1]:
            raise BadInput(f"{name} has {len(weights)} units but a bias of shape {bias.shape}")
        if layers and weights.shape[1] != layers[-1].outputs:
            raise BadInput(
                f"{name} takes {weights.shape[1]} inputs but is given {layers[-1].outputs}; "
                "weights must have the shape (out, in)"
            )
        for numbers in (weights, bias):
            for number in numbers[~np.isfinite(numbers)][:1]:
                raise BadInput(f"{name} holds {'NaN' if np.isnan(number) else number}")
        require_small([it.shape for _, it, _ in linears[: len(layers) + 1]])
        layers.append(Layer.from_dense(weights, bias))
    return Network(get_activation("relu", "float64"), layers)


def _tensor(key: str, stored: dict[str, Any]) -> Floats:
    if stored["dtype"] not in _FORMATS:
        raise BadInput(f"tensor {key[:60]!r} is {stored['dtype']}, not a float type")
    dtype = get_format(_FORMATS[stored["dtype"]]).dtype
    return as_floats(np.frombuffer(stored["data"], dtype)).reshape(stored["shape"])


def _natural(name: str) -> list[object]:
    return [int(it[:18]) if k % 2 else it for k, it in enumerate(re.split(r"([0-9]+)", name))]


def _state_dict(path: Path) -> Model:
    stored = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
    stems = sorted((it[:-6] for it in stored if re.search(r"(^|\.)weight$", it)), key=_natural)
    for key in sorted(stored.keys() - {it + end for it in stems for end in ("weight", "bias")}):
        raise BadInput(f"tensor {key[:60]!r} is neither the weight nor the bias of a linear layer")
    tensors = {key: _tensor(key, it) for key, it in stored.items()}
    linears = [
        (f"layer {it[:-1][:60]!r}", tensors[f"{it}weight"], tensors.get(f"{it}bias"))
        for it in stems
    ]
    is_numbered = len({re.sub("[0-9]+", "", it) for it in stems}) == 1
    order = f"the layers were taken in the order {', '.join(it[:-1] for it in stems)}"
    return Model(_network(linears), note=None if is_numbered else order)


def _onnx(path: Path) -> Model:
    try:
        from fpcheck.adapters.onnx_import import read_linears
    except ImportError:
        raise BadInput(
            "not a safetensors file; to read ONNX, install fpcheck's onnx extra"
        ) from None
    linears, adds_apart = read_linears(path)
    return Model(_network(linears), adds_apart)


def load_model(path: AnyPath) -> Model:
    """From ONNX, a safetensors state dict or a network file, whatever the file is called."""
    path = Path(path)
    with path.open("rb") as file, naming(path):
        start = file.read(9)
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise NotCovered(f"larger than the limit of {MAX_MODEL_BYTES >> 30} GiB")
        if start[:2] in (b"PK", b"\x80\x02") and start[8:] != b"{":
            raise BadInput(
                "a pickle or zip file is not read; save the model as safetensors or ONNX"
            )
        if start[8:] != b"{":
            return _onnx(path)
        try:
            with safetensors.safe_open(path, framework="numpy") as stored:
                is_network = any(key.endswith(".indptr") for key in list(stored.keys()))
            if not is_network:
                return _state_dict(path)
        except safetensors.SafetensorError as error:
            raise BadInput(f"not a whole safetensors file ({error})") from None
    return Model(load_network(path))


def load_inputs(path: Path, width: int) -> Floats:
    """An .npy array of inputs along its first axis, or of just one. Images are flattened."""
    with path.open("rb") as file, naming(path):
        if file.read(6) != b"\x93NUMPY":
            raise BadInput("not an .npy file; save the inputs with numpy.save")
        try:
            stored = np.load(path, mmap_mode="r", allow_pickle=False)
        except Exception as error:  # NumPy's parser of the header raises many kinds
            raise BadInput(f"not a whole .npy file of numbers ({str(error)[:80]})") from None
        if stored.dtype.kind not in "fiub" or stored.dtype.itemsize > 8:
            raise BadInput(f"it holds {stored.dtype}; save the inputs as float32 or float64")
        if stored.size > MAX_INPUT_NUMBERS:
            raise NotCovered(f"it has {stored.size:,} numbers; the limit is {MAX_INPUT_NUMBERS:,}")
        if not stored.size:
            raise BadInput("it holds no input")
        if stored.shape != (width,) and math.prod(stored.shape[1:]) != width:
            raise BadInput(f"its shape is {stored.shape}, but the model takes (n, {width})")
        return as_floats(stored).reshape(-1, width)
