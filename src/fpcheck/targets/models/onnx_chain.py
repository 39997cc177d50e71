"""Following an ONNX graph's input, node by node, through a chain of linear layers and Relus."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fpcheck.reference import BadInput
from fpcheck.targets.models.linear_layers import Linear, require_dense
from fpcheck.targets.models.onnx_constants import Constants, are_constants, can_fold, fold, operand
from fpcheck.targets.models.onnx_operators import (
    FLOAT_TYPES,
    PRODUCTS,
    RESHAPES,
    SOFTMAXES,
    SUPPORTED,
    Node,
    Tensor,
    is_widening,
    type_name,
)
from fpcheck.targets.models.onnx_shapes import reshaped

# Stands for a batch of any size. No graph names this prime, so only a reshape that is right for
# every size fits it.
ANY_BATCH = 2**31 - 1


def linear_without_bias(node: Node, weights: Tensor) -> Linear:
    """The layer of a Gemm or a MatMul."""
    has_bias = len(node.inputs) > 2 and bool(node.inputs[2])
    scales_product = node.attributes.get("alpha", 1) != 1
    scales_bias = has_bias and node.attributes.get("beta", 1) != 1
    if scales_product or scales_bias or node.attributes.get("transA"):
        raise BadInput(f"{node.label} is supported only with alpha = beta = 1 and transA = 0")
    if not node.attributes.get("transB"):
        weights = weights.T
    linear = Linear(name=node.label, weights=weights, bias=None)
    require_dense(linear)
    return linear


def _size_text(size: int) -> str:
    """A size for a message, with n for `ANY_BATCH`."""
    if size == ANY_BATCH:
        return "n"
    if size % ANY_BATCH == 0:
        return f"{size // ANY_BATCH}n"
    return str(size)


@dataclass(kw_only=True)
class Chain:
    """The layers that the input has passed so far, and the value that it has become."""

    value_name: str
    shape: tuple[int, ...]
    element_type: str
    batch: int
    input_shape: tuple[int, ...] | None  # of one input, if the graph declares all of it

    linears: list[Linear] = field(default_factory=list)
    last_operator: str | None = None  # of those that compute something; None at the input
    layer_type: str | None = None
    final_softmax: str | None = None
    rounds_before_bias: bool = False
    casts_inputs: bool = False

    def follow(self, nodes: Sequence[Node], stored_constants: Constants) -> None:
        """Go through `nodes`, which are those that depend on the input or on a shape."""
        constants = dict(stored_constants)
        shapes = {name: tensor.shape for name, tensor in constants.items()}
        shapes[self.value_name] = self.shape
        for node in nodes:
            if node.op == "Shape" and node.inputs[0] in shapes:
                axes = slice(node.attributes.get("start"), node.attributes.get("end"))
                constants[node.output] = np.array(shapes[node.inputs[0]][axes], np.int64)
            elif can_fold(node, constants):
                constants[node.output] = fold(node, constants)
                if constants[node.output].dtype.kind != "i":
                    raise BadInput(
                        f"{node.label} makes numbers that depend on the shape of a tensor"
                    )
            else:
                self._apply(node, constants)
                shapes[self.value_name] = self.shape

    def require_rows(self, width: int, reader: str) -> None:
        """Each input of the batch must be one row of this width."""
        if self.shape[-1:] != (width,) or math.prod(self.shape) != self.batch * width:
            batch = "n" if self.batch == ANY_BATCH else self.batch
            raise BadInput(
                f"{reader} needs one row of {width} for each input, but for a batch of {batch} "
                f"it is given the shape ({', '.join(map(_size_text, self.shape))})"
            )

    def _apply(self, node: Node, constants: Constants) -> None:
        if node.op == "Add" and node.inputs[1] == self.value_name:  # the bias stands first
            node = node._replace(inputs=node.inputs[::-1])
        if node.inputs[0] != self.value_name or not are_constants(node.inputs[1:], constants):
            raise BadInput(
                f"{node.label} does not join the chain's last result with constants alone"
            )
        second_input, third_input = operand(node, 1, constants), operand(node, 2, constants)
        if node.op in PRODUCTS and second_input is not None:
            self._multiply(node, weights=second_input, bias=third_input)
        elif node.op == "Add" and second_input is not None:
            self._add(node, bias=second_input)
        elif node.op == "Relu":
            self._advance(node, may_follow=[*PRODUCTS, "Add"])
        elif node.op in SOFTMAXES:
            self._softmax(node)
        elif node.op == "Cast":
            self._cast(node)
        elif node.op in RESHAPES:
            self.shape = reshaped(node, self.shape, second_input)
        elif node.op == "Dropout":
            if third_input is not None and third_input.any():
                raise BadInput(f"{node.label} is in training mode; export the model for inference")
        elif node.op != "Identity":
            raise node.unsupported()
        self.value_name = node.output

    def _advance(self, node: Node, may_follow: Sequence[str | None]) -> None:
        """Make the node the last operator, if it may follow the one before."""
        if self.last_operator not in may_follow:
            before = self.last_operator or "the input"
            raise BadInput(f"{node.label} follows {before}; use {SUPPORTED}")
        self.last_operator = node.op

    def _require_one_type(self, node: Node, tensor: Tensor) -> None:
        if self.layer_type is None:
            self.layer_type = self.element_type
        types = {tensor.dtype.name, self.element_type, self.layer_type}
        if len(types) > 1:
            raise BadInput(
                f"{node.label} mixes {' and '.join(sorted(types))}; all layers must have one type"
            )

    def _multiply(self, node: Node, weights: Tensor, bias: Tensor | None) -> None:
        self._advance(node, may_follow=[None, "Relu"])
        self._require_one_type(node, weights)
        linear = linear_without_bias(node, weights)
        outputs, inputs = linear.weights.shape
        self.require_rows(inputs, node.label)
        if node.op == "Gemm" and len(self.shape) != 2:
            raise BadInput(f"{node.label} needs a matrix, but is given {len(self.shape)} axes")
        self.shape = (*self.shape[:-1], outputs)
        self.linears.append(linear)
        if bias is not None:
            self._set_bias(node, bias)

    def _add(self, node: Node, bias: Tensor) -> None:
        self._advance(node, may_follow=PRODUCTS)
        self._set_bias(node, bias)
        if bias.any():
            self.rounds_before_bias = True

    def _set_bias(self, node: Node, bias: Tensor) -> None:
        linear = self.linears[-1]
        units = len(linear.weights)
        if linear.bias is not None:
            raise BadInput(f"{node.label} adds a second bias to {linear.name}")
        self._require_one_type(node, bias)
        self.require_rows(units, node.label)
        if bias.size != 1 and not (bias.size == units == bias.shape[-1]):
            raise BadInput(f"{linear.name} has {units} units but a bias of shape {bias.shape}")
        axes_from_broadcasting = (1,) * (bias.ndim - len(self.shape))
        self.shape = axes_from_broadcasting + self.shape
        self.linears[-1] = linear._replace(bias=np.broadcast_to(bias.ravel(), units))

    def _softmax(self, node: Node) -> None:
        self._advance(node, may_follow=[*PRODUCTS, "Add"])
        self.require_rows(len(self.linears[-1].weights), node.label)
        axis = node.attributes["axis"]
        if axis not in (-1, len(self.shape) - 1):
            raise BadInput(f"{node.label} is taken over axis {axis}, and not over the classes")
        self.final_softmax = node.op

    def _cast(self, node: Node) -> None:
        """Only the inputs may be rounded, and only once."""
        source, target = self.element_type, type_name(node.attributes["to"])
        if source == target:
            return
        if target not in FLOAT_TYPES.values():
            raise BadInput(f"{node.label} casts to {target}; only float models are read")
        if self.casts_inputs and not self.linears:
            raise BadInput(f"{node.label} casts inputs that were rounded to {source} before")
        if not is_widening(source, target):
            if self.linears:
                raise BadInput(f"{node.label} rounds the results of a layer to {target}")
            self.casts_inputs = True
        self.element_type = target
