"""An engine plug-in as its own process sees it: loaded by name, fed arrays, and watched."""

import inspect
import json
import time
from typing import Any

import numpy as np

from fpcheck.reference import Arithmetic, Layer, Network, get_activation
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.kernels import real_array
from fpcheck.targets.loading import import_object

BUILT_IN = {
    "reference": "fpcheck.reference:ReferenceEngine",
    "torch": "fpcheck.targets.frameworks.torch_engine:TorchEngine",
    "jax": "fpcheck.targets.frameworks.jax_engine:JaxEngine",
    "jax-jit": "fpcheck.targets.frameworks.jax_engine:JitEngine",
    "onnxruntime": "fpcheck.targets.frameworks.onnx_engine:OnnxRuntimeEngine",
}


def _plain(value: object) -> object:
    """For JSON: a declaration or a format as what it stands for."""
    if isinstance(value, Arithmetic):
        return value.as_dict()
    return list(value) if isinstance(value, set | frozenset) else str(value)


def _is_unchanged(was: Floats, now: Floats) -> bool:
    if was.shape != now.shape:
        return False
    return np.array_equal(was.view(np.int64), now.view(np.int64)) or bool(same_bits(was, now).all())


class HostedEngine:
    """`engine` is an ENGINE, or the object itself. A class is instantiated."""

    def __init__(self, engine: Any) -> None:
        if isinstance(engine, str):
            engine = import_object(BUILT_IN.get(engine, engine))
        self.engine = engine() if inspect.isclass(engine) else engine
        if not callable(getattr(self.engine, "forward", None)):
            raise TypeError("it has no method forward(network, x)")

    def describe(self) -> Message:
        facts = {
            key: getattr(self.engine, key, None) for key in ("formats", "activations", "arithmetic")
        }
        facts["has_backward"] = callable(getattr(self.engine, "backward", None))
        return json.loads(json.dumps(facts, default=_plain)), []

    def run(self, *arrays: Floats, direction: str, activation: str, format: str) -> Message:
        """`arrays` are x, any upstream gradient, and each layer's dense weights and bias."""
        x, upstream, *stored = arrays
        layers = list(map(Layer.from_dense, stored[::2], stored[1::2]))
        network = Network(get_activation(activation, format), layers)
        given = {"x": x} | ({"upstream": upstream} if direction == "backward" else {})
        copies = [it.copy() for it in given.values()]
        started = time.perf_counter()
        answer = getattr(self.engine, direction)(network, *copies)
        seconds = time.perf_counter() - started
        after = [*copies, *(it for layer in network.layers for it in (layer.dense(), layer.bias))]
        names = [*given, *["weights", "bias"] * network.depth]
        for name, was, now in zip(names, [*given.values(), *stored], after, strict=True):
            if not _is_unchanged(was, now):
                raise UserCodeFailed("meddled", f"changed the {name} that it was given")
        shape = (len(x), network.outputs) if direction == "forward" else x.shape
        return {"seconds": seconds}, [real_array(answer, shape)]
