"""Compiled loops run wherever their cache can or cannot be written."""

import os
import subprocess
import sys

import pytest

from fpcheck.reference import files, get_activation

PROGRAM = """
import numba
from fpcheck.reference.arithmetic.compiling import compiled

@compiled
def double(x):
    return 2 * x

assert double(21) == 42
assert numba.config.CACHE_DIR == ""
"""


@pytest.mark.parametrize(("cache", "indexes"), [("cache", 1), ("blocked/cache", 0)])
def test_neither_the_package_nor_the_home_can_be_written(tmp_path, cache, indexes):
    """A file in the place of a folder stops root too."""
    (tmp_path / "loop.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    environment = os.environ | {"FPCHECK_CACHE": cache, "NUMBA_CACHE_DIR": ""}
    environment |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "blocked"))
    command = [sys.executable, "-W", "error", "loop.py"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert len(list(tmp_path.glob("cache/numba/*/*.nbi"))) == indexes


def test_a_user_with_no_home_goes_without_a_cache(monkeypatch):
    def no_home(name):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("FPCHECK_CACHE", raising=False)
    monkeypatch.setattr(files.platformdirs, "user_cache_dir", no_home)
    assert get_activation("tanh(x) + x/7", "e4m3").value([0.0, 7.0]).tolist() == [0, 2]
