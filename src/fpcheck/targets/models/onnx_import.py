"""An ONNX graph that is one chain of linear layers with Relu between them, as a network."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from fpcheck.reference import BadInput, FpcheckError
from fpcheck.reference.robustness.certificates import require_small
from fpcheck.targets.loading import describe
from fpcheck.targets.models.linear_layers import relu_network
from fpcheck.targets.models.onnx_chain import ANY_BATCH, Chain, linear_without_bias
from fpcheck.targets.models.onnx_constants import Constants, can_fold, fold
from fpcheck.targets.models.onnx_operators import (
    FLOAT_TYPES,
    PRODUCTS,
    Node,
    is_widening,
    read_nodes,
    read_tensor,
    type_name,
)
from fpcheck.targets.models.stored import StoredModel


class _Graph(NamedTuple):
    """A graph after constant folding. `input` and `output` are ONNX's declarations of them."""

    nodes: list[Node]
    constants: Constants
    input: Any
    output: Any


def _load(path: Path) -> Any:
    """The model with its weights, which are counted before any is read from another file."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.node:
        raise BadInput("neither a safetensors file nor an ONNX graph with operators")
    if model.graph.sparse_initializer:
        raise BadInput("sparse initializers are not supported")
    as_columns = [(math.prod(tensor.dims), 1) for tensor in model.graph.initializer]
    require_small([(1, 1), *as_columns])
    onnx.load_external_data_for_model(model, str(path.parent))
    return model


def _require_distinct_names(graph: Any, input_name: str) -> None:
    names = [input_name, *(tensor.name for tensor in graph.initializer)]
    names += [name for node in graph.node for name in node.output if name]
    seen = set()
    for name in names:
        if name in seen:
            raise BadInput(f"the graph defines the value {name[:40]!r} twice")
        seen.add(name)


def _folded_graph(model: Any) -> _Graph:
    nodes = read_nodes(model)
    constants = {tensor.name: read_tensor(tensor) for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    outputs = model.graph.output
    if len(inputs) != 1 or len(outputs) != 1:
        raise BadInput(
            f"the graph must have one input and one output, not {len(inputs)} and {len(outputs)}"
        )
    _require_distinct_names(model.graph, inputs[0].name)
    remaining = []
    for node in nodes:
        if can_fold(node, constants):
            constants[node.output] = fold(node, constants)
        else:
            remaining.append(node)
    return _Graph(nodes=remaining, constants=constants, input=inputs[0], output=outputs[0])


def _width_of_first_layer(graph: _Graph) -> int:
    for node in graph.nodes:
        if node.op in PRODUCTS:
            if node.inputs[1] not in graph.constants:
                raise BadInput(f"the second input of {node.label} must be constant weights")
            linear = linear_without_bias(node, graph.constants[node.inputs[1]])
            return int(linear.weights.shape[1])
    raise BadInput("it holds no linear layer")


def _fill_varying_axes(sizes: Sequence[int], width: int) -> list[int]:
    """Replace each 0 so that the product is `width`: the last takes it all, and the others 1."""
    filled = [size or 1 for size in sizes]
    last_varying = max(axis for axis, size in enumerate(sizes) if size == 0)
    filled[last_varying] = max(width // math.prod(filled), 1)
    return filled


def _chain_at_the_input(graph: _Graph, default_batch: int) -> Chain:
    """`default_batch` is the batch size to take where the graph fixes none."""
    width = _width_of_first_layer(graph)
    declaration = graph.input.type.tensor_type
    element_type = type_name(declaration.elem_type)
    if declaration.elem_type not in FLOAT_TYPES:
        raise BadInput(f"the model's input is {element_type}; only float models are read")

    sizes = [max(axis.dim_value, 0) for axis in declaration.shape.dim]  # 0 where it may vary
    input_shape = None
    if not sizes:  # no shape is declared
        batch = default_batch
        shape = [batch, width]
    elif math.prod(sizes) == width:  # the whole tensor is one input
        batch = 1
        shape = sizes
        input_shape = tuple(sizes[1:] if sizes[0] == 1 else sizes)
    elif all(sizes[1:]):
        batch = sizes[0] or default_batch
        shape = [batch, *sizes[1:]]
        input_shape = tuple(sizes[1:])
    else:
        batch = sizes[0] or default_batch
        shape = [batch, *_fill_varying_axes(sizes[1:], width)]
    return Chain(
        value_name=graph.input.name,
        shape=tuple(shape),
        element_type=element_type,
        batch=batch,
        input_shape=input_shape,
    )


def _require_logits(chain: Chain, output: Any) -> None:
    if chain.value_name != output.name or chain.last_operator in (None, "Relu"):
        raise BadInput("the graph's output must be the logits of its last linear layer")
    chain.require_rows(len(chain.linears[-1].weights), "the graph's output")
    declared = output.type.tensor_type.elem_type
    if declared and type_name(declared) != chain.element_type:
        raise BadInput(
            f"the graph's output is declared as {type_name(declared)}, but is {chain.element_type}"
        )


def _trace(graph: _Graph, default_batch: int) -> Chain:
    chain = _chain_at_the_input(graph, default_batch)
    chain.follow(graph.nodes, graph.constants)
    _require_logits(chain, graph.output)
    return chain


def _trace_any_batch_or_one_input(graph: _Graph) -> tuple[Chain, list[str]]:
    """The whole chain, and what was assumed. A graph with x.view(1, -1) takes only one input."""
    try:
        return _trace(graph, ANY_BATCH), []
    except BadInput as first_refusal:
        try:
            chain = _trace(graph, default_batch=1)
        except BadInput:
            raise first_refusal from None
    return chain, ["The graph is given one input at a time; it does not fit a batch."]


def _read(path: Path) -> StoredModel:
    model = _load(path)
    graph = _folded_graph(model)
    chain, assumptions = _trace_any_batch_or_one_input(graph)
    if len(model.graph.input) > 1:
        assumptions.append(
            "Weights that are also inputs of the graph keep their stored values; nobody feeds them."
        )
    warnings = []
    input_type = type_name(graph.input.type.tensor_type.elem_type)
    layer_type = chain.linears[0].weights.dtype.name
    if is_widening(input_type, layer_type):
        warnings.append(
            f"The graph takes {input_type} inputs and widens them. A cast of inputs to "
            f"{input_type} is not covered, unless that is the --format."
        )
    return StoredModel(
        network=relu_network(chain.linears),
        formats=(layer_type,),
        assumptions=assumptions,
        warnings=warnings,
        input_shape=chain.input_shape,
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
