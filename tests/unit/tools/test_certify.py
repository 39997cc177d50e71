"""`fpcheck certify`: its files, its refusals and its counterexamples."""

import json
import sys
from fractions import Fraction
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from locations import EXAMPLES

from fpcheck.props import test_robustness
from fpcheck.props.lemmas import look_up
from fpcheck.props.solver import prove
from fpcheck.reference import (
    Certifier,
    Layer,
    Network,
    get_activation,
    get_format,
    save_network,
    spectral_norm,
)
from fpcheck.reference.robustness.upward import float_above, gamma, row_norms
from fpcheck.robustness import certify, load_model

CERTIFY = "certify m x.npy --eps 0.04 --format float32 --json out.json"
RNG = np.random.default_rng(0)
LAYERS = [
    (RNG.normal(size=(m, n)).astype(np.float32), RNG.normal(size=m).astype(np.float32))
    for n, m in pairwise([4, 5, 5, 3])
]
X = RNG.normal(size=(40, 4)).astype(np.float32)
needs_onnx = pytest.mark.skipif(not find_spec("onnx"), reason="needs the onnx extra")


def network(layers, fmt="float32"):
    return Network(get_activation("relu", fmt), [Layer.from_dense(*it) for it in layers])


def state_dict(layers=LAYERS, names=("0", "2", "10"), **changes):
    pairs = zip(names, layers, strict=False)
    stored = {
        f"{n}.{k}": it for n, pair in pairs for k, it in zip(("weight", "bias"), pair, strict=True)
    }
    safetensors.numpy.save_file(stored | changes, "m")
    np.save("x.npy", X)


def graph(style, last=None, **options):
    import onnx
    from onnx import helper, numpy_helper

    nodes, constants, end = [helper.make_node("Flatten", ["x"], ["flat"])], [], "flat"
    for k, (weights, bias) in enumerate(LAYERS):
        stored = {f"w{k}": weights if style == "Gemm" else weights.T, f"b{k}": bias}
        constants += [numpy_helper.from_array(it, name) for name, it in stored.items()]
        if style == "Gemm":
            nodes += [helper.make_node("Gemm", [end, *stored], [f"p{k}"], transB=1, **options)]
        else:
            nodes += [helper.make_node("MatMul", [end, f"w{k}"], [f"m{k}"])]
            nodes += [helper.make_node("Add", [f"b{k}", f"m{k}"], [f"p{k}"])]
        end = f"p{k}"
        if op := "Relu" if k < 2 else last:
            nodes += [helper.make_node(op, [end], [end := f"z{k}"])]
    x, y = (helper.make_tensor_value_info(it, 1, None) for it in ("x", end))
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y], constants)), "m")
    np.save("x.npy", X.reshape(-1, 2, 2))


def results():
    return json.loads(Path("out.json").read_text())


@pytest.mark.parametrize(
    "save",
    [
        state_dict,
        lambda: (state_dict(), save_network(network(LAYERS), "m")),
        pytest.param(lambda: graph("Gemm"), marks=needs_onnx),
        pytest.param(lambda: graph("MatMul"), marks=needs_onnx),
        pytest.param(lambda: graph("Gemm", "Softmax"), marks=needs_onnx),
        lambda: state_dict(names=("fc1", "fc2", "classifier")),
        lambda: state_dict(names=("input", "hidden", "output")),
    ],
)
def test_every_kind_of_file_gives_the_verdicts_of_plain_numpy(fpcheck, save):
    save()
    status, out, _ = fpcheck(CERTIFY)
    y = X.astype(float)
    for k, (weights, bias) in enumerate(LAYERS):
        y = (np.maximum(y, 0) if k else y) @ weights.T + bias
    top, last = y.argmax(axis=1), LAYERS[-1][0].astype(float)
    lipschitz = np.prod([np.linalg.norm(it.astype(float), 2) for it, _ in LAYERS[:-1]])
    apart = np.linalg.norm(last[top, None] - last, axis=2) * lipschitz
    radii = np.where(apart > 0, (y.max(axis=1)[:, None] - y) / (apart + 1e-300), np.inf).min(axis=1)
    found = results()
    assert found["predicted"] == top.tolist()
    assert found["certified"] == found["certified_real"] == (radii > 0.04).tolist()
    assert found["real_radius"] == pytest.approx(radii, rel=1e-9)
    assert all(0 < real - ours < 1e-5 for real, ours in zip(radii, found["radius"], strict=True))
    assert (status, 0 < sum(found["certified"]) < 40, "stored exactly" in out) == (1, True, True)
    assert fpcheck(CERTIFY.replace("0.04", "0"))[0] == 0


def test_the_radius_is_the_largest_that_is_certified():
    certifier = Certifier(network(LAYERS).cast(get_format("float16")), accumulator="float32")
    radius = certifier.certify(X, 0).radius.max()
    counts = [certifier.certify(X, it).certified.sum() for it in (radius, np.nextafter(radius, 9))]
    assert counts == [1, 0]


@needs_onnx
def test_a_bias_in_its_own_operator_costs_a_rounding(fpcheck):
    radii = []
    for style in ("Gemm", "MatMul"):
        graph(style)
        fpcheck(CERTIFY.replace("float32", "float16 --accumulator float32"))
        radii.append(max(it or 0 for it in results()["radius"]))
    assert (radii[0] > radii[1], results()["rounds_before_bias"]) == (True, True)


def test_a_state_dict_in_bfloat16_with_no_biases(fpcheck):
    weights = np.array([[1.5, 0], [0, -3]], ml_dtypes.bfloat16)
    header = json.dumps({"fc.weight": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]}})
    Path("m").write_bytes(len(header).to_bytes(8, "little") + header.encode() + weights.tobytes())
    assert load_model("m").network.layers[0].dense().tolist() == weights.tolist()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda: state_dict(**{"2.bias": np.full(5, np.nan)}), "layer '2' holds NaN"),
        (lambda: state_dict(**{"2.bias": np.zeros(4)}), "5 units but a bias of shape (4,)"),
        (lambda: state_dict([LAYERS[0], LAYERS[0]]), "takes 4 inputs but is given 5"),
        (lambda: state_dict(**{"1.running_mean": np.zeros(5)}), "'1.running_mean' is neither"),
        (lambda: state_dict(**{"0.weight": np.zeros((5, 1, 2, 2))}), "no dense layer"),
        (lambda: state_dict(**{"0.bias": np.full(5, 1e39)}), "overflows float32"),
        (lambda: Path("m").write_bytes(Path("m").read_bytes()[:-3]), "not a whole safetensors"),
        (lambda: Path("m").write_bytes(b"PK\x03\x04" * 9), "pickle or zip"),
        (lambda: Path("m").write_bytes(b""), "safetensors"),
        (lambda: Path("m").unlink(), "No such file"),
        (lambda: save_network(network(LAYERS).cast(get_format("e4m3")), "x.npy"), "not an .npy"),
        (lambda: np.save("x.npy", X[:, :3]), "its shape is (40, 3), but the model takes (n, 4)"),
        (lambda: np.save("x.npy", X[:2, :2]), "its shape is (2, 2)"),
        (lambda: np.save("x.npy", X[:0]), "no input"),
        (lambda: np.save("x.npy", np.where(X[7, 1] == X, np.nan, X)), "input 7 holds nan"),
        (lambda: np.save("x.npy", np.array([{}])), "of numbers"),
        pytest.param(lambda: graph("Gemm", "Tanh"), "Tanh ('z2') is not", marks=needs_onnx),
        pytest.param(lambda: graph("Gemm", "Relu"), "must be the logits", marks=needs_onnx),
        pytest.param(lambda: graph("Gemm", alpha=2.0), "alpha = beta = 1", marks=needs_onnx),
    ],
)
def test_bad_files_get_one_line(fpcheck, spoil, words):
    state_dict()
    spoil()
    status, out, err = fpcheck(CERTIFY)
    assert (status, out, err.count("\n"), Path("out.json").exists()) == (2, "", 1, False)
    assert words in err


@pytest.mark.parametrize("option", ["--eps -1", "--eps nan", "--accumulator fp16", "--json m"])
def test_bad_options_get_one_line(fpcheck, option):
    state_dict()
    status, _, err = fpcheck(f"{CERTIFY} {option}")
    assert (status, err.count("\n")) == (2, 1)


def test_an_overflow_refuses_the_certificate_and_is_reported(fpcheck):
    state_dict([(np.array([[3e4], [-1.0]]), np.zeros(2))])
    np.save("x.npy", [1, 3])
    status, out, _ = fpcheck(CERTIFY.replace("float32", "float16"))
    assert (status, results()["certified"], results()["no_overflow"]) == (1, *[[True, False]] * 2)
    assert "Overflow is not ruled out for 1 of 2" in out


@pytest.mark.parametrize(
    "stored",
    [lambda y: y, lambda y: y[:, None].astype(np.uint8), lambda y: y * 1.0, lambda y: np.eye(3)[y]],
    ids=["classes", "column", "floats", "one-hot"],
)
def test_certified_accuracy_counts_inputs_that_are_right_and_certified(fpcheck, stored):
    state_dict()
    fpcheck(CERTIFY)
    predicted, certified = (np.array(results()[key]) for key in ("predicted", "certified"))
    is_right = np.arange(40) % 4 > 0
    np.save("y.npy", stored(np.where(is_right, predicted, (predicted + 1) % 3)))
    out = fpcheck(f"{CERTIFY} --labels y.npy")[1]
    both = int((is_right & certified).sum())
    assert 0 < both < min(30, certified.sum())
    assert (results()["accuracy"], results()["certified_accuracy"]) == (0.75, both / 40)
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
    state_dict()
    np.save("y.npy", labels)
    status, out, err = fpcheck(f"{CERTIFY} --labels y.npy")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("fpcheck: y.npy: ")
    assert words in err


def test_a_cast_can_leave_a_certified_ball(fpcheck):
    """Class 0 leads below 1 + 2^-7, which is the bfloat16 value that 1.004 is cast to."""
    state_dict([(np.array([[0], [1]], np.float32), np.array([0, -1 - 2**-7], np.float32))])
    np.save("x.npy", [[1.0]])
    assert np.float32(1.004).astype(ml_dtypes.bfloat16) == 1 + 2**-7
    line = "certify m x.npy --eps 0.005 --format bfloat16 --accumulator float32 --json out.json"
    status, out, _ = fpcheck(line)
    assert (status, results()["casts_inputs"]) == (0, False)
    assert "--cast-inputs covers the cast" in out
    status, out, _ = fpcheck(f"{line} --cast-inputs")
    assert (status, results()["casts_inputs"]) == (1, True)
    assert "The cast is covered" in out
    assert fpcheck(f"{line} --cast-inputs --eps 0.003")[0] == 0


def balls_broken_by_a_cast(casts_inputs):
    """How many drawn balls are certified, and how many of those hold a cast of another class."""
    fmt, rng, certified, wrong = get_format("e4m3"), np.random.default_rng(1), 0, 0
    values = np.unique(fmt.values(-fmt.largest, fmt.largest))
    edges = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
    for _ in range(40):
        weights = fmt.round(rng.normal(size=(2, 2)))
        x = rng.normal(size=2) * 2.0 ** rng.integers(-8, 5)
        bias = fmt.round(-weights @ x + rng.normal(size=2) * np.abs(x).max() / 2)
        model = network([(weights, bias)], "e4m3")
        found = Certifier(model, accumulator="float32", casts_inputs=casts_inputs).certify([x], 0)
        if found.radius[0] < 0:
            continue
        # From each coordinate to the reals that round to each value.
        gaps = [np.maximum(np.maximum(edges[:-1] - c, c - edges[1:]), 0) for c in x]
        casts = values[np.argwhere(np.hypot(gaps[0][:, None], gaps[1]) <= found.radius[0])]
        logits, top = fmt.round(casts @ weights.T + bias), found.predicted[0]
        certified += 1
        wrong += not (logits[:, top] > logits[:, 1 - top]).all()
    return certified, wrong


def test_the_class_holds_at_the_cast_of_every_real_point_of_the_ball():
    certified, wrong = balls_broken_by_a_cast(casts_inputs=True)
    assert (certified > 15, wrong) == (True, 0)
    assert balls_broken_by_a_cast(casts_inputs=False)[1] > 0


def test_a_cast_that_can_overflow_is_not_certified():
    model = network([([[2**-8], [0]], [0, 0])], "float16")
    for cast_inputs in (False, True):
        found = certify(model, [[65504]], eps=20, format="float16", cast_inputs=cast_inputs)
        assert found.certificate.certified[0] == (not cast_inputs)


def test_float64_weights_that_torch_rounds_twice_are_counted(fpcheck):
    state_dict([(np.array([[1 + 2**-8 + 2**-40] * 4, [0.3] * 4]), np.zeros(2))])
    out = fpcheck(CERTIFY.replace("float32", "bfloat16"))[1]
    assert "torch casts them through float32, which gives another value for 4 of them" in out
    assert "torch" not in fpcheck(CERTIFY)[1]


def broken(layers, x, eps, fmt="float32"):
    found = certify(network(layers, fmt), [[x]], eps=eps, format=fmt, attack=True)
    assert (found.certificate.certified_real[0], found.certificate.certified[0]) == (True, False)
    (example,) = found.counterexamples
    real = test_robustness.real_logits(network(layers, fmt), example.x)
    assert real.index(max(real)) == example.real_class != example.float_class
    assert abs(Fraction(example.x[0]) - Fraction(x)) <= eps
    assert found.as_json()["results"][0]["verdict"] == "refuted"
    return example


def test_the_published_two_neuron_case():
    v, w, x = np.array([0x3F7D3300, 0x3F7D3301, 0x3E49F207], np.uint32).view(np.float32)
    z = np.float32(broken([([[v], [w]], [0, 0])], float(x), 1e-5).x[0])
    assert v * z == w * z


@pytest.mark.parametrize("fmt", ["bfloat16", "float32"])
def test_the_solver_finds_such_a_case_afresh(fmt):
    witness = prove(*look_up("real-certificate"), fmt).witness
    v, w, x, z = (float.fromhex(witness[it]) for it in "vwxz")
    broken([([[v], [w]], [0, 0])], x, max(abs(z - x), 0.9), fmt)


def test_a_cancelling_bias_is_refused_and_attacked():
    broken([([[1]], [1e6]), ([[0], [1]], [0.0078125, -1e6])], 0.125, 0.1)


def test_where_no_ball_breaks_a_boundary_does():
    found = certify(network(LAYERS), X, eps=0, format="float16", attack=True)
    (example,) = [it for it in found.counterexamples if it.radius or not it.in_ball]
    real = test_robustness.real_logits(network(LAYERS).cast(found.runs.format), example.x)
    assert (real.index(max(real)), example.radius > 1e-6) == (example.real_class, True)
    assert example.logits.argmax() == example.float_class != example.real_class


@pytest.mark.parametrize("scale", [1, 1e-300, 1e300])
@pytest.mark.parametrize("matrix", [RNG.normal(size=(128, 784)), np.eye(50), np.ones((9, 1))])
def test_norm_bounds_are_tight(matrix, scale):
    assert 0 < spectral_norm(matrix * scale) / np.linalg.norm(matrix, 2) / scale - 1 < 1e-9


def test_the_arithmetic_rounds_upward():
    for count, roundoff in ((785, 2**-11), (3, 2**-53), (130, 2**-24)):
        exact = (1 + Fraction(roundoff)) ** count - 1
        assert exact <= gamma(count, roundoff) < exact * Fraction(1 + 1e-12)
    for row in ([3e-320, 4e-320], [1e200, 1e-200], [0.1] * 1000):
        assert Fraction(row_norms(np.array(row)).item()) ** 2 >= sum(
            Fraction(it) ** 2 for it in row
        )
    assert float_above(Fraction(3, 10)) == np.nextafter(0.3, 1)


@pytest.mark.skipif(
    not all(map(find_spec, ["torch", "onnx", "sklearn", "matplotlib"])),
    reason="needs the examples extra",
)
def test_the_digits_example(pytester, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # beside other workers, its threads only wait
    run = pytester.run(sys.executable, EXAMPLES / "robust_digits.py")
    run.stdout.re_match_lines([r"accuracy 9\d", r"reals: [5-9]\d", r"bfloat16, .*float32: [5-9]\d"])
    assert Path("robust_digits/certified.png").read_bytes()[1:4] == b"PNG"
