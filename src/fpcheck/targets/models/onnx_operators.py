"""The ONNX operators that are read, with their attributes and their tensors."""

from typing import Any, NamedTuple

import ml_dtypes
import onnx
from numpy.typing import NDArray

from fpcheck.reference import BadInput, NotCovered, get_format

Tensor = NDArray[Any]

SUPPORTED = "Gemm, or MatMul and Add, with Relu between layers"
_OLDEST_OPSET = 7
_DEFAULT_DOMAINS = ("", "ai.onnx")
FLOAT_TYPES = {
    onnx.TensorProto.FLOAT16: "float16",
    onnx.TensorProto.BFLOAT16: "bfloat16",
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.DOUBLE: "float64",
}

# An attribute that is not listed here is refused.
_ATTRIBUTES: dict[str, set[str]] = {
    "Gemm": {"alpha", "beta", "transA", "transB"},
    "Softmax": {"axis"},
    "LogSoftmax": {"axis"},
    "Cast": {"to", "saturate", "round_mode"},  # the last two concern only 8-bit types
    "Dropout": {"ratio", "seed"},
    "Flatten": {"axis"},
    "Reshape": {"allowzero"},
    "Squeeze": {"axes"},
    "Unsqueeze": {"axes"},
    "Constant": {"value", "value_float", "value_floats", "value_int", "value_ints"},
    "Transpose": {"perm"},
    "Shape": {"start", "end"},
    "Gather": {"axis"},
    "Concat": {"axis"},
    "ReduceProd": {"keepdims", "noop_with_empty_axes"},
    "MatMul": set(),
    "Add": set(),
    "Relu": set(),
    "Identity": set(),
    "Slice": set(),
    "Mul": set(),
    "Div": set(),
}
PRODUCTS = ("Gemm", "MatMul")
SOFTMAXES = ("Softmax", "LogSoftmax")
RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


class Node(NamedTuple):
    """A checked operator. `label` names it in messages. An omitted input has an empty name."""

    op: str
    label: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]

    def unsupported(self) -> BadInput:
        return BadInput(f"the operator {self.label} is not supported here; use {SUPPORTED}")


def type_name(element_type: int) -> str:
    if element_type in FLOAT_TYPES:
        return FLOAT_TYPES[element_type]
    return str(onnx.TensorProto.DataType.Name(element_type)).lower()


def is_widening(source: str, target: str) -> bool:
    """Whether a cast between these float types goes to one with more bits."""
    return get_format(target).bits > get_format(source).bits


def read_tensor(proto: Any) -> Tensor:
    name = type_name(proto.data_type)
    if proto.data_type not in FLOAT_TYPES and name not in ("int32", "int64", "bool"):
        raise BadInput(f"tensor {proto.name[:40]!r} is {name}; only float models are read")
    tensor: Tensor = onnx.numpy_helper.to_array(proto)
    if name == "bfloat16":  # onnx 1.18 gives the bits as integers
        tensor = tensor.view(ml_dtypes.bfloat16)
    return tensor


def _read_node(proto: Any, context: Any) -> Node:
    """Refuse a node unless its operator, and each of its attributes, means what we take it to."""
    name = proto.name or next(iter(proto.output), "")
    label = f"{proto.op_type[:40]} ({name[:40]!r})"
    if proto.domain not in _DEFAULT_DOMAINS:
        raise BadInput(
            f"the operator {label} is of the domain {proto.domain[:40]!r}; only ONNX's own "
            "operators are read"
        )
    if proto.op_type not in _ATTRIBUTES:
        hint = "export the logits" if proto.op_type == "ArgMax" else f"use {SUPPORTED}"
        raise BadInput(f"the operator {label} is not supported; {hint}")
    for attribute in proto.attribute:
        if attribute.name not in _ATTRIBUTES[proto.op_type] or attribute.ref_attr_name:
            raise BadInput(f"the attribute {attribute.name[:40]!r} of {label} is not supported")
    proto.domain = ""
    try:
        onnx.checker.check_node(proto, context)
    except onnx.checker.ValidationError as error:
        raise BadInput(f"{label} is not valid ONNX: {str(error).splitlines()[0][:160]}") from None
    return Node(
        op=proto.op_type,
        label=label,
        inputs=list(proto.input),
        output=proto.output[0],
        attributes={
            attribute.name: onnx.helper.get_attribute_value(attribute)
            for attribute in proto.attribute
        },
    )


def _opset_version(model: Any) -> int:
    versions = {opset.version for opset in model.opset_import if opset.domain in _DEFAULT_DOMAINS}
    if len(versions) != 1:
        raise BadInput("the model must name one version of ONNX's own operators")
    (version,) = versions
    newest = onnx.defs.onnx_opset_version()
    if not _OLDEST_OPSET <= version <= newest:
        raise NotCovered(
            f"it has opset {version}; with this onnx package, {_OLDEST_OPSET} to {newest} are read"
        )
    return int(version)


def read_nodes(model: Any) -> list[Node]:
    """All nodes of the model's graph, checked."""
    opset = _opset_version(model)
    context = onnx.checker.C.CheckerContext()
    context.ir_version = onnx.IR_VERSION
    context.opset_imports = {"": opset}
    own_functions = {function.name for function in model.functions}
    nodes = []
    for proto in model.graph.node:
        if proto.op_type in own_functions:
            raise BadInput(
                f"{proto.op_type[:40]} is a function of the domain {proto.domain[:40]!r} that the "
                "model defines; inline it first, with onnx.inliner"
            )
        node = _read_node(proto, context)
        if node.op in SOFTMAXES:
            node.attributes.setdefault("axis", -1 if opset >= 13 else 1)
        nodes.append(node)
    return nodes
