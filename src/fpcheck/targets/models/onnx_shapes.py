"""The shapes that ONNX's reshaping operators give. None of them changes the order of entries."""

import math
from collections.abc import Sequence

from fpcheck.reference import BadInput
from fpcheck.targets.models.onnx_operators import Node, Tensor


def _flatten(shape: Sequence[int], axis: int) -> list[int]:
    return [math.prod(shape[:axis]), math.prod(shape[axis:])]


def _reshape(shape: Sequence[int], target: Sequence[int], allow_zero: bool) -> list[int]:
    """In the target, 0 keeps the size of that axis, and -1 stands for all that is left."""
    sizes = list(target)
    if not allow_zero:
        sizes = [shape[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if sizes.count(-1) == 1:
        product_of_others = -math.prod(sizes)
        rest = math.prod(shape) // product_of_others if product_of_others else 0
        sizes[sizes.index(-1)] = rest
    return sizes


def _unsqueeze(shape: Sequence[int], axes: Sequence[int]) -> list[int]:
    sizes = list(shape)
    new_rank = len(shape) + len(axes)
    for axis in sorted(axis % new_rank for axis in axes):
        sizes.insert(axis, 1)
    return sizes


def _squeeze(shape: Sequence[int], axes: Sequence[int]) -> list[int]:
    if not axes:
        return [size for size in shape if size != 1]
    dropped = {axis % len(shape) for axis in axes}
    return [size for axis, size in enumerate(shape) if axis not in dropped]


def reshaped(node: Node, shape: Sequence[int], operand: Tensor | None) -> tuple[int, ...]:
    """The shape after one of `RESHAPES`. `operand` is its second input, if it has one."""
    # Older opsets give the axes as an attribute, and newer ones as an input.
    argument = node.attributes.get("axes", []) if operand is None else operand.ravel().tolist()
    if node.op == "Flatten":
        sizes = _flatten(shape, node.attributes.get("axis", 1))
    elif node.op == "Reshape":
        sizes = _reshape(shape, argument, allow_zero=bool(node.attributes.get("allowzero")))
    elif node.op == "Unsqueeze":
        sizes = _unsqueeze(shape, argument)
    else:
        sizes = _squeeze(shape, argument)
    if math.prod(sizes) != math.prod(shape) or any(size < 1 for size in sizes):
        raise BadInput(
            f"{node.label} does not fit its input at every batch size that it may have; "
            "export with flatten(1) or x.size(0) in place of len(x), or with a fixed batch"
        )
    return tuple(sizes)
