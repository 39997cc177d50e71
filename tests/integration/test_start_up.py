"""numba takes a second to start, so a command that compiles nothing does not import it."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys
from fpcheck.cli import main

try:
    status = main(sys.argv[1:])
except SystemExit as leaving:
    status = leaving.code
print(status, "numba" in sys.modules)
"""


@pytest.mark.parametrize(
    "line", ["--help", "round 0.1", "audit tanh --format float16 --implementation numpy:tanh"]
)
def test_a_command_that_compiles_nothing_does_not_import_numba(line, tmp_path):
    command = [sys.executable, "-c", PROGRAM, *line.split()]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output.splitlines()[-1] == "0 False"
