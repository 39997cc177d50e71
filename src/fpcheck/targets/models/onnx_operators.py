"""The ONNX operators that are read, their attributes, and their values on constants."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

from fpcheck.reference import BadInput, get_format
from fpcheck.reference.arrays import as_floats, same_bits

Tensor = NDArray[Any]

SUPPORTED = "Gemm, or MatMul and Add, with Relu between layers"
DEFAULT_DOMAINS = ("", "ai.onnx")
FLOAT_TYPES = {
    onnx.TensorProto.FLOAT16: "float16",
    onnx.TensorProto.BFLOAT16: "bfloat16",
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.DOUBLE: "float64",
}
_MOST_SHAPE_ENTRIES = 64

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
    **{name: set() for name in ("MatMul", "Add", "Relu", "Identity", "Slice", "Mul", "Div")},
}
RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


class Node(NamedTuple):
    """An operator that has been checked. `label` names it in messages; an input may be ""."""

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


def read_tensor(proto: Any) -> Tensor:
    name = type_name(proto.data_type)
    if proto.data_type not in FLOAT_TYPES and name not in ("int32", "int64", "bool"):
        raise BadInput(f"tensor {proto.name[:40]!r} is {name}; only float models are read")
    tensor: Tensor = onnx.numpy_helper.to_array(proto)
    if name == "bfloat16":  # onnx 1.18 gives the bits as integers
        tensor = tensor.view(ml_dtypes.bfloat16)
    return tensor


def read_node(proto: Any, context: Any) -> Node:
    """Refuse a node unless its operator, and each of its attributes, means what we take it to."""
    name = proto.name or next(iter(proto.output), "")
    label = f"{proto.op_type[:40]} ({name[:40]!r})"
    if proto.domain not in DEFAULT_DOMAINS:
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
    attributes = {item.name: onnx.helper.get_attribute_value(item) for item in proto.attribute}
    return Node(proto.op_type, label, list(proto.input), proto.output[0], attributes)


def _reshape_target(node: Node, shape: Sequence[int], target: list[int]) -> list[int]:
    if not node.attributes.get("allowzero"):
        target = [shape[axis] if size == 0 else size for axis, size in enumerate(target)]
    if target.count(-1) == 1:
        others = -math.prod(target)
        target[target.index(-1)] = math.prod(shape) // others if others else 0
    return target


def reshaped(node: Node, shape: Sequence[int], operand: Tensor | None) -> tuple[int, ...]:
    """The shape after one of `RESHAPES`. None of them changes the order of the entries."""
    numbers = node.attributes.get("axes") if operand is None else operand.ravel().tolist()
    if node.op == "Flatten":
        axis = node.attributes.get("axis", 1)
        result = [math.prod(shape[:axis]), math.prod(shape[axis:])]
    elif node.op == "Reshape":
        result = _reshape_target(node, shape, list(numbers or ()))
    elif node.op == "Unsqueeze":
        result = list(shape)
        for axis in sorted(axis % (len(shape) + len(numbers or ())) for axis in numbers or ()):
            result.insert(axis, 1)
    elif numbers:
        dropped = {axis % len(shape) for axis in numbers}
        result = [size for axis, size in enumerate(shape) if axis not in dropped]
    else:
        result = [size for size in shape if size != 1]
    if math.prod(result) != math.prod(shape) or min(result, default=1) < 1:
        raise BadInput(
            f"{node.label} does not fit its input at every batch size that it may have; "
            "export with flatten(1) or x.size(0) in place of len(x), or with a fixed batch"
        )
    return tuple(result)


def _constant(node: Node) -> Tensor:
    ((kind, value),) = node.attributes.items()
    if kind == "value":
        return read_tensor(value)
    return np.array(value, np.float32 if kind.startswith("value_float") else np.int64)


def _cast(node: Node, tensor: Tensor) -> Tensor:
    name = type_name(node.attributes["to"])
    if name in ("int32", "int64") and tensor.dtype.kind == "i":
        return tensor.astype(name)
    if name not in FLOAT_TYPES.values():
        raise BadInput(f"{node.label} casts to {name}; only float models are read")
    fmt, numbers = get_format(name), as_floats(tensor)
    rounded = fmt.round(numbers)
    rounded_twice = fmt.round(get_format("float32").round(numbers))
    if name != "float64" and not same_bits(rounded, rounded_twice).all():
        raise BadInput(
            f"the result of {node.label} depends on whether a runtime casts through float32; "
            f"store the weights in {name}"
        )
    return rounded.astype(fmt.dtype)


def _shape_arithmetic(node: Node, operands: list[Tensor | None]) -> Tensor:
    """An operator on the short lists of integers from which exporters compute a shape."""
    given = [operand for operand in operands if operand is not None]
    for operand in given:
        if operand.dtype.kind != "i" or operand.ndim > 1 or operand.size > _MOST_SHAPE_ENTRIES:
            raise node.unsupported()
    if node.op == "Concat":
        return np.concatenate(given)
    if node.op == "Gather":
        return np.asarray(given[0][given[1]])
    if node.op == "Mul":
        return np.asarray(given[0] * given[1])
    if node.op == "Div" and (given[0] >= 0).all() and (given[1] > 0).all():
        return np.asarray(given[0] // given[1])
    if node.op == "ReduceProd" and not node.attributes.get("noop_with_empty_axes"):
        return np.asarray(given[0].prod(keepdims=bool(node.attributes.get("keepdims", 1))))
    if node.op == "Slice":
        step = operands[4].item() if len(operands) == 5 and operands[4] is not None else 1
        return given[0][given[1].item() : given[2].item() : step]
    raise node.unsupported()


def fold(node: Node, operands: list[Tensor | None]) -> Tensor:
    """The value of an operator whose inputs are all constants. An omitted input is None."""
    if node.op == "Constant":
        return _constant(node)
    first, second, *_ = *operands, None
    assert first is not None  # the checker requires it
    if node.op == "Identity":
        return first
    if node.op == "Transpose":
        return first.transpose(node.attributes.get("perm"))
    if node.op == "Cast":
        return _cast(node, first)
    if node.op in RESHAPES:
        return first.reshape(reshaped(node, first.shape, second))
    return _shape_arithmetic(node, operands)
