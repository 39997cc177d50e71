"""Putting changed code into a running process, so that no mutant needs an import of its own."""

import ast
import copy
import importlib
import inspect
import operator
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType

import numpy as np

from mutation.changes import SWAPS, mutate, outer_functions, sites_of

_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
# These lie below all that is mutated, so what they have cached stays right.
_KEPT_CACHES = (
    "fpcheck.reference.arithmetic",
    "fpcheck.reference.activations",
    "fpcheck.reference.formats",
    "fpcheck.harness.seeds",
)


class Probes:
    """Counts, by the mutant's name, how often its site ran and how often its change could matter.

    A change between < and ≤ matters only at a tie. Any other counts each time.
    """

    def __init__(self):
        self.runs, self.changes = Counter(), Counter()

    def clear(self):
        self.runs.clear()
        self.changes.clear()

    def note(self, name):
        self.runs[name] += 1
        self.changes[name] += 1

    def compare(self, name, order, left, right):
        kind = getattr(ast, order)
        result = _ORDERS[kind](left, right)
        self.runs[name] += 1
        self.changes[name] += bool(np.any(result != _ORDERS[SWAPS[kind]](left, right)))
        return result


PROBES = Probes()
_REAL = {}  # what has been replaced, by its holder and attribute


def _call_of_probe(method, *arguments):
    probes = ast.Name("_mutant_probes", ast.Load())
    return ast.Call(ast.Attribute(probes, method, ast.Load()), list(arguments), [])


class _AddProbes(ast.NodeTransformer):
    def __init__(self, names):
        self.names = names  # of the mutants, by node

    def visit(self, node):
        self.generic_visit(node)
        if node not in self.names:
            return node
        name = ast.Constant(self.names[node])
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _ORDERS:
            order = ast.Constant(type(node.ops[0]).__name__)
            return _call_of_probe("compare", name, order, node.left, node.comparators[0])
        if isinstance(node, ast.AugAssign):
            return [ast.Expr(_call_of_probe("note", name)), node]
        return ast.BoolOp(ast.Or(), [_call_of_probe("note", name), node])


def _module_of(file):
    return importlib.import_module("fpcheck.reference." + file[: -len(".py")].replace("/", "."))


def _function_in(module, name):
    """The function itself, from under its decorators."""
    found = module
    for part in name.split("."):
        found = vars(found)[part]
    if isinstance(found, property):
        found = found.fget
    elif isinstance(found, cached_property):
        found = found.func
    return inspect.unwrap(found)


def _code_in(code, name):
    for part in name.split("."):
        code = next(it for it in code.co_consts if isinstance(it, CodeType) and it.co_name == part)
    return code


def _decorators(function):
    return {ast.unparse(decorator) for decorator in function.decorator_list}


def _loops_that_hold(tree, name):
    """The compiled loops that are this function or inline it. There are none for plain Python."""
    functions = outer_functions(tree)
    if "compiled" in _decorators(functions[name]):
        return [name]
    if "inlined" not in _decorators(functions[name]):
        return []
    callers = [
        caller
        for caller, function in functions.items()
        if any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(function))
    ]
    return [loop for caller in callers for loop in _loops_that_hold(tree, caller)]


def _replace(holder, attribute, new):
    _REAL.setdefault((holder, attribute), getattr(holder, attribute))
    setattr(holder, attribute, new)


def _own_modules():
    return {
        name: module
        for name, module in sys.modules.items()
        if name.startswith(("fpcheck.", "props."))
    }


def _probe_loop(real, loop, names):
    """Put `loop` wherever `real` is imported. Its probes count its calls, and not its lines."""

    def probed(*arguments):
        for name in names:
            PROBES.note(name)
        return loop(*arguments)

    for module in _own_modules().values():
        for attribute, value in list(vars(module).items()):
            if value is real:
                _replace(module, attribute, probed)


def _compile_changed_loops(module, tree, loops):
    """Compile them with no disk cache, which knows only the file and would hide the change."""
    import numba

    for function in outer_functions(tree).values():
        if "compiled" in _decorators(function):
            function.decorator_list = []
    functions = ast.Module(list(outer_functions(tree).values()), type_ignores=[])
    scope = dict(vars(module))
    exec(compile(functions, module.__file__, "exec"), scope)
    changed = {}
    for name in loops:
        changed[name] = numba.njit(nogil=True)(scope[name])
        real = inspect.getclosurevars(vars(module)[name]).nonlocals["dispatcher"]
        with suppress(numba.core.errors.NumbaError):  # it comes again in a test, and fails that
            for signature in real.signatures:
                changed[name].compile(signature)
    return changed


def install(mutants, *, changed):
    """Put a probe at each site and, if `changed`, make the change. It starts from the file."""
    for file in {mutant.file for mutant in mutants}:
        module = _module_of(file)
        tree = ast.parse(Path(module.__file__).read_text())
        nodes = {(site.function, site.change): site.node for site in sites_of(tree)}
        in_loops, in_python = defaultdict(list), {}
        for mutant in (mutant for mutant in mutants if mutant.file == file):
            node, loops = (
                nodes[mutant.function, mutant.change],
                _loops_that_hold(tree, mutant.function),
            )
            if changed:
                mutate(node)
            for loop in loops:
                in_loops[loop].append(mutant.name)
            if not loops:
                in_python[node] = mutant

        loops = vars(module)
        if changed and in_loops:
            loops = _compile_changed_loops(module, copy.deepcopy(tree), in_loops)
        for loop, names in in_loops.items():
            _probe_loop(vars(module)[loop], loops[loop], names)

        probed = _AddProbes({node: mutant.name for node, mutant in in_python.items()}).visit(tree)
        code = compile(ast.fix_missing_locations(probed), module.__file__, "exec")
        vars(module)["_mutant_probes"] = PROBES
        for mutant in in_python.values():
            _replace(
                _function_in(module, mutant.function), "__code__", _code_in(code, mutant.function)
            )


def restore():
    """Take every probe and change out again."""
    for (holder, attribute), real in _REAL.items():
        setattr(holder, attribute, real)


def clear_caches():
    """A cached plan would hide the code that made it."""
    for name, module in _own_modules().items():
        if name.startswith(_KEPT_CACHES):
            continue
        for value in list(vars(module).values()):
            if hasattr(value, "cache_info") and getattr(value, "__module__", None) == name:
                value.cache_clear()
