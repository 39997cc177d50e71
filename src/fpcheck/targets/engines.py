"""An engine plug-in as its worker process sees it: loaded by name, fed arrays, and timed."""

import inspect
import json
import time
from typing import Any, NamedTuple

from fpcheck.reference import Arithmetic, Layer, Network, get_activation
from fpcheck.reference.arrays import Floats
from fpcheck.targets.isolation import Message, UserCodeFailed
from fpcheck.targets.kernel_names import read_kernel_name
from fpcheck.targets.kernels import real_array
from fpcheck.targets.loading import import_object
from fpcheck.targets.matmuls import MatmulKernel, require_unchanged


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

_ATTRIBUTES = ("formats", "activations", "arithmetic")
_TAKES_NO_DEVICE = (
    "takes no device; that is for torch, jax and jax-jit, for their functions f(a, b), and for a "
    "class with the argument `device`"
)


def load_engine(engine: Any, device: str | None = None) -> "LoadedEngine | LoadedMatmul":
    """`engine` is a built-in's name, any other name of an engine or a function, or the object."""
    if isinstance(engine, str) and engine in BUILT_IN:
        return LoadedEngine(import_object(BUILT_IN[engine].location), device)
    target = engine
    if isinstance(engine, str):
        name = read_kernel_name(engine)
        if name.framework != "numpy" or not name.arguments.is_empty:
            return LoadedMatmul(engine, device)
        target = name.find()
    if _is_bare_function(target):
        return LoadedMatmul(engine, device)
    return LoadedEngine(target, device)


def _is_bare_function(target: Any) -> bool:
    """What has a method `forward` is an engine. A `torch.nn.Module` is named with `torch:`."""
    if hasattr(target, "forward"):
        return False
    if inspect.isclass(target):
        return any("__call__" in vars(base) for base in target.__mro__)
    if not inspect.isfunction(target):  # compiled code may have no signature
        return callable(target)
    try:
        inspect.signature(target, follow_wrapped=False).bind("a", "b")
    except TypeError:
        return False
    return True


def facts_of(engine: Any, **more: Any) -> Message:
    stated = {name: getattr(engine, name, None) for name in _ATTRIBUTES}
    return json.loads(json.dumps(stated | more, default=_as_json)), []


def _takes_a_device(engine: Any) -> bool:
    return inspect.isclass(engine) and "device" in inspect.signature(engine).parameters


class LoadedMatmul:
    """A bare `f(a, b)`. Each call names the dtype of its operands."""

    def __init__(self, function: Any, device: str | None) -> None:
        self._kernel = MatmulKernel(function, "float32", device)
        self.multiply = self._kernel.run
        self.multiply_twice = self._kernel.run_twice

    def describe(self) -> Message:
        function = self._kernel.function
        return facts_of(
            function.target,
            has_backward=True,
            is_function=True,
            framework=function.framework,
        )


class LoadedEngine:
    """An object with the passes of a network. A class is instantiated, with `device` if given."""

    def __init__(self, engine: Any, device: str | None = None) -> None:
        if device is None:
            self.engine = engine() if inspect.isclass(engine) else engine
        elif _takes_a_device(engine):
            self.engine = engine(device=device)
        else:
            raise UserCodeFailed("unavailable", _TAKES_NO_DEVICE)
        if not callable(getattr(self.engine, "forward", None)):
            raise TypeError("it has no method forward(network, x), and is no function f(a, b)")

    def describe(self) -> Message:
        has_backward = callable(getattr(self.engine, "backward", None))
        return facts_of(self.engine, has_backward=has_backward, is_function=False)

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
