"""The disk cache of activation tables."""

import ast
import os
import weakref
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import (
    get_activation,
    get_format,
)
from fpcheck.reference.activations import tables


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FPCHECK_CACHE", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    "damage",
    [lambda whole: whole[:100], lambda whole: b"", lambda whole: whole[:-1] + b"\1"],
    ids=["cut short", "empty", "changed"],
)
def test_a_damaged_table_is_rebuilt(cache, damage):
    fmt, table = get_format("e5m4"), np.arange(20.0).reshape(4, -1)
    tables.read_or_compute("x", fmt, lambda: table)
    assert_bits(tables.read_or_compute("x", fmt, lambda: 1 / 0), table)
    (file,) = cache.glob("*.table")
    file.write_bytes(damage(file.read_bytes()))
    assert_bits(tables.read_or_compute("x", fmt, lambda: -table), -table)
    assert tables.read("2*x", fmt) is None


def test_a_full_cache_drops_the_table_used_longest_ago(cache, monkeypatch):
    fmt, table = get_format("e5m4"), np.ones((4, 100))
    monkeypatch.setattr(tables, "MOST_BYTES", 3 * (table.nbytes + 32))
    (cache / "my-own.table").write_bytes(bytes(10**5))
    for formula in ("x", "2*x", "3*x", "x", "4*x"):
        for file in cache.glob("*.table"):  # whatever the resolution of the clock
            os.utime(file, (0, file.stat().st_mtime - 10))
        tables.read_or_compute(formula, fmt, lambda: table)
    kept = [formula for formula in ("x", "2*x", "3*x", "4*x") if tables.is_stored(formula, fmt)]
    assert kept == ["x", "3*x", "4*x"]
    assert (cache / "my-own.table").exists()


def test_live_activations_do_not_keep_their_tables(cache):
    fmt = get_format("e5m4")
    activations = [get_activation(f"x + {k}", fmt) for k in range(1000, 1048)]
    held = [weakref.ref(activation._padded_table()) for activation in activations]
    assert sum(table() is not None for table in held) == 32
    for file in cache.glob("*.table"):
        file.unlink()
    assert_bits(activations[0].value([0.0, 24.0]), [992.0, 1024.0])


def test_an_unwritable_cache_is_no_obstacle(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("FPCHECK_CACHE", str(cache / "file" / "below"))
    assert tables.read_or_compute("x", get_format("e5m4"), lambda: np.ones((4, 1))).sum() == 4


def imported_files(path):
    """The files of the fpcheck modules that a source file imports, anywhere in it."""
    for statement in ast.walk(ast.parse(path.read_text())):
        if isinstance(statement, ast.Import):
            modules = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            modules = [statement.module]
        else:
            continue
        for module in modules:
            if module.split(".")[0] != "fpcheck":
                continue
            file = Path(find_spec(module).origin)
            yield file.resolve()
            for alias in statement.names:  # `from package import module`
                submodule = file.with_name(f"{alias.name}.py")
                if file.name == "__init__.py" and submodule.exists():
                    yield submodule.resolve()


def test_the_key_covers_every_file_that_a_table_is_computed_from():
    needed = set()
    pending = [Path(find_spec("fpcheck.reference.activations.rounded").origin).resolve()]
    while pending:
        path = pending.pop()
        if path not in needed:
            needed.add(path)
            pending += imported_files(path)
    assert {"elementary.py", "tables.py", "formats.py", "arrays.py"} <= {
        path.name for path in needed
    }
    assert needed <= {path.resolve() for path in tables.source_files()}


def test_a_table_is_stale_once_a_source_file_changes(cache, monkeypatch, request):
    fmt, source = get_format("e5m4"), cache / "source.py"
    monkeypatch.setattr(tables, "source_files", lambda: [source])
    request.addfinalizer(tables._code_digest.cache_clear)

    def restart_with(code):
        source.write_text(code)
        tables._code_digest.cache_clear()

    restart_with("ERROR = 1")
    tables.read_or_compute("x", fmt, lambda: np.ones((4, 1)))
    restart_with("ERROR = 2")
    assert not tables.is_stored("x", fmt)
    restart_with("ERROR = 1")
    assert tables.is_stored("x", fmt)
