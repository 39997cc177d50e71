"""An engine plug-in as its worker process sees it: loaded by name, fed arrays, and timed."""

import inspect
import json
import time
from typing import Any, NamedTuple

from fpcheck.reference import Arithmetic, Layer, Network, get_activation
from fpcheck.reference.arrays import Floats
from fpcheck.targets.isolation import Message
from fpcheck.targets.kernels import real_array
from fpcheck.targets.loading import import_object
from fpcheck.targets.matmuls import require_unchanged


class BuiltIn(NamedTuple):
    """An engine that comes with fpcheck, and the extra that installs its framework."""

    location: str
    extra: str | None = None


_FRAMEWORKS = "fpcheck.targets.frameworks"
BUILT_IN = {
    "reference": BuiltIn("fpcheck.reference:ReferenceEngine"),
    "torch": BuiltIn(f"{_FRAMEWORKS}.torch_engine:TorchEngine", extra="torch"),
    "jax": BuiltIn(f"{_FRAMEWORKS}.jax_engine:JaxEngine", extra="jax"),
    "jax-jit": BuiltIn(f"{_FRAMEWORKS}.jax_engine:JitEngine", extra="jax"),
    "onnxruntime": BuiltIn(f"{_FRAMEWORKS}.onnx_engine:OnnxRuntimeEngine", extra="onnx"),
}


class LoadedEngine:
    """`engine` is a built-in's name, `module:object` or the object. A class is instantiated."""

    def __init__(self, engine: Any) -> None:
        if isinstance(engine, str):
            engine = import_object(BUILT_IN[engine].location if engine in BUILT_IN else engine)
        self.engine = engine() if inspect.isclass(engine) else engine
        if not callable(getattr(self.engine, "forward", None)):
            raise TypeError("it has no method forward(network, x)")

    def describe(self) -> Message:
        facts = {
            "formats": getattr(self.engine, "formats", None),
            "activations": getattr(self.engine, "activations", None),
            "arithmetic": getattr(self.engine, "arithmetic", None),
            "has_backward": callable(getattr(self.engine, "backward", None)),
        }
        return json.loads(json.dumps(facts, default=_as_json)), []

    def run(self, *arrays: Floats, direction: str, activation: str, format: str) -> Message:
        """`arrays` are x, the upstream gradient, and each layer's dense weights and bias.

        The reply has the `seconds` that the engine took, and its results.
        """
        x, upstream, *parameters = arrays
        dense_layers = list(zip(parameters[::2], parameters[1::2], strict=True))
        layers = [Layer.from_dense(weights, bias) for weights, bias in dense_layers]
        network = Network(get_activation(activation, format), layers)
        if direction == "forward":
            inputs, shape = {"x": x}, (len(x), network.outputs)
        else:
            inputs, shape = {"x": x, "upstream": upstream}, (len(x), network.inputs)
        copies = {name: array.copy() for name, array in inputs.items()}

        started = time.perf_counter()
        answer = getattr(self.engine, direction)(network, *copies.values())
        seconds = time.perf_counter() - started

        for name, array in inputs.items():
            require_unchanged(name, array, copies[name])
        for layer, (weights, bias) in zip(network.layers, dense_layers, strict=True):
            require_unchanged("weights", weights, layer.dense())
            require_unchanged("bias", bias, layer.bias)
        return {"seconds": seconds}, [real_array(answer, shape)]


def _as_json(value: object) -> object:
    """What stands for a declaration, a set or a format in JSON."""
    if isinstance(value, Arithmetic):
        return value.as_dict()
    if isinstance(value, set | frozenset):
        return list(value)
    return str(value)
