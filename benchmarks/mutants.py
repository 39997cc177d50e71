"""A mutation run on the rounding and engine code: change one operator or constant, run its tests.

mutmut's trampolines do not compile under numba, so this works on a copy of the tree, one mutant
at a time. The choice of mutants is seeded, and those that survive are printed.
"""

import argparse
import ast
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
UNIT, ORACLES = "tests/unit/reference", "tests/integration/oracles"
OPERATION_TESTS = [f"{UNIT}/arithmetic", f"{ORACLES}/test_operations.py"]
DECLARED_TESTS = [f"{UNIT}/accumulation", f"{ORACLES}/test_network_passes.py"]
ENGINE_TESTS = [f"{UNIT}/networks", *OPERATION_TESTS, f"{ORACLES}/test_network_passes.py"]
# The files of reference/ that are mutated, and the tests that should notice.
TESTS = {
    "arithmetic/formats.py": [f"{UNIT}/arithmetic/test_formats.py"],
    "arithmetic/operations.py": [*OPERATION_TESTS, *DECLARED_TESTS],
    "arithmetic/exact.py": [*OPERATION_TESTS, *DECLARED_TESTS],
    "arithmetic/rounding.py": ENGINE_TESTS,
    "accumulation/orders.py": DECLARED_TESTS,
    "accumulation/steps.py": DECLARED_TESTS,
    "accumulation/ordered_sums.py": DECLARED_TESTS,
    "accumulation/dot_products.py": DECLARED_TESTS,
    "networks/declared_engine.py": DECLARED_TESTS,
    "networks/exact_engine.py": DECLARED_TESTS,
    "networks/engine.py": ENGINE_TESTS,
    "networks/dense_engine.py": ENGINE_TESTS,
    "networks/kernels.py": ENGINE_TESTS,
}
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


class Mutant(NamedTuple):
    source: str
    description: str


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


def mutants_of(source, count):
    """Up to `count` copies of the source, each with one change."""
    places = [place for place, node in enumerate(code_nodes(ast.parse(source))) if mutate(node)]
    for place in random.Random(0).sample(places, min(count, len(places))):
        tree = ast.parse(source)
        node = code_nodes(tree)[place]
        before = ast.unparse(node)
        mutate(node)
        description = f"{node.lineno}: {before} -> {ast.unparse(node)}"
        yield Mutant(source=ast.unparse(tree), description=description)


def passes(copy, tests):
    environment = os.environ | {"PYTHONPATH": str(copy / "src"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", "-xq", "--ff", "--tb=no", *tests]
    try:
        ran = subprocess.run(command, cwd=copy, env=environment, capture_output=True, timeout=240)
    except subprocess.TimeoutExpired:
        return False
    return ran.returncode == 0


def main(names, count):
    killed = total = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "tree")
        shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*"))
        for name in names:
            file, tests = copy / "reference" / name, TESTS[name]
            source = file.read_text()
            if not passes(copy, tests):
                sys.exit(f"These tests fail with no mutant: {' '.join(tests)}")
            for mutant in mutants_of(source, count):
                file.write_text(mutant.source)
                total += 1
                if passes(copy, tests):
                    print(f"{name}:{mutant.description}", flush=True)
                else:
                    killed += 1
            file.write_text(source)
            print(f"after {name}: {killed} of {total} killed", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", metavar="FILE", help=f"any of {', '.join(TESTS)}")
    parser.add_argument("--count", type=int, default=12, help="mutants of each file")
    options = parser.parse_args()
    if unknown := set(options.files) - TESTS.keys():
        parser.error(f"no tests are listed for {min(unknown)}")
    main(options.files or list(TESTS), options.count)
