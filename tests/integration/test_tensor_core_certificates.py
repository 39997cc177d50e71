"""A tensor core breaks the ordinary certificate, and `certify --arithmetic` covers it."""

import json
from pathlib import Path

import numpy as np
import pytest
from sample_models import LAYERS, X, relu_network

from fpcheck.reference import Certifier, Layer, Network, get_activation, matmul, save_network
from fpcheck.robustness import certify


def lossy_classifier(fmt, *, gap):
    """The first logit is 2^14 + 40 small terms - 2^14, and the second is 3/8 of that.

    Each small term is just under an ulp of 2^14 in float32, and `gap` zeros follow it.
    Rounding to nearest can lose half of each, and cutting loses all of it.
    """
    small = [(2.0**-5 * (1 - 2.0**-8), 2.0**-4), *[(0, 0)] * gap]
    weights, x = np.array([(128, 128), *small * 40, (-128, 128)]).T
    activation = get_activation("relu", fmt)
    threshold = activation.format.round(0.375 * (weights @ x))
    return Network(activation, [Layer.from_dense([weights, 0 * weights], [0, threshold])]), x[None]


@pytest.mark.parametrize(
    ("unit", "fmt", "gap"),
    [("v100", "float16", 0), ("a100", "bfloat16", 7), ("h100", "float16", 15)],
)
def test_cutting_breaks_the_ordinary_certificate_and_not_the_units(unit, fmt, gap):
    network, x = lossy_classifier(fmt, gap=gap)
    (layer,) = network.layers
    logits = matmul(x, layer.dense().T, layer.bias, format=fmt, arithmetic=unit, accumulator="fp32")
    ordinary = Certifier(network, accumulator="float32").certify(x, 0.0)
    assert (ordinary.certified[0], ordinary.predicted[0], logits.argmax()) == (True, 0, 1)

    options = {"eps": 0.0, "format": fmt, "accumulator": "float32", "attack": True}
    found = certify(network, x, arithmetic=unit, **options)
    assert (found.certificate.certified[0], found.certificate.predicted[0]) == (False, 1)
    assert found.counterexamples[0].logits.tolist() == logits[0].tolist()


def test_a_subnormal_factor_is_aligned_as_a_normal_one():
    """2^-24 · 2^15 counts as 2, so terms under 2^-22 are cut from beside it."""
    weights, x = [2.0**-24, 2.0**-11 - 2.0**-22, -(2.0**-24)], [[2.0**15, 2.0**-11, 2.0**15]]
    layer = Layer.from_dense([weights, [0] * 3], [0, 2.0**-24])
    network = Network(get_activation("relu", "float16"), [layer])
    assert Certifier(network, accumulator="float32").certify(x, 0.0).certified[0]
    on_card = Certifier(network, accumulator="float32", arithmetic={"unit": "v100"}).certify(x, 0.0)
    assert (on_card.certified[0], on_card.predicted[0]) == (False, 1)


@pytest.fixture
def run_certify(fpcheck):
    def run(options):
        save_network(relu_network(LAYERS), "m")
        np.save("x.npy", X)
        return fpcheck(f"certify m x.npy --eps 0.01 --json out.json {options}")

    return run


def saved():
    return json.loads(Path("out.json").read_text())


def test_an_ordinary_certificate_says_that_it_does_not_cover_tensor_cores(run_certify):
    _, out, _ = run_certify("--format float16 --accumulator float32")
    assert "Tensor cores cut toward zero and are not covered" in out
    assert "arithmetic" not in saved()


def test_both_instructions_are_covered_unless_one_is_named(run_certify):
    _, out, _ = run_certify("--format float16 --arithmetic H100")
    both = saved()
    assert "--accumulator float32 gives a tighter certificate" in out
    assert (both["arithmetic"], both["accumulators"]) == ("h100", ["float16", "float32"])

    _, out, _ = run_certify("--format float16 --arithmetic h100 --accumulator float32")
    assert "tighter" not in out
    assert "h100 sums in float32 in any order" in out
    pairs = [pair for pair in zip(both["radius"], saved()["radius"], strict=True) if pair[0]]
    assert pairs
    assert all(with_both < with_one for with_both, with_one in pairs)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--format float32 --arithmetic a100", "rounded or cut to tf32"),
        ("--format e4m3fn --arithmetic ada", "ada sums in float32 or float16"),
        ("--format bfloat16 --arithmetic mi250", "not checked against hardware"),
    ],
)
def test_the_assumptions_stand_beside_the_result(run_certify, options, said):
    status, out, _ = run_certify(options)
    assert status in (0, 1)
    assert said in out


def test_a_file_may_declare_narrow_partial_sums(run_certify):
    radii = []
    for declared in ({}, {"split_k": "unspecified", "partials": "bfloat16"}):
        Path("unit.json").write_text(json.dumps({"unit": "h100", **declared}))
        run_certify("--format bfloat16 --arithmetic unit.json --attack")
        radii.append(max(filter(None, saved()["radius"])))
    assert 0 < radii[1] < radii[0]
    assert saved()["arithmetic"]["partials"] == "bfloat16"


@pytest.mark.parametrize(
    ("options", "declared", "status", "cause"),
    [
        ("--format float16 --arithmetic h1000", None, 2, "is no file, and none of v100"),
        ("--format float64 --arithmetic h100", None, 2, "no model of h100 for float64"),
        ("--format bf16 --arithmetic h100 --accumulator bf16", None, 2, "not in bfloat16"),
        ("--format float16 --arithmetic d.json", {"bfloat16": {}}, 2, "no part for float16"),
        ("--format float16 --arithmetic d.json", {"output": "float32"}, 3, "results in float32"),
        (
            "--format float16 --arithmetic d.json",
            {"output_rounding": "up"},
            3,
            "output_rounding up",
        ),
    ],
)
def test_what_is_not_covered_gets_one_line(run_certify, options, declared, status, cause):
    Path("d.json").write_text(json.dumps(declared))
    got, _, error = run_certify(options)
    assert (got, error.count("\n")) == (status, 1)
    assert cause in error
