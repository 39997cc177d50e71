"""A mutation run on the rounding and engine code: change one operator or constant, run its tests.

mutmut's trampolines do not compile under numba, so this works on a copy of the tree, one mutant
at a time. Usage: mutants.py [FILE ...]. The choice is seeded, and survivors are printed.
"""

import ast
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
MUTANTS_A_FILE = 12
ENGINE_TESTS = ["tests/test_engine.py"]
DECLARED_TESTS = ["tests/test_declared.py"]
TESTS = {
    "formats.py": ["tests/test_formats.py"],
    "operations.py": DECLARED_TESTS,
    "declared/orders.py": DECLARED_TESTS,
    "declared/engine.py": DECLARED_TESTS,
    "exact.py": [*DECLARED_TESTS, *ENGINE_TESTS],
    "engine.py": ENGINE_TESTS,
    "machine.py": ENGINE_TESTS,
    "kernels.py": ENGINE_TESTS,
    "rounding.py": ENGINE_TESTS,
}
PAIRS = [
    (ast.Add, ast.Sub),
    (ast.Mult, ast.Div),
    (ast.LShift, ast.RShift),
    (ast.BitAnd, ast.BitOr),
    (ast.And, ast.Or),
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
]
SWAPS = dict(PAIRS) | {after: before for before, after in PAIRS}


def mutate(node):
    """Change the node in place, if it is of a kind that mutates."""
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
    functions = [it for it in ast.walk(tree) if isinstance(it, ast.FunctionDef)]
    wording = {
        id(part) for it in ast.walk(tree) if isinstance(it, ast.Raise) for part in ast.walk(it)
    }
    nodes = (part for it in functions for line in it.body for part in ast.walk(line))
    return [it for it in dict.fromkeys(nodes) if id(it) not in wording]


def passes(copy, tests):
    environment = os.environ | {"PYTHONPATH": str(copy / "src"), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-m", "pytest", "-xq", "--ff", "--tb=no", *tests]
    try:
        ran = subprocess.run(command, cwd=copy, env=environment, capture_output=True, timeout=240)
    except subprocess.TimeoutExpired:
        return False
    return ran.returncode == 0


def main(names):
    killed = total = 0
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "tree")
        shutil.copytree(ROOT, copy, symlinks=True, ignore=shutil.ignore_patterns(".*"))
        for name in names or TESTS:
            file, tests = copy / "reference" / name, TESTS[name]
            source = file.read_text()
            places = [k for k, it in enumerate(code_nodes(ast.parse(source))) if mutate(it)]
            for place in random.Random(0).sample(places, min(MUTANTS_A_FILE, len(places))):
                node = code_nodes(tree := ast.parse(source))[place]
                before = ast.unparse(node)
                mutate(node)
                file.write_text(ast.unparse(tree))
                if survived := passes(copy, tests):
                    print(f"{name}:{node.lineno}: {before} -> {ast.unparse(node)}", flush=True)
                killed, total = killed + (not survived), total + 1
            file.write_text(source)
            assert passes(copy, tests), f"{tests} fail with no mutant"
            print(f"after {name}: {killed} of {total} killed", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
