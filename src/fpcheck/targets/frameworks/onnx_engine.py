"""ONNX Runtime on the CPU. It has no backward pass."""

from typing import Any

import onnxruntime

from fpcheck.reference import Network
from fpcheck.reference.arrays import Floats
from fpcheck.targets.frameworks import declaration
from fpcheck.targets.frameworks.onnx_export import OPERATORS, to_onnx


class OnnxRuntimeEngine:
    """It runs float16 models in float32, and rounds only at the end."""

    formats = ("float16", "float32")
    activations = tuple(OPERATORS)
    arithmetic = declaration(formats) | declaration(("float16",), excess_precision=True)

    def forward(self, network: Network, x: Floats) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = to_onnx(network).SerializeToString()
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        return session.run(["y"], {"x": x.astype(network.format.dtype)})[0]
