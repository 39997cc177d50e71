"""`export` to a state dict: what the file holds, and what is refused."""

import numpy as np
import pytest
import safetensors

from fpcheck.cli import main
from fpcheck.commands import export
from fpcheck.reference import Layer, Network, NotCovered, get_activation, save_network
from fpcheck.robustness import load_model

DTYPES = {"float16": "F16", "bfloat16": "BF16", "float32": "F32", "float64": "F64"}


def two_layers(name, fmt):
    activation = get_activation(name, fmt)
    least, most = activation.format.smallest, activation.format.largest
    first = Layer.from_dense([[least, 0], [0, -most], [3, 0.5]], [-0.0, 1, least])
    return Network(activation, [first, Layer.from_dense([[1, 0, -4]], [most])])


@pytest.mark.parametrize("fmt", DTYPES)
def test_every_bit_is_kept_in_the_networks_own_format(fmt, tmp_path):
    network, path = two_layers("relu", fmt), tmp_path / "dense.safetensors"
    export(network, path)
    tensors = dict(safetensors.deserialize(path.read_bytes()))
    assert {key: (tensor["dtype"], tensor["shape"]) for key, tensor in tensors.items()} == {
        "0.weight": (DTYPES[fmt], [3, 2]),
        "0.bias": (DTYPES[fmt], [3]),
        "2.weight": (DTYPES[fmt], [1, 3]),
        "2.bias": (DTYPES[fmt], [1]),
    }
    for read, written in zip(load_model(path).network.layers, network.layers, strict=True):
        assert read.dense().tobytes() == written.dense().tobytes()
        assert read.bias.tobytes() == written.bias.tobytes()


def test_equal_networks_give_equal_bytes(tmp_path):
    paths = [tmp_path / f"{number}.SafeTensors" for number in range(8)]
    for path in paths:
        export(two_layers("x*tanh(x)", "float32"), path)
    assert len({path.read_bytes() for path in paths}) == 1
    with safetensors.safe_open(paths[0], "numpy") as stored:
        assert stored.metadata() == {"format": "pt", "activation": "x*tanh(x)"}


def test_certify_does_not_take_another_activation_for_relu(tmp_path, capsys):
    model, inputs = tmp_path / "dense.safetensors", tmp_path / "x.npy"
    export(two_layers("gelu", "float32"), model)
    np.save(inputs, np.eye(2))
    assert main(["certify", str(model), str(inputs), "--eps", "1", "--format", "float32"]) == 2
    assert "the activation 'gelu'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fmt", "output", "status", "cause"),
    [
        ("e5m2", "dense.safetensors", 3, "nn.Linear does not run in"),
        ("float32", "net.safetensors", 2, "would overwrite the input"),
        ("float32", "missing/dense.safetensors", 2, "does not exist"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(fmt, output, status, cause, tmp_path, capsys):
    saved = tmp_path / "net.safetensors"
    save_network(two_layers("relu", fmt), saved)
    before = saved.read_bytes()
    assert main(["export", str(saved), "-o", str(tmp_path / output)]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (list(tmp_path.iterdir()), saved.read_bytes()) == ([saved], before)


def test_a_sparse_network_that_is_huge_when_dense_is_refused(tmp_path):
    def empty(inputs, outputs):
        return Layer(inputs, np.zeros(outputs + 1, int), np.zeros(0, int), [], np.zeros(outputs))

    layers = [empty(1, 100_000), empty(100_000, 100_000), empty(100_000, 1)]
    with pytest.raises(NotCovered, match="the limit is 2 GiB"):
        export(Network(get_activation("relu", "float16"), layers), tmp_path / "dense.safetensors")


def test_an_exported_file_is_told_from_a_network(tmp_path, capsys):
    dense = tmp_path / "dense.safetensors"
    export(two_layers("relu", "float32"), dense)
    assert main(["export", str(dense), "-o", str(tmp_path / "again.safetensors")]) == 2
    assert "it is a state dict" in capsys.readouterr().err


def test_a_name_of_pytorchs_gets_a_note(tmp_path, capsys):
    pytest.importorskip("onnx")
    save_network(two_layers("relu", "float32"), tmp_path / "net")
    assert main(["export", str(tmp_path / "net"), "-o", str(tmp_path / "model.pt")]) == 0
    assert "model.pt is an ONNX model" in capsys.readouterr().err
