"""The cache of compiled loops watches every file that they take code or constants from."""

import ast
import importlib
from pathlib import Path

import pytest

from fpcheck import reference
from fpcheck.reference.arithmetic.compiling import INLINED_FILES

SOURCES = sorted(Path(reference.__file__).parent.rglob("*.py"))
FILES_WITH_LOOPS = [path for path in SOURCES if "@compiled\n" in path.read_text()]
NOT_COMPILED_IN = {
    ("fpcheck.reference.arithmetic.compiling", "compiled"),
    ("fpcheck.reference.arrays", "AnyArray"),
    ("fpcheck.reference.arrays", "Floats"),
    ("fpcheck.reference.arrays", "Mask"),
    # The loops get the numbers in these, and never the objects.
    ("fpcheck.reference.arithmetic.formats", "Format"),
    ("fpcheck.reference.activations.products", "ProductAllowance"),
    ("fpcheck.reference.activations.run_polynomials", "Polynomial"),
    ("fpcheck.reference.activations.run_polynomials", "Run"),
}


def unwatched_imports(source):
    """What the source imports from files of fpcheck that are not in `INLINED_FILES`."""
    imported = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            imported.update((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            imported.update((alias.name, None) for alias in node.names)
    return {
        (module, name)
        for module, name in imported - NOT_COMPILED_IN
        if module.startswith("fpcheck")
        and Path(importlib.import_module(module).__file__) not in INLINED_FILES
    }


@pytest.mark.parametrize("path", [*FILES_WITH_LOOPS, *INLINED_FILES], ids=lambda path: path.name)
def test_compiled_code_imports_only_from_watched_files(path):
    assert unwatched_imports(path.read_text()) == set()


def test_the_check_finds_the_loops_and_notices_an_unwatched_import():
    assert "kernels.py" in [path.name for path in FILES_WITH_LOOPS]
    assert unwatched_imports("from fpcheck.reference.robustness.upward import TINY")
