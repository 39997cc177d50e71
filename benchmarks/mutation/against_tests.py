"""A mutation run on the rounding and engine code: change one operator or constant, run its tests.

mutmut's trampolines do not compile under numba, so this works on a copy of the tree, one mutant
at a time. The choice of mutants is seeded, and those that survive are printed.
"""

import ast
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from mutation.changes import code_nodes, mutate

ROOT = Path(__file__).parents[2]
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


class Mutant(NamedTuple):
    source: str
    description: str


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
