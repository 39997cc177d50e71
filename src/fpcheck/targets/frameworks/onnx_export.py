"""A network as an ONNX model: Gemm, with ONNX's own operator for the activation."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from fpcheck import __version__
from fpcheck.reference import Format, Network, NotCovered
from fpcheck.reference.arrays import Floats

FORMATS = {
    "float16": TensorProto.FLOAT16,
    "bfloat16": TensorProto.BFLOAT16,
    "float32": TensorProto.FLOAT,
    "float64": TensorProto.DOUBLE,
}
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, with room for the graph
# For each activation, the operator and its attributes.
OPERATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "relu": ("Relu", {}),
    "elu": ("Elu", {}),
    "gelu": ("Gelu", {}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
    "selu": ("Selu", {}),
    "softplus": ("Softplus", {}),
    "softsign": ("Softsign", {}),
    "mish": ("Mish", {}),
    "sin": ("Sin", {}),
    "celu": ("Elu", {}),
    "swish": ("Sigmoid", {}),  # and then Mul
    "leaky_relu": ("LeakyRelu", {"alpha": 0.01}),
    "hardswish": ("HardSwish", {}),
    "hardsigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
}
_COMPOSED = ("relu6", "squared_relu")


def _tensor(name: str, values: Floats, fmt: Format) -> Any:
    content = values.astype(fmt.dtype).tobytes()
    return TensorProto(name=name, dims=values.shape, data_type=FORMATS[fmt.name], raw_data=content)


def _activation_nodes(name: str, source: str, target: str) -> list[Any]:
    inner = f"{target}.inner"
    if name == "relu6":
        return [helper.make_node("Clip", [source, "zero", "six"], [target])]
    if name == "squared_relu":
        rectify = helper.make_node("Relu", [source], [inner])
        return [rectify, helper.make_node("Mul", [inner, inner], [target])]
    if name == "swish":
        gate = helper.make_node("Sigmoid", [source], [inner])
        return [gate, helper.make_node("Mul", [source, inner], [target])]
    operator, attributes = OPERATORS[name]
    return [helper.make_node(operator, [source], [target], **attributes)]


def _require_exportable(network: Network) -> None:
    name, fmt = network.activation.name, network.format
    if fmt.name not in FORMATS:
        raise NotCovered(f"ONNX has no Gemm in {fmt}; it has {', '.join(FORMATS)}")
    if name not in OPERATORS and name not in _COMPOSED:
        known = ", ".join([*OPERATORS, *_COMPOSED])
        raise NotCovered(f"ONNX has no operator for {name}; it has {known}")
    size = fmt.bits // 8 * sum((layer.inputs + 1) * layer.outputs for layer in network.layers)
    if size > MAX_BYTES:
        raise NotCovered(f"the dense weights take {size:,} bytes; an ONNX file holds 2 GiB")


def _constants(network: Network) -> list[Any]:
    fmt, constants = network.format, []
    if network.activation.name == "relu6" and network.depth > 1:
        constants += [_tensor("zero", np.array(0.0), fmt), _tensor("six", np.array(6.0), fmt)]
    for index, layer in enumerate(network.layers):
        constants.append(_tensor(f"{index}.weight", layer.dense(), fmt))
        constants.append(_tensor(f"{index}.bias", layer.bias, fmt))
    return constants


def _nodes(network: Network) -> list[Any]:
    def gemm(index: int, source: str, target: str) -> Any:
        inputs = [source, f"{index}.weight", f"{index}.bias"]
        return helper.make_node("Gemm", inputs, [target], transB=1)

    nodes, source, last = [], "x", network.depth - 1
    for index in range(last):
        nodes.append(gemm(index, source, f"{index}.pre"))
        source = f"{index}.out"
        nodes += _activation_nodes(network.activation.name, f"{index}.pre", source)
    return [*nodes, gemm(last, source, "y")]


def to_onnx(network: Network) -> Any:
    """The model, with input `x` and output `y`. A runtime sums in its own order."""
    _require_exportable(network)
    fmt = network.format
    x = helper.make_tensor_value_info("x", FORMATS[fmt.name], ["batch", network.inputs])
    y = helper.make_tensor_value_info("y", FORMATS[fmt.name], ["batch", network.outputs])
    # Most activations take bfloat16 only from opset 22. Opset 20 suits more runtimes.
    opset, ir_version = (22, 10) if fmt.name == "bfloat16" else (20, 9)
    return helper.make_model(
        helper.make_graph(_nodes(network), "network", [x], [y], _constants(network)),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=ir_version,
        producer_name="fpcheck",
        producer_version=__version__,
    )
