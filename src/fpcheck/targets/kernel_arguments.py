"""The arguments in a kernel's name: literals, dtypes, and `n` for the length of a row."""

import ast
import enum
import inspect
from typing import Any, NamedTuple

import numpy as np

from fpcheck.targets.isolation import UserCodeFailed
from fpcheck.targets.loading import import_module

ROW_LENGTH = "n"
# The names with which a dtype or a constant may start, and their modules.
_LIBRARIES = {
    "torch": "torch",
    "jax": "jax",
    "jnp": "jax.numpy",
    "numpy": "numpy",
    "np": "numpy",
    "ml_dtypes": "ml_dtypes",
    "math": "math",
}


class BadName(UserCodeFailed):
    """A kernel's name has something in it that is not allowed."""

    def __init__(self, reason: str) -> None:
        super().__init__("unavailable", f"does not load: {reason}")


class Arguments(NamedTuple):
    """Arguments as their checked syntax, from which come both their values and their source."""

    positional: tuple[ast.expr, ...] = ()
    keywords: tuple[tuple[str, ast.expr], ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.positional or self.keywords)

    @property
    def has_row_length(self) -> bool:
        return ROW_LENGTH in self._names()

    def values(self, row_length: int) -> tuple[list[Any], dict[str, Any]]:
        positional = [_value(node, row_length) for node in self.positional]
        return positional, {key: _value(node, row_length) for key, node in self.keywords}

    def source(self) -> str:
        keywords = [f"{key}={ast.unparse(node)}" for key, node in self.keywords]
        return ", ".join([*map(ast.unparse, self.positional), *keywords])

    def imports(self) -> list[str]:
        """The lines that a program needs before `source`."""
        lines = []
        for name in sorted(self._names() & _LIBRARIES.keys()):
            module = _LIBRARIES[name]
            lines.append(f"import {name}" if name == module else f"import {module} as {name}")
        return lines

    def with_row_shape_as(self, key: str) -> "Arguments":
        """These arguments and `key=[n]`."""
        shape = ast.List(elts=[ast.Name(ROW_LENGTH)])
        return self._replace(keywords=((key, shape), *self.keywords))

    def _names(self) -> set[str]:
        trees = [*self.positional, *(node for _, node in self.keywords)]
        return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def read_arguments(call: ast.Call) -> Arguments:
    keywords: dict[str, ast.expr] = {}
    for keyword in call.keywords:
        if keyword.arg is None:
            raise _not_allowed(keyword)
        if keyword.arg in keywords:
            raise BadName(f"it gives {keyword.arg} twice")
        keywords[keyword.arg] = keyword.value
    arguments = Arguments(positional=tuple(call.args), keywords=tuple(keywords.items()))
    arguments.values(row_length=1)  # which refuses what is not allowed
    return arguments


def read_key(node: ast.expr) -> str | int:
    key = _literal(node)
    if not isinstance(key, str | int):
        raise BadName("a subscript must be a string in quotes, or a whole number")
    return key


def _literal(node: ast.expr) -> Any:
    """Its value, or `NotImplemented` if it is no literal."""
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return NotImplemented


def _value(node: ast.expr, row_length: int) -> Any:
    match node:
        case ast.List():
            return [_value(element, row_length) for element in node.elts]
        case ast.Tuple():
            return tuple(_value(element, row_length) for element in node.elts)
        case ast.Name() if node.id == ROW_LENGTH:
            return row_length
        case ast.Attribute():
            return _library_constant(node)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Attribute() as constant):  # as in -math.inf
            number = _library_constant(constant)
            if isinstance(number, float):
                return -number
    value = _literal(node)
    if value is NotImplemented:
        raise _not_allowed(node)
    return value


def _library_constant(node: ast.Attribute) -> Any:
    """A dtype, a number or a member of an enumeration, as `jax.lax.Precision.HIGHEST` is."""
    library, *attributes = ast.unparse(node).split(".")
    is_public = all(name.isidentifier() and not name.startswith("_") for name in attributes)
    if library not in _LIBRARIES or not is_public:
        raise _not_allowed(node)
    value = import_module(_LIBRARIES[library])
    for attribute in attributes:
        value = getattr(value, attribute)

    is_torch_dtype = library == "torch" and isinstance(value, import_module("torch").dtype)
    is_scalar_type = inspect.isclass(value) and np.dtype(value) != np.dtype(object)
    if not (is_torch_dtype or is_scalar_type or isinstance(value, float | enum.Enum)):
        raise _not_allowed(node)
    return value


def _not_allowed(node: ast.AST) -> BadName:
    return BadName(
        f"{ast.unparse(node)!r:.60} is no literal, no dtype such as torch.float16, and not "
        f"{ROW_LENGTH}, the length of a row"
    )
