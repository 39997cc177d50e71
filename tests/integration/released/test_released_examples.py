"""The examples in the docs and in examples/ of c4b4ecf still run."""

import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from locations import DATA

from fpcheck.conformance import large
from fpcheck.reference import Arithmetic, DeclaredEngine, Layer, Network, get_activation

RELEASED = DATA / "c4b4ecf"


@pytest.fixture(autouse=True)
def _beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(RELEASED / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("docs/python-*")), ids=lambda path: path.stem)
def test_python_in_the_docs(path, monkeypatch):
    # A baseline fills the time that it is given with large products, which c4b4ecf did not have.
    monkeypatch.setattr(large, "SECONDS_OF_A_RUN", 0.5)
    assert "assert " in path.read_text()
    runpy.run_path(str(path))


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("docs/console-*")), ids=lambda path: path.stem
)
def test_commands_in_the_docs(path, fpcheck):
    """The wording of a summary may change. The CSV that `run` prints may not."""
    for step in path.read_text().split("$ fpcheck ")[1:]:
        line, *shown = step.splitlines()
        words = shlex.split(line)
        status, out, _ = fpcheck(" ".join(words))
        assert status == 0
        if words[0] == "run":
            assert out.splitlines() == shown


def test_torch_autograd():
    pytest.importorskip("torch")
    runpy.run_path("examples/torch_autograd.txt", run_name="__main__")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_engine():
    engine = runpy.run_path("examples/c_engine.txt")["Dense"]()
    declared = DeclaredEngine(Arithmetic(**engine.arithmetic))
    layers = [Layer.from_dense([[1, 2], [3, -4]], [0, 1]), Layer.from_dense([[5, 6]], [7])]
    network = Network(get_activation("relu", "float32"), layers)
    x, upstream = np.array([[2.0, 1.0]]), np.array([[0.5]])
    assert engine.forward(network, x).tolist() == declared.forward(network, x).tolist() == [[45]]
    assert engine.backward(network, x, upstream).tolist() == [[11.5, -7]]


def test_robust_digits():
    """Its `main` trains for 60 epochs. This takes the same steps on a network of one."""
    for module in ("torch", "onnx", "sklearn", "matplotlib"):
        pytest.importorskip(module)
    example = runpy.run_path("examples/robust_digits.txt")
    x, labels, held, _ = example["digits"](mnist=False)
    example["export"](example["train"](x, labels, [8], epochs=1), Path("digits.onnx"))
    np.save("digits.npy", held[:4])
    found = example["certify"](
        "digits.onnx", "digits.npy", eps=0.3, format="float16", accumulator="float32"
    )
    assert found.certificate.predicted.shape == (4,)
