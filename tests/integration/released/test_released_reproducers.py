"""The programs that c4b4ecf printed for a failure still run, and still check their case."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from locations import DATA

RELEASED = DATA / "c4b4ecf"

# For each statement that a fault in a public class can refute, that fault. See run_broken.py.
FAULTS = {
    "theorem-3.1": "negated weights",
    "least-depth": "negated weights",
    "theorem-3.2": "negated weights",
    "lemma-3.4": "negated weights",
    "lemma-3.5": "negated weights",
    "composition": "negated weights",
    "engine": "wrong exact engine",
    "gadget-flat-tail": "constant activation",
    "gadget-twin": "constant activation",
    "gadget-nor": "negated weights",
    "gadget-threshold": "negated weights",
    "gadget-detector": "negated weights",
    "gadget-carrier": "negated weights",
    "deviation-bound": "constant activation",
    "certified-ball": "reckless certifier",
    "cancelling-bias": "reckless certifier",
}


@pytest.mark.parametrize("path", sorted(RELEASED.glob("reproducers/*")), ids=lambda path: path.stem)
def test_a_reproducer_passes_on_sound_code(path):
    runpy.run_path(str(path))


@pytest.mark.parametrize("path", sorted(RELEASED.glob("refuted/*.txt")), ids=lambda path: path.stem)
def test_the_reproducer_of_a_false_statement_fails(path):
    with pytest.raises(AssertionError):
        runpy.run_path(str(path))


def test_reproducers_fail_on_broken_code():
    script = Path(__file__).with_name("run_broken.py")
    command = [sys.executable, script, RELEASED / "reproducers", json.dumps(FAULTS)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout) == dict.fromkeys(FAULTS, "refuted")


def test_an_audits_reproducer_fails_until_the_kernel_is_mended(tmp_path):
    command = [sys.executable, "-B", RELEASED / "files" / "value_overflow.txt"]
    faulty = subprocess.run(command, cwd=RELEASED / "files", capture_output=True, text=True)
    assert "AssertionError: value at 12.0: got [inf], expected 12.0" in faulty.stderr
    mended = "import numpy as np\nsoftplus = lambda x: np.logaddexp(0, x.astype(float))\n"
    (tmp_path / "my_kernels.py").write_text(mended)
    assert subprocess.run(command, cwd=tmp_path).returncode == 0
