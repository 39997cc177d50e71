"""Small ReLU classifiers, saved in the working folder as the model `m` and the inputs `x.npy`."""

import json
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from fpcheck.reference import Layer, Network, get_activation

_RNG = np.random.default_rng(0)
LAYERS = [
    (
        _RNG.normal(size=(outputs, inputs)).astype(np.float32),
        _RNG.normal(size=outputs).astype(np.float32),
    )
    for inputs, outputs in pairwise([4, 5, 5, 3])
]
X = _RNG.normal(size=(40, 4)).astype(np.float32)

needs_onnx = pytest.mark.skipif(not find_spec("onnx"), reason="needs the onnx extra")


def relu_network(layers, fmt="float32"):
    """Each of `layers` is a pair of weights and a bias."""
    dense = [Layer.from_dense(weights, bias) for weights, bias in layers]
    return Network(get_activation("relu", fmt), dense)


def save_state_dict(layers=LAYERS, names=("0", "2", "10"), changes=None):
    """`changes` are tensors to add or to replace, by their keys."""
    tensors = {}
    for name, (weights, bias) in zip(names, layers, strict=False):
        tensors[f"{name}.weight"] = weights
        tensors[f"{name}.bias"] = bias
    safetensors.numpy.save_file(tensors | (changes or {}), "m")
    np.save("x.npy", X)


def save_onnx_graph(product, last_operator=None, **gemm_attributes):
    """`LAYERS` after a Flatten. `product` is "Gemm", or "MatMul" for a MatMul and an Add."""
    import onnx
    from onnx import helper, numpy_helper

    nodes = [helper.make_node("Flatten", ["x"], ["flat"])]
    constants = []

    def append(operator, inputs, output, **attributes):
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(name, array):
        constants.append(numpy_helper.from_array(array, name))
        return name

    value = "flat"
    for index, (weights, bias) in enumerate(LAYERS):
        if index > 0:
            value = append("Relu", [value], f"relu{index}")
        b = constant(f"b{index}", bias)
        if product == "Gemm":
            w = constant(f"w{index}", weights)
            value = append("Gemm", [value, w, b], f"sum{index}", transB=1, **gemm_attributes)
        else:
            w = constant(f"w{index}", weights.T)
            value = append("MatMul", [value, w], f"product{index}")
            value = append("Add", [b, value], f"sum{index}")
    if last_operator:
        value = append(last_operator, [value], "last")

    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, None)
    y = helper.make_tensor_value_info(value, onnx.TensorProto.FLOAT, None)
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y], constants)), "m")
    np.save("x.npy", X.reshape(-1, 2, 2))


def saved_results():
    """What a command wrote with `--json out.json`."""
    return json.loads(Path("out.json").read_text())
