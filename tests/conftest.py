import gc
import sys
from pathlib import Path

import pytest

from fpcheck.cli import main


@pytest.fixture
def fpcheck(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, with any `table` saved there as t.csv."""
    monkeypatch.chdir(tmp_path)

    def run(line, table=None):
        if table is not None:
            Path("t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        try:
            status = main(line.split())
        except SystemExit as leaving:
            status = leaving.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def small_large_shapes(monkeypatch):
    """Stand-ins for the largest matrices of an audit, in tests that are about something else."""
    for name, shape in {"_TALL": (35, 8), "_WIDE": (3, 96), "_BATCH": (17, 64)}.items():
        monkeypatch.setattr(f"fpcheck.audit.large_shapes.{name}", shape)


@pytest.fixture
def _imported_meanwhile():
    modules = {}
    yield modules
    sys.modules.update(modules)


@pytest.fixture
def pytester(_imported_meanwhile, pytester):
    """pytester forgets every module that a test imports, but numba and torch load only once."""
    gc.freeze()  # or each inner session ends by looking over all that the frameworks hold
    yield pytester
    for name, module in sys.modules.copy().items():
        if not str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(pytester.path)):
            _imported_meanwhile[name] = module
