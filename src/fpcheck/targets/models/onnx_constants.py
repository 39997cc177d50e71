"""Constant folding: the values of the ONNX operators whose inputs are all constants."""

from collections.abc import Sequence

import numpy as np

from fpcheck.reference import BadInput, get_format
from fpcheck.reference.arrays import as_floats, same_bits
from fpcheck.targets.models.onnx_operators import (
    FLOAT_TYPES,
    RESHAPES,
    Node,
    Tensor,
    read_tensor,
    type_name,
)
from fpcheck.targets.models.onnx_shapes import reshaped

Constants = dict[str, Tensor]  # by the name of the value

_MOST_SHAPE_ENTRIES = 64


def are_constants(names: Sequence[str], constants: Constants) -> bool:
    """Whether each of these inputs is a constant, or is omitted."""
    return all(name in constants for name in names if name)


def operand(node: Node, index: int, constants: Constants) -> Tensor | None:
    """The constant that is the node's input at `index`, or None if that input is omitted."""
    if index >= len(node.inputs):
        return None
    return constants.get(node.inputs[index])


def _constant(node: Node) -> Tensor:
    ((attribute, value),) = node.attributes.items()
    if attribute == "value":
        return read_tensor(value)
    if attribute in ("value_float", "value_floats"):
        return np.array(value, np.float32)
    return np.array(value, np.int64)


def _cast(node: Node, tensor: Tensor) -> Tensor:
    target = type_name(node.attributes["to"])
    if target in ("int32", "int64") and tensor.dtype.kind == "i":
        return tensor.astype(target)
    if target not in FLOAT_TYPES.values():
        raise BadInput(f"{node.label} casts to {target}; only float models are read")
    fmt = get_format(target)
    numbers = as_floats(tensor)
    rounded = fmt.round(numbers)
    rounded_twice = fmt.round(get_format("float32").round(numbers))
    if target != "float64" and not same_bits(rounded, rounded_twice).all():
        raise BadInput(
            f"the result of {node.label} depends on whether a runtime casts through float32; "
            f"store the weights in {target}"
        )
    return rounded.astype(fmt.dtype)


def _is_like_a_shape(tensor: Tensor) -> bool:
    return tensor.dtype.kind == "i" and tensor.ndim <= 1 and tensor.size <= _MOST_SHAPE_ENTRIES


def _shape_arithmetic(node: Node, constants: Constants) -> Tensor:
    """An operator on the short lists of integers from which exporters compute a shape."""
    operands = [constants[name] for name in node.inputs if name in constants]
    if not all(map(_is_like_a_shape, operands)):
        raise node.unsupported()
    if node.op == "Concat":
        return np.concatenate(operands)
    if node.op == "Gather":
        sizes, indices = operands
        return np.asarray(sizes[indices])
    if node.op == "Mul":
        left, right = operands
        return np.asarray(left * right)
    if node.op == "Div":
        dividend, divisor = operands
        if (dividend >= 0).all() and (divisor > 0).all():  # then flooring is ONNX's truncating
            return np.asarray(dividend // divisor)
    if node.op == "ReduceProd" and not node.attributes.get("noop_with_empty_axes"):
        return np.asarray(operands[0].prod(keepdims=bool(node.attributes.get("keepdims", 1))))
    if node.op == "Slice":
        sizes, start, end = operands[:3]
        step = operand(node, 4, constants)
        return sizes[start.item() : end.item() : 1 if step is None else step.item()]
    raise node.unsupported()


def can_fold(node: Node, constants: Constants) -> bool:
    """Whether `fold` takes the node. A Shape is left to the code that follows shapes."""
    return node.op != "Shape" and are_constants(node.inputs, constants)


def fold(node: Node, constants: Constants) -> Tensor:
    """The value of an operator whose inputs are all constants."""
    if node.op == "Constant":
        return _constant(node)
    tensor = constants[node.inputs[0]]
    if node.op == "Identity":
        return tensor
    if node.op == "Transpose":
        return tensor.transpose(node.attributes.get("perm"))
    if node.op == "Cast":
        return _cast(node, tensor)
    if node.op in RESHAPES:
        return tensor.reshape(reshaped(node, tensor.shape, operand(node, 1, constants)))
    return _shape_arithmetic(node, constants)
