"""A network as an ONNX model: Gemm, with ONNX's own operator for the activation."""

from typing import Any

from onnx import helper, numpy_helper

from fpcheck import __version__
from fpcheck.reference import Network, NotCovered

FORMATS = ("float16", "bfloat16", "float32", "float64")
MAX_BYTES = 2**31 - 2**24  # protobuf's limit, with room for the graph
OPERATORS: dict[str, tuple[str, dict[str, Any]]] = {
    name.lower(): (name, {})
    for name in (
        "Relu",
        "Elu",
        "Gelu",
        "Sigmoid",
        "Tanh",
        "Selu",
        "Softplus",
        "Softsign",
        "Mish",
        "Sin",
    )
} | {
    "celu": ("Elu", {}),
    "swish": ("Sigmoid", {}),  # and then Mul
    "leaky_relu": ("LeakyRelu", {"alpha": 0.01}),
    "hardswish": ("HardSwish", {}),
    "hardsigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
}


def to_onnx(network: Network) -> Any:
    """The model, with input `x` and output `y`. A runtime sums in its own order."""
    name, dtype = network.activation.name, network.format.dtype
    if dtype is None or network.format.name not in FORMATS:
        raise NotCovered(f"ONNX has no Gemm in {network.format}; it has {', '.join(FORMATS)}")
    if name not in OPERATORS:
        raise NotCovered(f"ONNX has no operator for {name}; it has {', '.join(OPERATORS)}")
    size = dtype.itemsize * sum((it.inputs + 1) * it.outputs for it in network.layers)
    if size > MAX_BYTES:
        raise NotCovered(f"the dense weights take {size:,} bytes; an ONNX file holds 2 GiB")
    nodes, constants, values = [], [], "x"
    for index, layer in enumerate(network.layers):
        stored = {f"{index}.weight": layer.dense(), f"{index}.bias": layer.bias}
        constants += [numpy_helper.from_array(it.astype(dtype), key) for key, it in stored.items()]
        pre = f"{index}.pre" if index < network.depth - 1 else "y"
        nodes.append(helper.make_node("Gemm", [values, *stored], [pre], transB=1))
        if pre != "y":
            operator, attributes = OPERATORS[name]
            nodes.append(
                helper.make_node(operator, [pre], [values := f"{index}.out"], **attributes)
            )
            if name == "swish":
                nodes.append(helper.make_node("Mul", [pre, values], [values := f"{index}.gated"]))
    kind = helper.np_dtype_to_tensor_dtype(dtype)
    x = helper.make_tensor_value_info("x", kind, ["batch", network.inputs])
    y = helper.make_tensor_value_info("y", kind, ["batch", network.outputs])
    return helper.make_model(
        helper.make_graph(nodes, "network", [x], [y], constants),
        opset_imports=[helper.make_opsetid("", 20)],
        ir_version=9,
        producer_name="fpcheck",
        producer_version=__version__,
    )
