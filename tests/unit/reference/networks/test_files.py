"""Networks in safetensors files."""

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from locations import DATA

from fpcheck.reference import (
    BadInput,
    Layer,
    Network,
    evaluate,
    get_activation,
    load_network,
    save_network,
)

METADATA = {"version": "1", "format": "float16", "activation": "relu", "inputs": "2"}
TENSORS = {
    "layers.0.indptr": np.array([0, 2]),
    "layers.0.indices": np.array([0, 1]),
    "layers.0.weights": np.array([1.0, -2.0]),
    "layers.0.bias": np.array([0.5]),
}


def test_the_layout_is_the_documented_one(tmp_path):
    network = Network(get_activation("relu", "fp16"), [Layer.from_dense([[1, -2]], [0.5])])
    save_network(network, tmp_path / "n")
    with safetensors.safe_open(tmp_path / "n", "numpy") as stored:
        assert stored.metadata() == METADATA
    loaded = safetensors.numpy.load_file(tmp_path / "n")
    assert loaded.keys() == TENSORS.keys()
    for key, expected in TENSORS.items():
        assert (loaded[key].dtype, loaded[key].tolist()) == (expected.dtype, expected.tolist())


def test_a_stored_version_1_file_still_opens():
    network = load_network(DATA / "xor-v1.safetensors")
    f, g = evaluate(network, [[0, 0], [0, 1], [1, 0]], [[1], [-2], [0.5]])
    assert (f.tolist(), g.tolist()) == ([[0], [1], [1]], [[3, -0.5], [0, 128], [2**-9, 0]])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": "2"}, "version '2'"),
        ({"format": None}, "missing required field `format`"),
        ({"version": None}, "missing required field `version`"),
        ({"version": "2", "inputs": None}, "version '2'"),
        ({"inputs": "1.5"}, "inputs"),
        ({"inputs": "9" * 5000}, "inputs"),
        ({"format": "int8"}, "unknown format"),
        ({"inputs": "-1"}, "inputs"),
        ({"inputs": "99999999999"}, "inputs"),
        ({"inputs": "1"}, "outside"),
        ({"layers.0.bias": None}, "bias is missing"),
        ({"layers.2.bias": np.zeros(1)}, "belongs to none"),
        ({"layers.0.bias": np.zeros(1, np.float32)}, "F32"),
        ({"layers.0.bias": np.zeros((1, 1))}, "one-dimensional"),
        ({"layers.0.bias": np.zeros(2)}, "lengths"),
        ({"layers.0.bias": np.array([np.inf])}, "no finite"),
        ({"layers.0.weights": np.array([0.1, 1])}, "no finite float16"),
        ({"layers.0.indices": np.array([1, 0])}, "ascend"),
        ({"layers.0.indices": np.array([-1, 0])}, "outside"),
        ({"layers.0.indptr": np.array([0, 9])}, "indptr"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, words):
    """A change to None leaves the key out."""
    changed = METADATA | TENSORS | change
    kept = {key: value for key, value in changed.items() if value is not None}
    metadata = {key: value for key, value in kept.items() if key in METADATA}
    tensors = {key: value for key, value in kept.items() if key not in METADATA}
    safetensors.numpy.save_file(tensors, tmp_path / "n", metadata)
    with pytest.raises(BadInput, match=words):
        load_network(tmp_path / "n")
