"""The linear layers of an ONNX graph that is one chain of Gemm, or MatMul and Add, with Relu."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from fpcheck.hosts.loading import describe
from fpcheck.reference import BadInput, FpcheckError
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.robustness.certificates import require_small

_SUPPORTED = "Gemm, or MatMul and Add, with Relu between layers"


def _options(node: Any) -> dict[str, Any]:
    return {it.name: onnx.helper.get_attribute_value(it) for it in node.attribute}


def _fold(node: Any, constants: dict[str, Floats]) -> Floats | None:
    """The value of an operator that only restates a constant."""
    if node.op_type == "Constant":
        (value,) = _options(node).values()
        is_tensor = isinstance(value, onnx.TensorProto)
        return as_floats(onnx.numpy_helper.to_array(value) if is_tensor else value)
    if node.op_type in ("Identity", "Transpose") and node.input[0] in constants:
        value = constants[node.input[0]]
        return value if node.op_type == "Identity" else value.transpose(_options(node).get("perm"))
    return None


class _Chain:
    def __init__(self, constants: dict[str, Floats], start: str) -> None:
        self.constants, self.end, self.last = constants, start, "Relu"
        self.linears: list[tuple[str, Floats, Floats | None]] = []
        self.adds_apart = False

    def take(self, node: Any) -> None:
        op, names = node.op_type, [it for it in node.input if it]
        where = f"{op[:40]} ({(node.name or node.output[0])[:40]!r})"
        is_idle = op == "Identity" or (op in ("Flatten", "Reshape") and not self.linears)
        if node.domain not in ("", "ai.onnx") or not (
            is_idle or op in ("Gemm", "MatMul", "Add", "Relu")
        ):
            hint = "; export the logits" * ("Softmax" in op)
            raise BadInput(f"the operator {where} is not supported; use {_SUPPORTED}{hint}")
        names = names[::-1] if op == "Add" and names[-1] == self.end else names
        if names[0] != self.end or any(it not in self.constants for it in names[1:]):
            raise BadInput(f"{where} does not join the chain's last result with constants alone")
        operands, self.end = [self.constants[it] for it in names[1:]], node.output[0]
        if is_idle:
            return
        if (op in ("Gemm", "MatMul")) != (self.last == "Relu") or (
            op == "Add" and self._has_bias()
        ):
            after = self.last if self.linears else "the input"
            raise BadInput(f"{where} follows {after}; use {_SUPPORTED}")
        if op == "Add":
            self._set_bias(operands[0])
            self.adds_apart |= bool(operands[0].any())
        elif op != "Relu":
            self._add_linear(where, _options(node), *operands)
        self.last = op

    def _has_bias(self) -> bool:
        return self.linears[-1][2] is not None

    def _set_bias(self, bias: Floats) -> None:
        name, weights, _ = self.linears[-1]
        row = bias.ravel() if bias.ndim and bias.shape[-1] == bias.size else bias
        self.linears[-1] = (
            name,
            weights,
            np.full(len(weights), row.item()) if row.size == 1 else row,
        )

    def _add_linear(
        self, where: str, options: dict[str, Any], weights: Floats, bias: Floats | None = None
    ) -> None:
        scales = options.get("alpha", 1), 1 if bias is None else options.get("beta", 1)
        if options.get("transA") or scales != (1, 1):
            raise BadInput(f"{where} is supported only with alpha = beta = 1 and transA = 0")
        self.linears.append((where, weights if options.get("transB") else weights.T, None))
        if bias is not None:
            self._set_bias(bias)


def _read(path: Path) -> _Chain:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    graph = model.graph
    if not graph.node:
        raise BadInput("neither a safetensors file nor an ONNX graph with operators")
    require_small([(1, 1), *((math.prod(it.dims), 1) for it in graph.initializer)])
    onnx.load_external_data_for_model(model, str(path.parent))
    constants = {it.name: as_floats(onnx.numpy_helper.to_array(it)) for it in graph.initializer}
    inputs = [it.name for it in graph.input if it.name not in constants]
    if (len(inputs), len(graph.output)) != (1, 1):
        raise BadInput("the graph must have one input and one output")
    chain = _Chain(constants, inputs[0])
    for node in graph.node:
        if (value := _fold(node, constants)) is None:
            chain.take(node)
        else:
            constants[node.output[0]] = value
    if chain.end != graph.output[0].name or chain.last == "Relu":
        raise BadInput("the graph's output must be the logits of its last linear layer")
    return chain


def read_linears(path: Path) -> tuple[list[tuple[str, Floats, Floats | None]], bool]:
    """Each layer's name, weights (out, in) and bias; and whether an Add holds some bias."""
    try:
        chain = _read(path)
    except (FpcheckError, MemoryError):
        raise
    except Exception as error:  # protobuf and onnx raise many kinds
        raise BadInput(f"neither safetensors nor a whole ONNX model ({describe(error)})") from None
    return chain.linears, chain.adds_apart
