"""The built-in engines on their real frameworks, the ONNX export, and the examples."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from locations import EXAMPLES

from fpcheck.cli import main
from fpcheck.reference import Layer, Network, forward, get_activation, save_network


def needs(module):
    """Without importing it, since only the engine's own process uses it."""
    if not find_spec(module):
        pytest.skip(f"needs {module}")


@pytest.mark.parametrize(
    ("engine", "module", "fmt", "effort"),
    [
        ("torch", "torch", "bf16", 0.3),
        ("jax", "jax", "fp32", 0.05),
        ("jax-jit", "jax", "bf16", 0.05),
        ("onnxruntime", "onnxruntime", "fp16", 0.3),
    ],
)
def test_a_real_framework_passes_under_its_own_declaration(suite, engine, module, fmt, effort):
    needs(module)
    options = f"--fpcheck-format={fmt}", "--fpcheck-engine-timeout=120", "-k", "not survival"
    result = suite(engine, *options, f"--fpcheck-effort={effort}")
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] >= 11
    result.stdout.fnmatch_lines(["  engine-long in *: covered *"])


def test_a_missing_framework_names_the_extra_to_install(fpcheck, monkeypatch):
    Path("jax.py").write_text("import a_package_that_is_missing")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([os.getcwd(), *sys.path]))
    status, _, printed = fpcheck("probe jax-jit --format float32")
    assert status == 2
    assert printed.endswith("install fpcheck's jax extra\n")


def test_a_real_framework_passes_under_its_probed_declaration(suite):
    needs("onnxruntime")
    command = "probe onnxruntime --format fp32 --json probe.json"
    assert subprocess.run([sys.executable, "-m", "fpcheck", *command.split()]).returncode == 0
    assert json.loads(Path("probe.json").read_text())["accumulator"] == "float32"
    result = suite("onnxruntime", "--fpcheck-arithmetic=probe.json", "--fpcheck-effort=0.5")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["engine-widths *fp32*"])


def test_every_exported_activation_runs_in_onnx_runtime(tmp_path, capsys):
    runtime, onnx = map(pytest.importorskip, ("onnxruntime", "onnx"))
    from fpcheck.targets.frameworks.onnx_export import OPERATORS

    layers = [Layer.from_dense([[1, 2], [-3, 0.5]], [0, 1]), Layer.from_dense([[1, 4]], [9])]
    x = np.float32([[0.5, -1], [1, 0.25]])
    saved, exported = tmp_path / "net", tmp_path / "net.onnx"
    command = ["export", str(saved), "-o", str(exported)]
    for name in OPERATORS:
        network = Network(get_activation(name, "float32"), layers)
        save_network(network, saved)
        assert main(command) == 0
        onnx.checker.check_model(exported, full_check=True)
        (got,) = runtime.InferenceSession(exported).run(None, {"x": x})
        np.testing.assert_allclose(got, forward(network, x), rtol=1e-5, err_msg=name)

    save_network(Network(get_activation("x^3", "float32"), layers), saved)
    assert main(command) == 3
    assert "no operator for x^3" in capsys.readouterr().err
    onnx.checker.check_model(exported, full_check=True)  # the last export is left whole


def test_the_autograd_example(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(EXAMPLES / "torch_autograd.py"), run_name="__main__")
    assert "[7.0, 0.25, -1000.0, 0.0, -2.0, " in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_example(suite):
    shutil.copy(EXAMPLES / "c_engine.py", ".")
    source = (EXAMPLES / "dense.c").read_text()
    Path("dense.c").write_text(source)
    suite("c_engine:Dense", "--fpcheck-effort=0.3").assert_outcomes(passed=17)
    Path("dense.c").write_text(
        source.replace("k < inputs", "k < (inputs < 8 ? inputs : inputs & ~7)")
    )
    result = suite("c_engine:Dense", "-k", "cancellation")
    result.stdout.fnmatch_lines(["Likely cause: the forward sum drops the terms after*run of 8*"])
