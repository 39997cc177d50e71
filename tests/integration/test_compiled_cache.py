"""The disk cache of compiled loops, across processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fpcheck import reference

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


MULTIPLY = """
from fpcheck.reference import get_format
from fpcheck.reference.networks import engine

print(engine.multiply(get_format("float32"), 2, 3))
"""


def test_an_edit_to_inlined_code_reaches_a_cached_loop(tmp_path):
    package = tmp_path / "fpcheck"
    shutil.copytree(
        Path(reference.__file__).parent,
        package / "reference",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (package / "__init__.py").touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")}

    def two_times_three():
        command = [sys.executable, "-B", "-c", MULTIPLY]
        return float(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert two_times_three() == 6
    assert list(tmp_path.glob("numba/*/*.nbi"))
    rounding = package / "reference" / "arithmetic" / "rounding.py"
    rounding.write_text(rounding.read_text().replace("_round(a * b,", "_round(a + b,"))
    assert two_times_three() == 5
