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
from fpcheck.targets.models.layer_order import find_order, given_order, listed
from fpcheck.targets.models.stored import Linear, StoredModel, relu_network, require_dense

_FORMATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_FORMATS |= {"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}

_FOREIGN_KEYS = {
    r"running_(mean|var)$|num_batches_tracked$": "fold each BatchNorm into its linear layer",
    r"weight_(g|u|v|orig|mask)$|parametrizations\.": (
        "remove weight norm, spectral norm or pruning from the model before you save it"
    ),
}


def _split_key(key: str) -> tuple[str, str]:
    """The layer's name, and "weight" or "bias"."""
    name, _, part = key.rpartition(".")
    if part in ("weight", "bias") and not key.startswith("."):
        return name, part
    hints = [f"; {hint}" for pattern, hint in _FOREIGN_KEYS.items() if re.search(pattern, key)]
    raise BadInput(
        f"tensor {key[:60]!r} is neither the weight nor the bias of a linear layer{''.join(hints)}"
    )


def _tensor(key: str, stored: Mapping[str, Any]) -> NDArray[Any]:
    if stored["dtype"] not in _FORMATS:
        raise BadInput(f"tensor {key[:60]!r} is {stored['dtype']}, not a float type that is read")
    dtype = get_format(_FORMATS[stored["dtype"]]).dtype
    return np.frombuffer(stored["data"], dtype).reshape(stored["shape"])


def _linears(stored: Mapping[str, Any]) -> dict[str, Linear]:
    keys = {_split_key(key): key for key in sorted(stored)}
    tensors = {parts: _tensor(key, stored[key]) for parts, key in keys.items()}
    linears = {}
    for name, part in keys:
        if (name, "weight") not in keys:
            raise BadInput(f"tensor {keys[name, part][:60]!r} is the bias of no weight")
        label = f"layer {name[:60]!r}"
        linear = Linear(label, tensors[name, "weight"], tensors.get((name, "bias")))
        if linear.weights.ndim == 1:
            raise BadInput(
                f"{label} has weights of shape {linear.weights.shape}, which is no dense layer; "
                "LayerNorm, RMSNorm and PReLU are not supported"
            )
        require_dense(linear)
        linears[name] = linear
    if not linears:
        raise BadInput("it holds no linear layer")
    return linears


def _ties(stored: Mapping[str, Any], metadata: Mapping[str, str]) -> dict[str, str]:
    """safetensors' save_model stores a tied tensor once, and its other keys in the metadata."""
    return {
        alias: key
        for alias, key in sorted(metadata.items())
        if key in stored and alias not in stored and alias.rpartition(".")[2] in ("weight", "bias")
    }


def _gaps(order: Sequence[str]) -> dict[str, int]:
    """For neighbours in a Sequential, how many modules without weights stand between their keys."""
    gaps = {}
    for before, after in pairwise(order):
        first, second = (re.fullmatch(r"(.*\.|)([0-9]{1,9})", name) for name in (before, after))
        if first and second and first[1] == second[1]:
            keys = f"{before[:60]}.weight and {after[:60]}.weight"
            gaps[keys] = int(second[2]) - int(first[2]) - 1
    return gaps


def _assumption(order: Sequence[str]) -> str:
    if len(order) == 1:
        structure = f"the one linear layer {listed(order)}"
    else:
        structure = f"the linear layers {listed(order)} in this order, with ReLU between them"
    return (
        f"A state dict records no activations. The model was taken as {structure}, and nothing "
        "else: no scaling of inputs, no skip connection, and no activation at the end. Weights "
        "are (out, in)."
    )


def read_state_dict(
    path: Path, metadata: Mapping[str, str], layers: Sequence[str] | None, width: int | None
) -> StoredModel:
    """`layers` are the names in the order in which they run, if the user gave it."""
    stored = dict(safetensors.deserialize(path.read_bytes()))  # type: ignore[no-untyped-call]
    ties = _ties(stored, metadata)
    stored |= {alias: stored[key] for alias, key in ties.items()}
    linears = _linears(stored)
    activation = metadata.get("activation", "relu")
    if len(linears) > 1 and not re.fullmatch(r"(\w+\.)*relu(\(\))?", activation.lower()):
        raise BadInput(
            f"its metadata give the activation {activation[:40]!r}, but a state dict is read "
            "only with ReLU"
        )
    shapes = {name: linear.weights.shape for name, linear in linears.items()}
    if layers is None:
        order, warnings = find_order(shapes, width)
    else:
        order, warnings = given_order(layers, shapes), []
    assumptions, gaps = [_assumption(order)], _gaps(order)
    if adjacent := [keys for keys, modules in gaps.items() if modules == 0]:
        warnings.append(
            f"In a Sequential, the keys {adjacent[0]} leave no room for an activation between "
            "them. ReLU was put there all the same; if the model has none, this is another model."
        )
    if apart := [keys for keys, modules in gaps.items() if modules > 1]:
        assumptions.append(
            f"Of the modules between {apart[0]}, one is a ReLU, and the others do nothing at "
            "inference, like Dropout."
        )
    if ties:
        alias, key = next(iter(ties.items()))
        assumptions.append(
            f"Tied tensors, such as {alias[:60]} and {key[:60]}, are equal, and not transposed."
        )
    for name in order:
        if "embed" in name.lower() and linears[name].bias is None:
            warnings.append(f"{name[:60]} was taken as a linear layer, and not as an embedding.")
    return StoredModel(
        relu_network([linears[name] for name in order]),
        formats=tuple(sorted({_FORMATS[tensor["dtype"]] for tensor in stored.values()})),
        assumptions=assumptions,
        warnings=warnings,
        layer_names=tuple(order),
    )
