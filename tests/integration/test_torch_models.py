"""Classifiers that PyTorch trains or exports."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from locations import EXAMPLES

from fpcheck.robustness import load_model


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dynamo", [False, True])
def test_an_onnx_export_of_torch_is_read(tmp_path, dynamo):
    pytest.importorskip("onnx")
    if dynamo:
        pytest.importorskip("onnxscript")
    torch = pytest.importorskip("torch")

    class Classifier(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x.view(x.size(0), -1)).log_softmax(1)

    first, last = torch.nn.Linear(4, 5), torch.nn.Linear(5, 3)
    model = Classifier(first, torch.nn.ReLU(), torch.nn.Dropout(), last).eval()
    if dynamo:
        any_batch = {"dynamic_shapes": ({0: torch.export.Dim("n")},)}
    else:
        any_batch = {"dynamic_axes": {"x": {0: "n"}}}
    path, images = tmp_path / "m.onnx", torch.ones(5, 1, 2, 2)
    torch.onnx.export(model, (images,), path, input_names=["x"], dynamo=dynamo, **any_batch)
    for layer, linear in zip(load_model(path).network.layers, [first, last], strict=True):
        assert layer.dense().tolist() == linear.weight.tolist()
        assert layer.bias.tolist() == linear.bias.tolist()


@pytest.mark.skipif(
    not all(map(find_spec, ["torch", "onnx", "sklearn", "matplotlib"])),
    reason="needs the examples extra",
)
def test_the_digits_example(pytester, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # beside other workers, its threads only wait
    run = pytester.run(sys.executable, EXAMPLES / "robust_digits.py")
    run.stdout.re_match_lines([r"accuracy 9\d", r"reals: [5-9]\d", r"bfloat16, .*float32: [5-9]\d"])
    assert Path("robust_digits/certified.png").read_bytes()[1:4] == b"PNG"
