"""The Python source by which a stand-alone program gets at a kernel that was given as an object.

What can be imported is imported. A lambda, a local function and a torch module are written out,
each in a function of its own, so that their names cannot clash with the program's.
"""

import ast
import inspect
import math
import os
import sys
import sysconfig
import textwrap
from functools import partial, reduce
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fpcheck.targets import torch_modules
from fpcheck.targets.definitions import NoSource, class_node, function_node, outer_values
from fpcheck.targets.devices import fetch_tensor
from fpcheck.targets.kernel_names import is_python_name
from fpcheck.targets.kernel_sources import Written, import_of

# Where users know a framework's functions by name, as a module and the attributes after it.
_NAMESPACES = (
    ("torch", "nn", "functional"),
    ("torch", "nn"),
    ("torch",),
    ("torch", "special"),
    ("torch", "Tensor"),
    ("jax", "nn"),
    ("jax", "numpy"),
    ("numpy",),
)
_MOST_NUMBERS = 2**16  # in an array that is written out


def source_of_object(code: Any) -> Written | None:
    """None if it can be neither imported nor written out."""
    writer = _Writer()
    try:
        if name := writer.by_name(code):
            return Written(setup=writer.imports, expression=name)
        expression = writer.expression(code)
    except Exception:  # `NoSource`, no file with the source, or an object that resists inspection
        return None
    return Written(setup=[*writer.imports, *writer.makers], expression=expression, is_copy=True)


class _Writer:
    """Writes expressions, and collects the imports and the functions that they need."""

    def __init__(self) -> None:
        self.imports: list[str] = []
        self.makers: list[str] = []
        self._being_copied: set[int] = set()

    def expression(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if type(value) is float:
            return repr(value) if math.isfinite(value) else f"float('{value}')"
        if type(value) in (list, tuple, dict):
            return self._container(value)
        if isinstance(value, np.generic):
            return f"{self.expression(type(value))}({self.expression(value.item())})"
        if isinstance(value, np.ndarray) and value.size <= _MOST_NUMBERS:
            numbers, dtype = self.expression(value.tolist()), self.expression(value.dtype.type)
            return f"{self._imported('numpy')}.array({numbers}, {dtype})"
        if isinstance(value, ModuleType):
            return self._imported(value.__name__)
        if isinstance(value, partial):
            return self._partial(value)
        return self.by_name(value) or self._of_a_framework(value) or self._copy(value)

    def _container(self, value: Any) -> str:
        if isinstance(value, dict):
            entries = (f"{self.expression(key)}: {self.expression(value[key])}" for key in value)
            return f"{{{', '.join(entries)}}}"
        listed = f"[{', '.join(map(self.expression, value))}]"
        return f"tuple({listed})" if isinstance(value, tuple) else listed

    def _partial(self, function: "partial[Any]") -> str:
        arguments = [self.expression(part) for part in (function.func, *function.args)]
        arguments.append(f"**{self.expression(function.keywords)}")
        return f"{self._imported('functools')}.partial({', '.join(arguments)})"

    def _imported(self, module: str) -> str:
        if not _is_importable(module):
            raise NoSource
        lines, name = import_of(module, _folder_of(module))
        self.imports += [line for line in lines if line not in self.imports]
        return name

    def by_name(self, value: Any) -> str | None:
        name = getattr(value, "__name__", None)
        if not isinstance(name, str) or not is_python_name(name):
            return None
        places = [*_NAMESPACES, (str(getattr(value, "__module__", "")),)]
        for module, *attributes in places:
            if not _is_importable(module):
                continue
            namespace = reduce(getattr, attributes, sys.modules[module])
            if inspect.getattr_static(namespace, name, None) is value:
                return ".".join([self._imported(module), *attributes, name])
        return None

    def _of_a_framework(self, value: Any) -> str | None:
        torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
        if torch and isinstance(value, torch.dtype):
            return f"{self._imported('torch')}.{str(value).removeprefix('torch.')}"
        if torch and isinstance(value, torch.Tensor):
            return self._tensor(value)
        if jax and isinstance(value, jax.stages.Wrapped) and hasattr(value, "__wrapped__"):
            return f"{self._imported('jax')}.jit({self.expression(value.__wrapped__)})"
        return None

    def _tensor(self, tensor: Any) -> str:
        if not 0 < tensor.numel() <= _MOST_NUMBERS or not tensor.is_floating_point():
            raise NoSource
        numbers = fetch_tensor(tensor)
        dtype = self.expression(tensor.dtype)
        made = f"torch.tensor({self.expression(numbers.tolist())}, dtype={dtype})"
        if (numbers == numbers.flat[0]).all():
            number = self.expression(float(numbers.flat[0]))
            made = f"torch.full({numbers.shape}, {number}, dtype={dtype})"
        if tensor.device.type != "cpu":
            made += f".to({str(tensor.device)!r})"
        is_parameter = isinstance(tensor, sys.modules["torch"].nn.Parameter)
        return f"torch.nn.Parameter({made})" if is_parameter else made

    def _copy(self, value: Any) -> str:
        if inspect.ismethod(value):
            return f"getattr({self.expression(value.__self__)}, {value.__name__!r})"
        if id(value) in self._being_copied:
            raise NoSource
        self._being_copied.add(id(value))
        if isinstance(value, FunctionType | type):
            body = self._definition(value)
        elif torch_modules.is_module(value):
            body = self._module(value)
        else:
            raise NoSource
        self._being_copied.remove(id(value))

        maker = f"copy_{len(self.makers) + 1}"
        self.makers.append(f"\n\ndef {maker}():\n{textwrap.indent(body, '    ')}")
        return f"{maker}()"

    def _definition(self, definition: FunctionType | type) -> str:
        """The names that it uses are the parameters of a function around it."""
        node: ast.FunctionDef | ast.Lambda | ast.ClassDef
        if isinstance(definition, type):
            node = class_node(definition)
        else:
            node = function_node(definition)
            self._write_defaults(definition, node.args)
        outer = outer_values(definition, node)
        source = f"return {ast.unparse(node)}"
        if not isinstance(node, ast.Lambda):
            source = f"{ast.unparse(node)}\nreturn {node.name}"
        arguments = ", ".join(map(self.expression, outer.values()))
        scope = f"def scope({', '.join(outer)}):\n{textwrap.indent(source, '    ')}"
        return f"{scope}\nreturn scope({arguments})" if outer else source

    def _write_defaults(self, function: FunctionType, parameters: ast.arguments) -> None:
        """By their values, which may have come from variables that have changed since."""

        def written(default: Any) -> ast.expr:
            return ast.parse(self.expression(default), mode="eval").body

        by_keyword = function.__kwdefaults__ or {}
        parameters.defaults = [written(default) for default in function.__defaults__ or ()]
        parameters.kw_defaults = [
            written(by_keyword[parameter.arg]) if parameter.arg in by_keyword else None
            for parameter in parameters.kwonlyargs
        ]

    def _module(self, module: Any) -> str:
        """The arguments that made it are not known, so its attributes are set one by one."""
        lines = [
            f"module = object.__new__({self.expression(type(module))})",
            f"{self._imported('torch')}.nn.Module.__init__(module)",
            f"module.training = {module.training!r}",
        ]
        state, blank = vars(module), vars(sys.modules["torch"].nn.Module())
        if any(state[name] for name in blank if name.endswith("_hooks")):
            raise NoSource
        for name, value in state.items():
            if inspect.ismethod(value) and value.__self__ is module:
                lines.append(f"setattr(module, {name!r}, getattr(module, {value.__name__!r}))")
            elif name not in blank:
                lines.append(f"setattr(module, {name!r}, {self.expression(value)})")
        for kind in ("parameter", "buffer", "module"):
            for name, value in state[f"_{kind}s"].items():
                lines.append(f"module.register_{kind}({name!r}, {self.expression(value)})")
        return "\n".join([*lines, "return module"])


def _is_importable(module: str) -> bool:
    """Whether it has been imported here, and another program could do the same."""
    return module != "__main__" and getattr(sys.modules.get(module), "__spec__", None) is not None


def _folder_of(module: str) -> str | None:
    """The folder from which a module is imported, or None if it is installed."""
    package = sys.modules.get(module.partition(".")[0])
    file = getattr(package, "__file__", None)
    if file is None:
        return None
    folder = Path(file).parent.parent if hasattr(package, "__path__") else Path(file).parent
    installed = [sysconfig.get_path(kind) for kind in ("purelib", "platlib", "stdlib")]
    if any(folder.is_relative_to(place) for place in installed):
        return None
    return os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else str(folder)
