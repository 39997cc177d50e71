"""The changes that make a mutant: one operator for its opposite, or one constant plus 1."""

import ast
import copy
from collections import Counter
from typing import NamedTuple

OPPOSITES = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.LShift, ast.RShift),
    (ast.BitAnd, ast.BitOr),
    (ast.And, ast.Or),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
]
SWAPS = dict(OPPOSITES) | {second: first for first, second in OPPOSITES}
_LEAST_CONTEXT = 8  # characters of source around a change, so that `1 -> 2` says where


class Site(NamedTuple):
    """A node that can be changed. Its name holds no line number, so other edits leave it alone."""

    function: str  # as in `Class.method`
    change: str  # as in `a + 1 -> a + 2`, with `#2` after the second alike in its function
    node: ast.AST


def mutate(node):
    """Change the node in place, and say whether it is of a kind that can be changed."""
    if isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
        node.ops[0] = SWAPS[type(node.ops[0])]()
    elif isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign) and type(node.op) in SWAPS:
        node.op = SWAPS[type(node.op)]()
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node.op = ast.UAdd()
    elif isinstance(node, ast.Constant) and type(node.value) in (int, float):
        node.value += 1
    else:
        return False
    return True


def code_nodes(tree):
    """The nodes in the bodies of functions, but not those of messages."""
    raises = [node for node in ast.walk(tree) if isinstance(node, ast.Raise)]
    in_messages = {node for statement in raises for node in ast.walk(statement)}
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    statements = [statement for function in functions for statement in function.body]
    nodes = dict.fromkeys(node for statement in statements for node in ast.walk(statement))
    return [node for node in nodes if node not in in_messages]


def outer_functions(tree):
    """The functions and methods of a module by name, without those inside a function."""
    found = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            found[node.name] = node
        elif isinstance(node, ast.ClassDef):
            found |= {f"{node.name}.{name}": it for name, it in outer_functions(node).items()}
    return found


def _in_annotations(function):
    found = set()
    for node in ast.walk(function):
        for field in ("annotation", "returns"):
            if getattr(node, field, None):
                found.update(ast.walk(getattr(node, field)))
    return found


def _describe(node, parents):
    """The source around the node before and after its change, or None if it has no change."""
    if not mutate(copy.deepcopy(node)):
        return None
    context = node
    while len(ast.unparse(context)) < _LEAST_CONTEXT:
        if hasattr(parents[context], "orelse") and isinstance(parents[context], ast.stmt):
            break  # an `if` or a loop would bring its whole body
        context = parents[context]
    copies = {}
    changed = copy.deepcopy(context, copies)
    mutate(copies[id(node)])
    return f"{ast.unparse(context).strip()} -> {ast.unparse(changed).strip()}"


def sites_of(tree):
    """Every site of a module. An annotation has none, as it is never run."""
    sites = []
    for name, function in outer_functions(tree).items():
        parents = {
            child: node for node in ast.walk(function) for child in ast.iter_child_nodes(node)
        }
        annotations, seen = _in_annotations(function), Counter()
        nodes = [node for node in code_nodes(function) if node not in annotations]
        nodes = [node for node in nodes if isinstance(node, ast.expr | ast.AugAssign)]
        for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
            change = _describe(node, parents)
            if change is None:
                continue
            seen[change] += 1
            if seen[change] > 1:
                change += f" #{seen[change]}"
            sites.append(Site(function=name, change=change, node=node))
    return sites
