"""The flags, pytest options and ids that c4b4ecf had are still understood."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from locations import DATA

COMMANDS = json.loads((DATA / "c4b4ecf" / "commands.json").read_text())
FRAMEWORK_OF = {"torch": "torch", "jax": "jax", "jax-jit": "jax", "onnxruntime": "onnxruntime"}


@pytest.mark.parametrize("command", COMMANDS["flags"])
def test_flags(fpcheck, command):
    status, out, _ = fpcheck(f"{command} --help")
    declarations = re.findall(r"^  (-\S+(?: \S+)*)", out, re.MULTILINE)
    flags = re.findall(r"(?<!\S)--?\w[\w-]*", " ".join(declarations))
    assert status == 0
    assert set(COMMANDS["flags"][command]) - set(flags) == set()


def test_version(fpcheck):
    status, out, _ = fpcheck("--version")
    assert (status, out.split()[0]) == (0, "fpcheck")


@pytest.mark.parametrize("option", COMMANDS["pytest_options"])
def test_pytest_options(pytestconfig, option):
    absent = object()
    assert pytestconfig.getoption(option, absent) is not absent


@pytest.mark.parametrize("engine", COMMANDS["engines"])
def test_built_in_engines_compute(fpcheck, engine):
    """The baseline has one trial, 2·3 + 1, which is exact in any arithmetic."""
    if engine in FRAMEWORK_OF and find_spec(FRAMEWORK_OF[engine]) is None:
        pytest.skip(f"needs {FRAMEWORK_OF[engine]}")
    trial = {
        "format": "float32",
        "activation": "relu",
        "layers": [{"weights": ["0x1p+1"], "bias": "0x1p+0"}],
        "x": ["0x1.8p+1"],
        "upstream": ["0x1p+0"],
    }
    trials = [{"name": "random-0", "trial": trial, "forward": ["0x1.cp+2"]}]
    Path("b.json").write_text(json.dumps({"version": 1, "engine": engine, "trials": trials}))
    assert fpcheck(f"baseline {engine} b.json")[0] == 0


def test_lemma_ids(fpcheck):
    """With no time to prove them, known lemmas are undecided. An unknown id is bad input."""
    lemmas = " ".join(COMMANDS["lemmas"])
    assert fpcheck(f"prove {lemmas} --format e4m2 --timeout 0.001")[0] in (0, 3)
    assert fpcheck("prove no-such-lemma --format e4m2")[0] == 2
