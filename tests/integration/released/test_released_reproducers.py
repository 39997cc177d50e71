"""The programs that c4b4ecf printed for a failure still run, and still check their case."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).parents[2] / "data" / "c4b4ecf"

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


@pytest.mark.parametrize("path", sorted(DATA.glob("reproducers/*")), ids=lambda path: path.stem)
def test_a_reproducer_passes_on_sound_code(path):
    runpy.run_path(str(path))


@pytest.mark.parametrize("path", sorted(DATA.glob("refuted/*.txt")), ids=lambda path: path.stem)
def test_the_reproducer_of_a_false_lemma_fails(path):
    with pytest.raises(AssertionError):
        runpy.run_path(str(path))


def test_reproducers_fail_on_broken_code():
    script = Path(__file__).with_name("run_broken.py")
    command = [sys.executable, script, DATA / "reproducers", json.dumps(FAULTS)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout) == dict.fromkeys(FAULTS, "refuted")
