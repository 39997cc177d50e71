"""`fpcheck certify`: its verdicts, its refusals and what it says of them."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from sample_models import (
    LAYERS,
    X,
    needs_onnx,
    relu_network,
    save_onnx_graph,
    save_state_dict,
    saved_results,
)

from fpcheck.reference import Certifier, get_format, save_network
from fpcheck.robustness import certify

CERTIFY = "certify m x.npy --eps 0.04 --format float32 --json out.json"


def save_network_file():
    save_network(relu_network(LAYERS), "m")
    np.save("x.npy", X)


def classes_and_radii_in_numpy():
    """The class of each input, and its margin over the Lipschitz constant of that margin."""
    *hidden, last = [weights.astype(float) for weights, _ in LAYERS]
    logits = X.astype(float)
    for index, (weights, bias) in enumerate(LAYERS):
        if index > 0:
            logits = np.maximum(logits, 0)
        logits = logits @ weights.T + bias
    classes = logits.argmax(axis=1)
    margins = logits.max(axis=1)[:, None] - logits
    lipschitz_of_hidden = np.prod([np.linalg.norm(weights, 2) for weights in hidden])
    lipschitz = np.linalg.norm(last[classes, None] - last, axis=2) * lipschitz_of_hidden
    radii = np.where(lipschitz > 0, margins / (lipschitz + 1e-300), np.inf)
    return classes, radii.min(axis=1)


@pytest.mark.parametrize(
    "save",
    [
        save_state_dict,
        save_network_file,
        pytest.param(lambda: save_onnx_graph("Gemm"), marks=needs_onnx),
        pytest.param(lambda: save_onnx_graph("MatMul"), marks=needs_onnx),
        pytest.param(lambda: save_onnx_graph("Gemm", "Softmax"), marks=needs_onnx),
        lambda: save_state_dict(names=("fc1", "fc2", "classifier")),
        lambda: save_state_dict(names=("input", "hidden", "output")),
    ],
)
def test_every_kind_of_file_gives_the_verdicts_of_plain_numpy(fpcheck, save):
    save()
    status, out, _ = fpcheck(CERTIFY)
    classes, real_radii = classes_and_radii_in_numpy()
    results = saved_results()
    assert results["predicted"] == classes.tolist()
    assert results["certified"] == results["certified_real"] == (real_radii > 0.04).tolist()
    assert results["real_radius"] == pytest.approx(real_radii, rel=1e-9)
    lost_to_rounding = real_radii - results["radius"]
    assert ((lost_to_rounding > 0) & (lost_to_rounding < 1e-5)).all()
    assert 0 < sum(results["certified"]) < len(X)
    assert status == 1
    assert "stored exactly" in out
    assert fpcheck(CERTIFY.replace("0.04", "0"))[0] == 0


def test_the_radius_is_the_largest_that_is_certified():
    certifier = Certifier(relu_network(LAYERS).cast(get_format("float16")), accumulator="float32")
    radius = certifier.certify(X, 0).radius.max()
    assert certifier.certify(X, radius).certified.sum() == 1
    assert certifier.certify(X, np.nextafter(radius, np.inf)).certified.sum() == 0


@needs_onnx
def test_a_bias_in_its_own_operator_costs_a_rounding(fpcheck):
    def largest_radius(product):
        save_onnx_graph(product)
        fpcheck(CERTIFY.replace("float32", "float16 --accumulator float32"))
        return max(radius or 0 for radius in saved_results()["radius"])

    assert largest_radius("Gemm") > largest_radius("MatMul")
    assert saved_results()["rounds_before_bias"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda: save_state_dict(changes={"2.bias": np.full(5, np.nan)}), "layer '2' holds NaN"),
        (
            lambda: save_state_dict(changes={"2.bias": np.zeros(4)}),
            "5 units but a bias of shape (4,)",
        ),
        (lambda: save_state_dict([LAYERS[0], LAYERS[0]]), "takes 4 inputs but is given 5"),
        (
            lambda: save_state_dict(changes={"1.running_mean": np.zeros(5)}),
            "'1.running_mean' is neither",
        ),
        (lambda: save_state_dict(changes={"0.weight": np.zeros((5, 1, 2, 2))}), "no dense layer"),
        (lambda: save_state_dict(changes={"0.bias": np.full(5, 1e39)}), "overflows float32"),
        (lambda: Path("m").write_bytes(Path("m").read_bytes()[:-3]), "not a whole safetensors"),
        (lambda: Path("m").write_bytes(b"PK\x03\x04" * 9), "pickle or zip"),
        (lambda: Path("m").write_bytes(b""), "safetensors"),
        (lambda: Path("m").unlink(), "No such file"),
        (
            lambda: save_network(relu_network(LAYERS).cast(get_format("e4m3")), "x.npy"),
            "not an .npy",
        ),
        (lambda: np.save("x.npy", X[:, :3]), "its shape is (40, 3), but the model takes (n, 4)"),
        (lambda: np.save("x.npy", X[:2, :2]), "its shape is (2, 2)"),
        (lambda: np.save("x.npy", X[:0]), "no input"),
        (lambda: np.save("x.npy", np.where(X[7, 1] == X, np.nan, X)), "input 7 holds nan"),
        (lambda: np.save("x.npy", np.array([{}])), "of numbers"),
        pytest.param(
            lambda: save_onnx_graph("Gemm", "Tanh"), "Tanh ('last') is not", marks=needs_onnx
        ),
        pytest.param(
            lambda: save_onnx_graph("Gemm", "Relu"), "must be the logits", marks=needs_onnx
        ),
        pytest.param(
            lambda: save_onnx_graph("Gemm", alpha=2.0), "alpha = beta = 1", marks=needs_onnx
        ),
    ],
)
def test_bad_files_get_one_line(fpcheck, spoil, words):
    save_state_dict()
    spoil()
    status, out, err = fpcheck(CERTIFY)
    assert (status, out, err.count("\n"), Path("out.json").exists()) == (2, "", 1, False)
    assert words in err


@pytest.mark.parametrize("option", ["--eps -1", "--eps nan", "--accumulator fp16", "--json m"])
def test_bad_options_get_one_line(fpcheck, option):
    save_state_dict()
    status, _, err = fpcheck(f"{CERTIFY} {option}")
    assert (status, err.count("\n")) == (2, 1)


def test_an_overflow_refuses_the_certificate_and_is_reported(fpcheck):
    save_state_dict([(np.array([[3e4], [-1.0]]), np.zeros(2))])
    np.save("x.npy", [1, 3])
    status, out, _ = fpcheck(CERTIFY.replace("float32", "float16"))
    assert status == 1
    assert saved_results()["certified"] == saved_results()["no_overflow"] == [True, False]
    assert "Overflow is not ruled out for 1 of 2" in out


@pytest.mark.parametrize(
    "encode",
    [lambda y: y, lambda y: y[:, None].astype(np.uint8), lambda y: y * 1.0, lambda y: np.eye(3)[y]],
    ids=["classes", "column", "floats", "one-hot"],
)
def test_certified_accuracy_counts_inputs_that_are_right_and_certified(fpcheck, encode):
    save_state_dict()
    fpcheck(CERTIFY)
    predicted = np.array(saved_results()["predicted"])
    certified = np.array(saved_results()["certified"])
    is_right = np.arange(40) % 4 > 0
    np.save("y.npy", encode(np.where(is_right, predicted, (predicted + 1) % 3)))
    out = fpcheck(f"{CERTIFY} --labels y.npy")[1]
    both = int((is_right & certified).sum())
    assert 0 < both < min(30, certified.sum())
    assert (saved_results()["accuracy"], saved_results()["certified_accuracy"]) == (0.75, both / 40)
    assert f"Accuracy: 30 of 40 (75%). Certified accuracy: {both} of 40" in out


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        (np.zeros(39), "there are 40 inputs to label"),
        (np.zeros((20, 2)), "there are 40 inputs to label"),
        (np.full(40, 3), "label 0 is 3, but the classes are 0 to 2"),
        (np.full(40, -1), "label 0 is -1"),
        (np.full(40, 0.5), "label 0 is 0.5"),
        (np.full(40, np.nan), "label 0 is nan"),
        (np.full((40, 3), 1 / 3), "not one-hot"),
        (np.full(40, "cat"), "save the labels as integers"),
    ],
)
def test_bad_labels_get_one_line(fpcheck, labels, words):
    save_state_dict()
    np.save("y.npy", labels)
    status, out, err = fpcheck(f"{CERTIFY} --labels y.npy")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("fpcheck: y.npy: ")
    assert words in err


def test_a_cast_can_leave_a_certified_ball(fpcheck):
    """Class 0 leads below 1 + 2^-7, which is the bfloat16 value that 1.004 is cast to."""
    save_state_dict([(np.array([[0], [1]], np.float32), np.array([0, -1 - 2**-7], np.float32))])
    np.save("x.npy", [[1.0]])
    assert np.float32(1.004).astype(ml_dtypes.bfloat16) == 1 + 2**-7
    line = "certify m x.npy --eps 0.005 --format bfloat16 --accumulator float32 --json out.json"
    status, out, _ = fpcheck(line)
    assert (status, saved_results()["casts_inputs"]) == (0, False)
    assert "--cast-inputs covers the cast" in out
    status, out, _ = fpcheck(f"{line} --cast-inputs")
    assert (status, saved_results()["casts_inputs"]) == (1, True)
    assert "The cast is covered" in out
    assert fpcheck(f"{line} --cast-inputs --eps 0.003")[0] == 0


def test_a_cast_that_can_overflow_is_not_certified():
    model = relu_network([([[2**-8], [0]], [0, 0])], "float16")
    for cast_inputs in (False, True):
        certification = certify(model, [[65504]], eps=20, format="float16", cast_inputs=cast_inputs)
        assert certification.certificate.certified[0] == (not cast_inputs)


def test_float64_weights_that_torch_rounds_twice_are_counted(fpcheck):
    save_state_dict([(np.array([[1 + 2**-8 + 2**-40] * 4, [0.3] * 4]), np.zeros(2))])
    out = fpcheck(CERTIFY.replace("float32", "bfloat16"))[1]
    assert "torch casts them through float32, which gives another value for 4 of them" in out
    assert "torch" not in fpcheck(CERTIFY)[1]
