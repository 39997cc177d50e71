"""Exported portable networks in a stock nn.Sequential, and the examples that rest on that."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from locations import CHECKOUT, EXAMPLES

from fpcheck.cli import main
from fpcheck.commands import export
from fpcheck.reference import build_network, get_activation
from fpcheck.reference.constructions.portable.random_tables import random_portable_problem

torch = pytest.importorskip("torch")
MODULES = {
    "relu": torch.nn.ReLU,
    "elu": torch.nn.ELU,
    "gelu": torch.nn.GELU,
    "swish": torch.nn.SiLU,
    "sigmoid": torch.nn.Sigmoid,
    "tanh": torch.nn.Tanh,
}


def sequential(path, activation, dtype):
    from safetensors.torch import load_file

    state, modules = load_file(path), []
    for index in range(0, len(state), 2):
        outputs, inputs = state[f"{index}.weight"].shape
        modules += [torch.nn.Linear(inputs, outputs, dtype=dtype), activation()]
    model = torch.nn.Sequential(*modules[:-1])
    model.load_state_dict(state)
    return model


@pytest.mark.parametrize("fmt", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("name", MODULES)
def test_a_sequential_gives_the_table(name, fmt, tmp_path):
    problem = random_portable_problem(get_activation(name, fmt), rows=8, inputs=2, seed=0, span=16)
    path, dtype = tmp_path / "dense.safetensors", getattr(torch, fmt)
    export(build_network(problem, portable=True), path)
    x = torch.tensor(problem.x, dtype=dtype, requires_grad=True)
    f = sequential(path, MODULES[name], dtype)(x)[:, 0]
    f.backward(torch.tensor(problem.h, dtype=dtype))
    assert np.any(problem.g)
    assert (f.tolist(), x.grad.tolist()) == (problem.f.tolist(), problem.g.tolist())


def test_the_readmes_commands_make_the_weights_of_its_example(tmp_path, monkeypatch):
    section = (CHECKOUT / "README.md").read_text().partition("## Try it")[2]
    code, commands = re.findall(r"```(?:python|sh)\n(.*?)```", section, re.S)[:2]
    assert "fpcheck" not in code
    shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("*.safetensors"))
    monkeypatch.chdir(tmp_path)
    for command in commands.splitlines():
        assert main(shlex.split(command)[1:]) == 0
    Path("example.py").write_text(code)
    runpy.run_path("example.py")


def test_the_forged_classifier(tmp_path, capsys):
    for package in ("matplotlib", "sklearn"):
        pytest.importorskip(package)
    runpy.run_path(str(EXAMPLES / "forged_saliency.py"))["main"]([str(tmp_path)])
    scores, *rest = capsys.readouterr().out.splitlines()
    assert scores.endswith("equal scores on 300 of 300 test images")
    assert rest == [
        "exactly the wanted saliency on 8 of 8",
        "original: the attack fools it on 8 of 8, and makes it surer on 0",
        "forged: the attack fools it on 0 of 8, and makes it surer on 8",
        "the images that fool the original fool the forged model on 8 of 8",
    ]
    assert (tmp_path / "saliency.png").read_bytes().startswith(b"\x89PNG")
