"""A safetensors state dict as a ReLU network. The file has weights only, so much is assumed."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from fpcheck.reference import BadInput, get_format
from fpcheck.targets.models.layer_order import Shape, find_order, given_order, layer_list
from fpcheck.targets.models.linear_layers import Linear, relu_network, require_dense
from fpcheck.targets.models.stored import StoredModel

RawTensor = Mapping[str, Any]  # safetensors' "dtype", "shape" and "data"

_FORMATS = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
}
_PARAMETERS = ("weight", "bias")
_HINTS_BY_KEY_PATTERN = {
    r"running_(mean|var)$|num_batches_tracked$": "fold each BatchNorm into its linear layer",
    r"weight_(g|u|v|orig|mask)$|parametrizations\.": (
        "remove weight norm, spectral norm or pruning from the model before you save it"
    ),
}
_RELU = re.compile(r"(\w+\.)*relu(\(\))?")  # such as relu or torch.nn.relu()
_IN_A_SEQUENTIAL = re.compile(r"(?P<container>.*\.|)(?P<position>[0-9]{1,9})")


def _split_key(key: str) -> tuple[str, str]:
    """The layer's name, and "weight" or "bias"."""
    name, _, parameter = key.rpartition(".")
    if parameter in _PARAMETERS and not key.startswith("."):
        return name, parameter
    message = f"tensor {key[:60]!r} is neither the weight nor the bias of a linear layer"
    for pattern, hint in _HINTS_BY_KEY_PATTERN.items():
        if re.search(pattern, key):
            message += f"; {hint}"
    raise BadInput(message)


def _as_array(key: str, tensor: RawTensor) -> NDArray[Any]:
    if tensor["dtype"] not in _FORMATS:
        raise BadInput(f"tensor {key[:60]!r} is {tensor['dtype']}, not a float type that is read")
    dtype = get_format(_FORMATS[tensor["dtype"]]).dtype
    return np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])


def _linear(name: str, weights: NDArray[Any], bias: NDArray[Any] | None) -> Linear:
    linear = Linear(name=f"layer {name[:60]!r}", weights=weights, bias=bias)
    if weights.ndim == 1:
        raise BadInput(
            f"{linear.name} has weights of shape {weights.shape}, which is no dense layer; "
            "LayerNorm, RMSNorm and PReLU are not supported"
        )
    require_dense(linear)
    return linear


def _linears_by_name(tensors: Mapping[str, RawTensor]) -> dict[str, Linear]:
    keys = {_split_key(key): key for key in sorted(tensors)}
    arrays = {
        name_and_parameter: _as_array(key, tensors[key]) for name_and_parameter, key in keys.items()
    }
    linears = {}
    for (name, _), key in keys.items():
        if (name, "weight") not in arrays:
            raise BadInput(f"tensor {key[:60]!r} is the bias of no weight")
        linears[name] = _linear(name, arrays[name, "weight"], arrays.get((name, "bias")))
    if not linears:
        raise BadInput("it holds no linear layer")
    return linears


def _tied_keys(tensors: Mapping[str, RawTensor], metadata: Mapping[str, str]) -> dict[str, str]:
    """For each key that has no tensor of its own, the key whose tensor it shares.

    safetensors' save_model stores a tied tensor once, and its other keys in the metadata.
    """
    return {
        alias: key
        for alias, key in sorted(metadata.items())
        if key in tensors and alias not in tensors and alias.rpartition(".")[2] in _PARAMETERS
    }


def _modules_between(order: Sequence[str]) -> dict[str, int]:
    """For neighbouring layers of one Sequential, how many other modules stand between them.

    Each pair of layers is given as a message would name it.
    """
    counts = {}
    for before, after in pairwise(order):
        first, second = _IN_A_SEQUENTIAL.fullmatch(before), _IN_A_SEQUENTIAL.fullmatch(after)
        if first and second and first["container"] == second["container"]:
            pair = f"{before[:60]}.weight and {after[:60]}.weight"
            counts[pair] = int(second["position"]) - int(first["position"]) - 1
    return counts


def _assumptions(order: Sequence[str], tied_keys: Mapping[str, str]) -> list[str]:
    if len(order) == 1:
        structure = f"the one linear layer {layer_list(order)}"
    else:
        structure = f"the linear layers {layer_list(order)} in this order, with ReLU between them"
    assumptions = [
        f"A state dict records no activations. The model was taken as {structure}, and nothing "
        "else: no scaling of inputs, no skip connection, and no activation at the end. Weights "
        "are (out, in)."
    ]
    far_apart = [pair for pair, modules in _modules_between(order).items() if modules > 1]
    if far_apart:
        assumptions.append(
            f"Of the modules between {far_apart[0]}, one is a ReLU, and the others do nothing at "
            "inference, like Dropout."
        )
    if tied_keys:
        alias, key = next(iter(tied_keys.items()))
        assumptions.append(
            f"Tied tensors, such as {alias[:60]} and {key[:60]}, are equal, and not transposed."
        )
    return assumptions


def _warnings(order: Sequence[str], linears: Mapping[str, Linear]) -> list[str]:
    """Signs in the keys that the model is not what it was taken to be."""
    warnings = []
    adjacent = [pair for pair, modules in _modules_between(order).items() if modules == 0]
    if adjacent:
        warnings.append(
            f"In a Sequential, the keys {adjacent[0]} leave no room for an activation between "
            "them. ReLU was put there all the same; if the model has none, this is another model."
        )
    for name in order:
        if "embed" in name.lower() and linears[name].bias is None:
            warnings.append(f"{name[:60]} was taken as a linear layer, and not as an embedding.")
    return warnings


def _require_relu(metadata: Mapping[str, str]) -> None:
    activation = metadata.get("activation", "relu")
    if not _RELU.fullmatch(activation.lower()):
        raise BadInput(
            f"its metadata give the activation {activation[:40]!r}, but a state dict is read "
            "only with ReLU"
        )


def read_state_dict(
    path: Path, metadata: Mapping[str, str], layers: Sequence[str] | None, input_width: int | None
) -> StoredModel:
    """`layers` are the names in the order in which they run, if the user gave it."""
    tensors = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
    tied_keys = _tied_keys(tensors, metadata)
    tensors |= {alias: tensors[key] for alias, key in tied_keys.items()}
    linears = _linears_by_name(tensors)
    if len(linears) > 1:
        _require_relu(metadata)
    shapes = {name: Shape(*linear.weights.shape) for name, linear in linears.items()}
    order = find_order(shapes, input_width) if layers is None else given_order(layers, shapes)
    return StoredModel(
        network=relu_network([linears[name] for name in order.names]),
        formats=tuple(sorted({_FORMATS[tensor["dtype"]] for tensor in tensors.values()})),
        assumptions=_assumptions(order.names, tied_keys),
        warnings=order.warnings + _warnings(order.names, linears),
        layer_names=tuple(order.names),
    )
