"""An ONNX model is read as the function that ONNX Runtime runs, or is refused."""

import numpy as np
import pytest
from sample_models import saved_results

from fpcheck.reference import forward
from fpcheck.robustness import load_model

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

CERTIFY = "certify m x.npy --eps 0 --format float32 --json out.json"
RNG = np.random.default_rng(0)
SHAPES = {"W": (4, 4), "b": (4,), "V": (4, 3), "c": (3,)}
WEIGHTS = {name: RNG.integers(-4, 5, shape) for name, shape in SHAPES.items()}  # so sums are exact
X = RNG.integers(-3, 4, (5, 4)).astype(np.float32)
REST = "r = Relu(h) y = Gemm(r, V, c)"
PLAIN = f"h = Gemm(x, W, b) {REST}"
LOGITS = "h = Gemm(x, W, b) r = Relu(h) z = Gemm(r, V, c)"
FLAT = f"h = Gemm(f, W, b) {REST}"


def save(
    body, x="float[n,4]", y="float[n,3]", dtype="float32", opset=18, functions="", **constants
):
    """Save the graph with this body, in ONNX's text syntax, and inputs for it."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "my": 1]>'
    model = onnx.parser.parse_model(f"{header} g ({x} x) => ({y} y) {{ {body} }} {functions}")
    tensors = {name: weights.astype(dtype) for name, weights in WEIGHTS.items()} | constants
    for name, tensor in tensors.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(tensor), name))
    onnx.save(model, "m")
    np.save("x.npy", X)


def runtime_output(x):
    """What ONNX Runtime computes for the saved graph."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession("m", options).run(None, {"x": x})[0]


IMAGES = {"x": "float[n,2,2]"}
READ = {
    "plain": (PLAIN, {}),
    "transB": (f"h = Gemm<transB=1>(x, W, b) {REST}", {}),
    "transposed weights": (f"t = Transpose(W) m = MatMul(x, t) h = Add(b, m) {REST}", {}),
    "one bias for all": (f"h = Gemm(x, W, s) {REST}", {"s": np.float32(2)}),
    "beta without a bias": (f"h = Gemm<beta=0.0>(x, W) {REST}", {}),
    "cast weights": (f"w = Cast<to=1>(k) h = Gemm(x, w, b) {REST}", {"k": WEIGHTS["W"]}),
    "dropout": (f"g = Gemm(x, W, b) h = Dropout(g) {REST}", {}),
    "view, by the tracing exporter": (
        "s = Shape(x) k = Gather(s, i) u = Unsqueeze(k, a) t = Concat<axis=0>(u, m) "
        f"f = Reshape(x, t) {FLAT}",
        IMAGES | {"i": 0, "a": [0], "m": [-1]},
    ),
    "view, by the dynamo exporter": (
        "s = Shape<start=0, end=1>(x) k = Squeeze(s) u = Reshape(k, m) t = Concat<axis=0>(u, m) "
        f"f = Reshape<allowzero=1>(x, t) {FLAT}",
        IMAGES | {"m": [-1]},
    ),
}


@pytest.mark.parametrize(("body", "options"), READ.values(), ids=READ)
def test_the_network_gives_the_logits_of_the_runtime(fpcheck, body, options):
    save(body, **options)
    x = X.reshape(-1, 2, 2) if "x" in options else X
    assert forward(load_model("m").network, X).tolist() == runtime_output(x).tolist()


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 18])
def test_a_final_softmax_is_left_out_of_a_certificate_and_said_to_be(fpcheck, operator, opset):
    save(f"{LOGITS} y = {operator}(z)", opset=opset)
    out = fpcheck(CERTIFY)[1]
    assert saved_results()["predicted"] == runtime_output(X).argmax(axis=1).tolist()
    assert f"the logits, which are what is certified. The final {operator} is left out" in out


def test_a_graph_that_fits_only_a_batch_of_one_is_read_and_said_to(fpcheck):
    save(f"f = Reshape(x, t) {FLAT}", t=[1, -1])
    assert "one input at a time" in fpcheck(CERTIFY)[1]
    assert saved_results()["predicted"] == [runtime_output(x[None]).argmax() for x in X]


def test_a_final_softmax_is_not_left_out_of_an_iterate(fpcheck):
    save("z = Gemm(x, W, b) y = Softmax(z)", y="float[n,4]")
    status, _, err = fpcheck("iterate m --format e4m3 --range 0 0")
    assert status == 2
    assert "Softmax is part of the map" in err


def test_a_model_in_another_format_is_certified_only_after_a_cast(fpcheck):
    save(PLAIN, x="float16[n,4]", y="float16[n,3]", dtype="float16")
    words = "stored in float16. The certificate is for the model after a cast to float32"
    assert f"Warning: The model is {words}" in fpcheck(CERTIFY)[1]
    assert words in saved_results()["results"][0]["note"]
    assert "after a cast" not in fpcheck(CERTIFY.replace("float32", "float16"))[1]


def test_a_graph_that_casts_its_inputs_has_the_cast_covered(fpcheck):
    body = "f = Cast<to=10>(x) h = Gemm(f, W, b) r = Relu(h) z = Gemm(r, V, c) y = Cast<to=1>(z)"
    save(body, dtype="float16")
    fpcheck(CERTIFY.replace("float32", "float16"))
    assert saved_results()["casts_inputs"]
    save(f"f = Cast<to=1>(x) {FLAT}", x="float16[n,4]")
    assert "A cast of inputs to float16 is not covered" in fpcheck(f"{CERTIFY} --cast-inputs")[1]


OWN_RELU = '<domain: "my", opset_import: ["": 18]> Relu (a) => (z) { z = Tanh(a) }'
REFUSED = [
    (PLAIN, {"x": "int32[n,4]", "y": "int32[n,3]", "dtype": "int32"}, "input is int32"),
    (PLAIN, {"dtype": "int8"}, "is int8"),
    (PLAIN, {"dtype": "float16"}, "mixes float16 and float32"),
    (PLAIN, {"y": "int64[n,3]"}, "declared as int64"),
    (PLAIN.replace("Relu", "my.Relu"), {}, "of the domain 'my'"),
    (PLAIN.replace("Relu", "my.Relu"), {"functions": OWN_RELU}, "a function of the domain 'my'"),
    (f"t = my.Transpose(W) h = Gemm(x, t, b) {REST}", {}, "of the domain 'my'"),
    (f"t = my.Identity(W) h = Gemm(x, t, b) {REST}", {}, "of the domain 'my'"),
    (PLAIN.replace("Relu", "Relu<alpha=0.1>"), {}, "the attribute 'alpha' of Relu"),
    (f"h = MatMul<transB=1>(x, W) {REST}", {}, "the attribute 'transB' of MatMul"),
    (f'h = Gemm<activation="Tanh">(x, W, b) {REST}', {}, "the attribute 'activation'"),
    (f"h = Gemm<beta=0.0>(x, W, b) {REST}", {}, "alpha = beta = 1"),
    (f"h = Gemm<transA=1>(x, W, b) {REST}", {}, "transA = 0"),
    (f"h = Gemm<transB=1.0>(x, W, b) {REST}", {}, "not valid ONNX"),
    (f"h = MatMul(W, x) {REST}", {}, "must be constant weights"),
    (f"h = Gemm(x, W, s) {REST}", {"s": np.ones((4, 1), np.float32)}, "bias of shape (4, 1)"),
    (f"g = Gemm(x, W, b) h = Add(g, x) {REST}", {}, "with constants alone"),
    (f"g = Gemm(x, W, b) h = Add(g, b) {REST}", {}, "a second bias"),
    (f"f = Div(x, b) {FLAT}", {}, "Div ('f') is not supported"),
    (f"f = Relu(x) {FLAT}", {}, "follows the input"),
    ("h = Gemm(x, W, b) y = Gemm(h, V, c)", {}, "follows Gemm"),
    (f"t = Transpose<perm=[0,2,1]>(x) f = Flatten(t) {FLAT}", IMAGES, "Transpose ('t')"),
    (f"f = Reshape(x, t) {FLAT}", {"x": "float[n,8]", "t": [-1, 4]}, "the shape (2n, 4)"),
    (f"f = Flatten<axis=2>(x) {FLAT}", {"x": "float[n,3,4]"}, "the shape (3n, 4)"),
    (f"{LOGITS} y = Softmax<axis=0>(z)", {}, "over axis 0"),
    (f"{LOGITS} y = Identity(h)", {}, "the chain's last result"),
    (f"{PLAIN} z = Relu(y)", {}, "must be the logits"),
    (f"{LOGITS} y = Cast<to=10>(z)", {"y": "float16[n,3]"}, "rounds the results of a layer"),
    (f"i = Cast<to=6>(x) f = Cast<to=1>(i) {FLAT}", {}, "casts to int32"),
    (f"i = Cast<to=10>(x) f = Cast<to=1>(i) {FLAT}", {}, "rounded to float16 before"),
    (f"f = Dropout(x, p, t) {FLAT}", {"p": np.float32(0.5), "t": True}, "training mode"),
    (f"s = Shape<end=1>(x) k = Cast<to=1>(s) h = Gemm(x, W, k) {REST}", {}, "on the shape"),
    (f"W = Transpose(k) {PLAIN}", {"k": np.eye(4, dtype=np.float32)}, "'W' twice"),
]


@pytest.mark.parametrize(
    ("body", "options", "words"), REFUSED, ids=[words for _, _, words in REFUSED]
)
def test_another_function_is_refused(fpcheck, body, options, words):
    save(body, **options)
    status, out, err = fpcheck(CERTIFY)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize("opset", [6, 999])
def test_an_unknown_opset_is_beyond_a_limit(fpcheck, opset):
    save(PLAIN, opset=opset)
    status, _, err = fpcheck(CERTIFY)
    assert status == 3
    assert f"opset {opset}" in err


def test_inputs_with_their_channels_last_are_refused(fpcheck):
    save("f = Flatten(x) y = MatMul(f, k)", x="float[n,2,3]", k=np.ones((6, 3), np.float32))
    np.save("x.npy", np.ones((1, 3, 2)))
    status, _, err = fpcheck(CERTIFY)
    assert status == 2
    assert "the shape (3, 2), but the model takes (2, 3)" in err
