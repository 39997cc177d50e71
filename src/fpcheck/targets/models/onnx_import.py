"""An ONNX graph that is one chain of linear layers with Relu between them, as a network."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from fpcheck.reference import BadInput, FpcheckError, NotCovered, get_format
from fpcheck.reference.robustness.certificates import require_small
from fpcheck.targets.loading import describe
from fpcheck.targets.models.onnx_operators import (
    DEFAULT_DOMAINS,
    FLOAT_TYPES,
    RESHAPES,
    SUPPORTED,
    Node,
    Tensor,
    fold,
    read_node,
    read_tensor,
    reshaped,
    type_name,
)
from fpcheck.targets.models.stored import Linear, StoredModel, relu_network, require_dense

_ANY_BATCH = 2**31 - 1  # a prime that no graph names, so only a reshape for every size fits it


def _is_widening(source: str, target: str) -> bool:
    return get_format(target).bits > get_format(source).bits


def _linear(node: Node, weights: Tensor) -> Linear:
    """A Gemm or a MatMul, without its bias."""
    has_bias = len(node.inputs) > 2 and bool(node.inputs[2])
    is_scaled = node.attributes.get("alpha", 1) != 1
    if has_bias and node.attributes.get("beta", 1) != 1:
        is_scaled = True
    if is_scaled or node.attributes.get("transA"):
        raise BadInput(f"{node.label} is supported only with alpha = beta = 1 and transA = 0")
    linear = Linear(node.label, weights if node.attributes.get("transB") else weights.T, None)
    require_dense(linear)
    return linear


class _Chain:
    """Follows the input through the graph, with the name, shape and type of its latest value."""

    def __init__(self, name: str, shape: tuple[int, ...], batch: int, element_type: str) -> None:
        self.name, self.shape, self.batch, self.element_type = name, shape, batch, element_type
        self.linears: list[Linear] = []
        self.last_step = "the input"  # or the last operator that computed something
        self.layer_type: str | None = None
        self.final_softmax: str | None = None
        self.rounds_before_bias = False
        self.casts_inputs = False

    def take(self, node: Node, constants: dict[str, Tensor]) -> None:
        names = node.inputs
        if node.op == "Add" and names[1] == self.name:
            names = names[::-1]
        if names[0] != self.name or any(name and name not in constants for name in names[1:]):
            raise BadInput(
                f"{node.label} does not join the chain's last result with constants alone"
            )
        operands = [constants.get(name) for name in names[1:]]
        first, second, *_ = *operands, None, None
        if node.op in ("Gemm", "MatMul") and first is not None:
            self._multiply(node, first, second)
        elif node.op == "Add" and first is not None:
            self._require_after(node, "Gemm", "MatMul")
            self._add_bias(node, first)
            self.rounds_before_bias |= bool(first.any())
        elif node.op == "Relu":
            self._require_after(node, "Gemm", "MatMul", "Add")
        elif node.op in ("Softmax", "LogSoftmax"):
            self._softmax(node)
        elif node.op == "Cast":
            self._cast(node)
        elif node.op in RESHAPES:
            self.shape = reshaped(node, self.shape, first)
        elif node.op == "Dropout":
            if second is not None and second.any():
                raise BadInput(f"{node.label} is in training mode; export the model for inference")
        elif node.op != "Identity":
            raise node.unsupported()
        self.name = node.output

    def _require_after(self, node: Node, *steps: str) -> None:
        if self.last_step not in steps:
            raise BadInput(f"{node.label} follows {self.last_step}; use {SUPPORTED}")
        self.last_step = node.op

    def _require_type(self, node: Node, tensor: Tensor) -> None:
        self.layer_type = self.layer_type or self.element_type
        types = {tensor.dtype.name, self.element_type, self.layer_type}
        if len(types) > 1:
            raise BadInput(
                f"{node.label} mixes {' and '.join(sorted(types))}; all layers must have one type"
            )

    def require_rows(self, width: int, reader: str) -> None:
        """Each input of the batch must be one row of this width."""
        if self.shape[-1:] != (width,) or math.prod(self.shape) != self.batch * width:
            sizes = [str(size) for size in self.shape]
            for axis, size in enumerate(self.shape):
                if size % _ANY_BATCH == 0:
                    sizes[axis] = "n" if size == _ANY_BATCH else f"{size // _ANY_BATCH}n"
            batch = "n" if self.batch == _ANY_BATCH else self.batch
            raise BadInput(
                f"{reader} needs one row of {width} for each input, but for a batch of {batch} "
                f"it is given the shape ({', '.join(sizes)})"
            )

    def _multiply(self, node: Node, weights: Tensor, bias: Tensor | None) -> None:
        self._require_after(node, "the input", "Relu")
        self._require_type(node, weights)
        linear = _linear(node, weights)
        outputs, inputs = linear.weights.shape
        self.require_rows(inputs, node.label)
        if node.op == "Gemm" and len(self.shape) != 2:
            raise BadInput(f"{node.label} needs a matrix, but is given {len(self.shape)} axes")
        self.shape = (*self.shape[:-1], outputs)
        self.linears.append(linear)
        if bias is not None:
            self._add_bias(node, bias)

    def _add_bias(self, node: Node, bias: Tensor) -> None:
        linear = self.linears[-1]
        units = len(linear.weights)
        if linear.bias is not None:
            raise BadInput(f"{node.label} adds a second bias to {linear.name}")
        self._require_type(node, bias)
        self.require_rows(units, node.label)
        if bias.size != 1 and not (bias.size == units == bias.shape[-1]):
            raise BadInput(f"{linear.name} has {units} units but a bias of shape {bias.shape}")
        self.shape = (1,) * (bias.ndim - len(self.shape)) + self.shape
        self.linears[-1] = linear._replace(bias=np.broadcast_to(bias.ravel(), units))

    def _softmax(self, node: Node) -> None:
        self._require_after(node, "Gemm", "MatMul", "Add")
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
        if not _is_widening(source, target):
            if self.linears:
                raise BadInput(f"{node.label} rounds the results of a layer to {target}")
            self.casts_inputs = True
        self.element_type = target


def _read_nodes(model: Any) -> list[Node]:
    versions = {item.version for item in model.opset_import if item.domain in DEFAULT_DOMAINS}
    if len(versions) != 1:
        raise BadInput("the model must name one version of ONNX's own operators")
    opset = versions.pop()
    if not 7 <= opset <= onnx.defs.onnx_opset_version():
        raise NotCovered(
            f"it has opset {opset}; with this onnx package, 7 to "
            f"{onnx.defs.onnx_opset_version()} are read"
        )
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": opset}
    functions = {function.name for function in model.functions}
    nodes = []
    for proto in model.graph.node:
        if proto.op_type in functions:
            raise BadInput(
                f"{proto.op_type[:40]} is a function of the domain {proto.domain[:40]!r} that the "
                "model defines; inline it first, with onnx.inliner"
            )
        node = read_node(proto, context)
        if node.op in ("Softmax", "LogSoftmax"):
            node.attributes.setdefault("axis", -1 if opset >= 13 else 1)
        nodes.append(node)
    return nodes


def _require_distinct_names(graph: Any, input_name: str) -> None:
    names = [input_name, *(tensor.name for tensor in graph.initializer)]
    names += [name for node in graph.node for name in node.output if name]
    seen = set()
    for name in names:
        if name in seen:
            raise BadInput(f"the graph defines the value {name[:40]!r} twice")
        seen.add(name)


def _try_to_fold(node: Node, constants: dict[str, Tensor]) -> bool:
    """Add the node's value to the constants, if it has no other input."""
    if node.op == "Shape" or any(name and name not in constants for name in node.inputs):
        return False
    constants[node.output] = fold(node, [constants.get(name) for name in node.inputs])
    return True


def _first_width(nodes: Sequence[Node], constants: dict[str, Tensor]) -> int:
    for node in nodes:
        if node.op in ("Gemm", "MatMul"):
            if node.inputs[1] not in constants:
                raise BadInput(f"the second input of {node.label} must be constant weights")
            return int(_linear(node, constants[node.inputs[1]]).weights.shape[1])
    raise BadInput("it holds no linear layer")


def _start(value: Any, width: int, open_batch: int) -> tuple[_Chain, tuple[int, ...] | None]:
    """The chain at the graph's input, and the shape of one input if all of it is declared.

    `open_batch` is the batch size to take where the graph fixes none.
    """
    tensor = value.type.tensor_type
    element_type = type_name(tensor.elem_type)
    if tensor.elem_type not in FLOAT_TYPES:
        raise BadInput(f"the model's input is {element_type}; only float models are read")
    sizes = [max(axis.dim_value, 0) for axis in tensor.shape.dim]  # 0 where it may vary
    if not sizes:
        return _Chain(value.name, (open_batch, width), open_batch, element_type), None
    if math.prod(sizes) == width:  # the whole tensor is one input
        one_input = sizes[1:] if sizes[0] == 1 else sizes
        return _Chain(value.name, tuple(sizes), 1, element_type), tuple(one_input)
    batch, one_input = sizes[0] or open_batch, sizes[1:]
    declared = tuple(one_input) if all(one_input) else None
    if declared is None:  # the varying axes must hold what the first layer takes
        fixed = math.prod(size for size in one_input if size)
        last_varying = max(axis for axis, size in enumerate(one_input) if not size)
        one_input = [size or 1 for size in one_input]
        one_input[last_varying] = max(width // fixed, 1)
    return _Chain(value.name, (batch, *one_input), batch, element_type), declared


def _follow(chain: _Chain, nodes: Sequence[Node], constants: dict[str, Tensor]) -> None:
    """`nodes` are those that depend on the input or on a shape."""
    shapes = {name: tensor.shape for name, tensor in constants.items()} | {chain.name: chain.shape}
    for node in nodes:
        if node.op == "Shape" and node.inputs[0] in shapes:
            axes = slice(node.attributes.get("start"), node.attributes.get("end"))
            constants[node.output] = np.array(shapes[node.inputs[0]][axes], np.int64)
        elif _try_to_fold(node, constants):
            if constants[node.output].dtype.kind != "i":
                raise BadInput(f"{node.label} makes numbers that depend on the shape of a tensor")
        else:
            chain.take(node, constants)
            shapes[chain.name] = chain.shape


def _require_logits(chain: _Chain, output: Any) -> None:
    if chain.name != output.name or chain.last_step in ("Relu", "the input"):
        raise BadInput("the graph's output must be the logits of its last linear layer")
    chain.require_rows(len(chain.linears[-1].weights), "the graph's output")
    declared = output.type.tensor_type.elem_type
    if declared and type_name(declared) != chain.element_type:
        raise BadInput(
            f"the graph's output is declared as {type_name(declared)}, but is {chain.element_type}"
        )


def _trace(
    nodes: Sequence[Node], constants: dict[str, Tensor], source: Any, output: Any, open_batch: int
) -> tuple[_Chain, tuple[int, ...] | None]:
    """The whole chain, and the shape of one input if all of it is declared."""
    chain, input_shape = _start(source, _first_width(nodes, constants), open_batch)
    _follow(chain, nodes, dict(constants))
    _require_logits(chain, output)
    return chain, input_shape


def _read(path: Path) -> StoredModel:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    graph = model.graph
    if not graph.node:
        raise BadInput("neither a safetensors file nor an ONNX graph with operators")
    if graph.sparse_initializer:
        raise BadInput("sparse initializers are not supported")
    require_small([(1, 1), *((math.prod(tensor.dims), 1) for tensor in graph.initializer)])
    onnx.load_external_data_for_model(model, str(path.parent))
    nodes = _read_nodes(model)
    constants = {tensor.name: read_tensor(tensor) for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in constants]
    if (len(inputs), len(graph.output)) != (1, 1):
        raise BadInput(
            f"the graph must have one input and one output, not {len(inputs)} and "
            f"{len(graph.output)}"
        )
    _require_distinct_names(graph, inputs[0].name)
    nodes = [node for node in nodes if not _try_to_fold(node, constants)]
    assumptions = []
    try:
        chain, input_shape = _trace(nodes, constants, inputs[0], graph.output[0], _ANY_BATCH)
    except BadInput as refusal:  # x.view(1, -1) is right for a batch of one
        try:
            chain, input_shape = _trace(nodes, constants, inputs[0], graph.output[0], 1)
        except BadInput:
            raise refusal from None
        assumptions.append("The graph is given one input at a time; it does not fit a batch.")
    if len(graph.input) > 1:
        assumptions.append(
            "Weights that are also inputs of the graph keep their stored values; nobody feeds them."
        )
    warnings = []
    input_type = type_name(inputs[0].type.tensor_type.elem_type)
    layer_type = chain.linears[0].weights.dtype.name
    if _is_widening(input_type, layer_type):
        warnings.append(
            f"The graph takes {input_type} inputs and widens them. A cast of inputs to "
            f"{input_type} is not covered, unless that is the --format."
        )
    return StoredModel(
        relu_network(chain.linears),
        formats=(layer_type,),
        assumptions=assumptions,
        warnings=warnings,
        input_shape=input_shape,
        final_softmax=chain.final_softmax,
        rounds_before_bias=chain.rounds_before_bias,
        casts_inputs=chain.casts_inputs,
    )


def read_onnx(path: Path) -> StoredModel:
    """Refuses any graph that it does not understand in full."""
    try:
        return _read(path)
    except (FpcheckError, MemoryError):
        raise
    except Exception as error:  # protobuf and onnx raise many kinds
        raise BadInput(f"neither safetensors nor a whole ONNX model ({describe(error)})") from None
