"""`fpcheck export` writes valid ONNX, which computes what the network does."""

import numpy as np
import pytest

from fpcheck.commands import export
from fpcheck.reference import Layer, Network, forward, get_activation
from fpcheck.robustness import load_model

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from fpcheck.targets.frameworks import onnx_export  # noqa: E402

RNG = np.random.default_rng(0)
LAYERS = [  # of small integers, so that sums are exact
    Layer.from_dense(RNG.integers(-4, 5, (4, outputs)).T, RNG.integers(-4, 5, outputs))
    for outputs in (4, 3)
]
X = RNG.integers(-3, 4, (5, 4)).astype(np.float32)
OF_SEVERAL_OPERATORS = ["relu6", "squared_relu"]


@pytest.mark.parametrize("fmt", onnx_export.FORMATS)
def test_every_export_passes_the_full_check(tmp_path, fmt):
    path = tmp_path / "m"
    for activation in [*onnx_export.OPERATORS, *OF_SEVERAL_OPERATORS]:
        export(Network(get_activation(activation, fmt), LAYERS), path)
        onnx.checker.check_model(path, full_check=True)
    export(Network(get_activation("relu", fmt), LAYERS), path)
    for read, written in zip(load_model(path).network.layers, LAYERS, strict=True):
        assert read.dense().tolist() == written.dense().tolist()


@pytest.mark.parametrize("activation", OF_SEVERAL_OPERATORS)
def test_an_activation_of_several_operators_is_exported_exactly(tmp_path, activation):
    network = Network(get_activation(activation, "float32"), LAYERS)
    export(network, tmp_path / "m")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    (outputs,) = onnxruntime.InferenceSession(tmp_path / "m", options).run(None, {"x": X})
    assert outputs.tolist() == forward(network, X).tolist()
