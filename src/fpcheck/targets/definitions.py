"""The syntax of a user's function or class, and the values of the names that it uses."""

import ast
import inspect
import sys
import textwrap
from types import CodeType, FunctionType
from typing import Any

FunctionNode = ast.FunctionDef | ast.Lambda


class NoSource(Exception):
    """No program text would make this object again."""


def function_node(function: FunctionType) -> FunctionNode:
    """Its `def` or `lambda`, with no decorators or annotations, as the object has none left."""
    code = function.__code__
    try:
        lines, _ = inspect.findsource(code)
        tree = ast.parse("".join(lines))
    except (OSError, SyntaxError):
        raise NoSource from None
    nodes = [
        node for node in ast.walk(tree) if isinstance(node, FunctionNode) and _defines(node, code)
    ]
    if not nodes:
        raise NoSource
    node = nodes[-1]  # the innermost
    if isinstance(node, ast.FunctionDef):
        node.decorator_list, node.returns = [], None
        for parameter in ast.walk(node.args):
            if isinstance(parameter, ast.arg):
                parameter.annotation = None
    return node


def _defines(node: FunctionNode, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = min(part.lineno for part in (node, *node.decorator_list))
        return node.name == code.co_name and first_line == code.co_firstlineno
    if code.co_name != "<lambda>" or node.lineno != code.co_firstlineno:
        return False
    # One line may have several lambdas. This one's body spans an instruction of the code.
    body = node.body
    span = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
    return span in code.co_positions()


def class_node(cls: type) -> ast.ClassDef:
    try:
        (node,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except (OSError, TypeError, SyntaxError):
        raise NoSource from None
    if not isinstance(node, ast.ClassDef):
        raise NoSource
    return node


def outer_values(definition: FunctionType | type, node: ast.AST) -> dict[str, Any]:
    """The values that the definition takes from its module and from enclosing functions."""
    if any(isinstance(part, ast.Global) for part in ast.walk(node)):
        raise NoSource
    if isinstance(definition, type):
        visible = dict(vars(sys.modules[definition.__module__])) | _bases_by_name(definition, node)
        for member in vars(definition).values():
            visible |= _enclosed_values(getattr(member, "__func__", member))
        own_names = {definition.__name__, "self"}
    else:
        visible = definition.__globals__ | _enclosed_values(definition)
        own_names = {*definition.__code__.co_varnames, *definition.__code__.co_cellvars}
    used = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    return {name: visible[name] for name in sorted(used - own_names) if name in visible}


def _enclosed_values(function: Any) -> dict[str, Any]:
    if not isinstance(function, FunctionType):
        return {}
    try:
        return dict(inspect.getclosurevars(function).nonlocals)
    except ValueError:  # a variable that has no value yet
        raise NoSource from None


def _bases_by_name(cls: type, node: ast.AST) -> dict[str, Any]:
    """Give each base a name of its own: the one that it had may be a function's local variable."""
    assert isinstance(node, ast.ClassDef)
    bases = {f"Base{number}": base for number, base in enumerate(cls.__bases__, start=1)}
    node.bases = [ast.Name(name) for name in bases]
    return bases
