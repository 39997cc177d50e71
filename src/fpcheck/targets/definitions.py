"""The syntax of a user's function or class, and the values of the names that it uses."""

import ast
import inspect
import symtable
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
    lines, _ = inspect.findsource(code)
    tree = ast.parse("".join(lines))
    nodes = [
        node for node in ast.walk(tree) if isinstance(node, FunctionNode) and _may_be(node, code)
    ]
    if len(nodes) > 1:  # lambdas on one line, of which this one's body spans an instruction
        spans = set(code.co_positions())
        nodes = [node for node in nodes if _span_of_body(node) in spans]
    if len(nodes) != 1:
        raise NoSource
    (node,) = nodes
    if isinstance(node, ast.FunctionDef):
        node.decorator_list, node.returns = [], None
        for parameter in ast.walk(node.args):
            if isinstance(parameter, ast.arg):
                parameter.annotation = None
    return node


def _may_be(node: FunctionNode, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda):
        return code.co_name == "<lambda>" and code.co_firstlineno == node.lineno
    first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
    return code.co_name == node.name and code.co_firstlineno == first_line


def _span_of_body(node: FunctionNode) -> tuple[int | None, ...]:
    body = node.body if isinstance(node, ast.Lambda) else node
    return body.lineno, body.end_lineno, body.col_offset, body.end_col_offset


def class_node(cls: type) -> ast.ClassDef:
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    if not isinstance(node, ast.ClassDef):
        raise NoSource
    return node


def outer_values(definition: FunctionType | type, node: ast.AST) -> dict[str, Any]:
    """The values that the definition takes from its module and from enclosing functions."""
    if any(isinstance(part, ast.Global | ast.Nonlocal) for part in ast.walk(node)):
        raise NoSource
    if isinstance(definition, type):
        visible = dict(vars(sys.modules[definition.__module__])) | _bases_by_name(definition, node)
        for member in vars(definition).values():
            visible |= _enclosed_values(getattr(member, "__func__", member))
    else:
        visible = definition.__globals__ | _enclosed_values(definition)
    used = _free_names(symtable.symtable(ast.unparse(node), "<kernel>", "exec"))
    used.discard(getattr(node, "name", ""))  # its own
    return {name: visible[name] for name in sorted(used) if name in visible}


def _free_names(scope: symtable.SymbolTable) -> set[str]:
    names = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
    return names.union(*map(_free_names, scope.get_children()))


def _enclosed_values(function: Any) -> dict[str, Any]:
    if not isinstance(function, FunctionType):
        return {}
    return dict(inspect.getclosurevars(function).nonlocals)


def _bases_by_name(cls: type, node: ast.AST) -> dict[str, Any]:
    """Give each base a name of its own: the one that it had may be a function's local variable."""
    assert isinstance(node, ast.ClassDef)
    bases = {f"Base{number}": base for number, base in enumerate(cls.__bases__, start=1)}
    node.bases = [ast.Name(name) for name in bases]
    return bases
