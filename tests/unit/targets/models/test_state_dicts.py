"""What `certify` and `iterate` take a state dict to be, and what they say of it."""

import json
from itertools import pairwise
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from sample_models import saved_results

from fpcheck.robustness import load_model

CERTIFY = "certify m x.npy --eps 0 --format float32 --json out.json"
ITERATE = "iterate m --format e4m3 --range 0 1 --json out.json"


def save(names, widths, metadata=None, **other_tensors):
    """Save layers that run in this order, with inputs for them, and return their weights."""
    rng = np.random.default_rng(0)
    all_weights = [
        rng.normal(size=(outputs, inputs)).astype(np.float32)
        for inputs, outputs in pairwise(widths)
    ]
    keys = [f"{name}.weight" for name in names.split()]
    tensors = dict(zip(keys, all_weights, strict=True))
    safetensors.numpy.save_file(tensors | other_tensors, "m", metadata)
    np.save("x.npy", rng.normal(size=(3, widths[0])))
    return [weights.tolist() for weights in all_weights]


@pytest.mark.parametrize("line", [CERTIFY, ITERATE])
def test_relu_is_said_to_be_assumed_on_the_terminal_and_in_the_results(fpcheck, line):
    save("0 2", [2, 3, 2])
    out = fpcheck(line)[1]
    for text in (out, saved_results()["assumptions"][0], saved_results()["results"][0]["note"]):
        assert "the linear layers 0,2 in this order, with ReLU between them" in text
    assert saved_results()["warnings"] == []
    assert "with ReLU between them" in load_model("m").note


@pytest.mark.parametrize(
    ("names", "widths", "warning"),
    [
        ("0 2 10", [4, 4, 4, 4], None),
        ("fc1 fc2 fc10", [4, 4, 4, 4], None),
        ("fc1 fc2 classifier", [4, 5, 6, 3], None),
        ("fc1 fc2 classifier", [4, 5, 5, 3], None),
        ("input hidden output", [4, 5, 5, 3], None),
        ("stem body.0 body.2 head", [4, 5, 6, 7, 3], None),
        ("fc1 fc2 classifier", [5, 5, 5, 3], "the layers were taken as fc1,fc2,classifier"),
        ("input hidden output", [4, 5, 5, 4], "the layers were taken as input,hidden,output"),
        ("encoder decoder", [4, 5, 4], "the layers were taken as encoder,decoder"),
        ("a b", [4, 4, 4], "in the order of their names, a,b, but the shapes do not rule out"),
        ("fc1 fc2 out", [4, 4, 4, 4], "Give the right order with --layers"),
        ("4 2 0", [4, 5, 6, 3], "only in the order 4,2,0, against the numbers in their names"),
        ("0 1", [4, 5, 3], "0.weight and 1.weight leave no room for an activation"),
        ("net.0 net.2 net.3", [4, 5, 6, 3], "net.2.weight and net.3.weight leave no room"),
        ("embedding fc", [4, 5, 3], "not as an embedding"),
    ],
)
def test_the_order_taken_and_any_doubt_of_it(fpcheck, names, widths, warning):
    save(names, widths)
    out = fpcheck(CERTIFY)[1]
    assert saved_results()["layers"] == names.split()
    if warning:
        (given,) = saved_results()["warnings"]
        assert warning in given
        assert f"Warning: {given}" in out
    else:
        assert saved_results()["warnings"] == []


def test_iterate_warns_of_a_decoder_before_its_encoder_until_it_is_given_the_order(fpcheck):
    weights = save("encoder decoder", [1, 2, 1])
    out = fpcheck(ITERATE)[1]
    assert "order of their names, decoder,encoder" in out
    assert "--layers" in out
    states_of_two_coordinates = saved_results()["states"]
    assert "Warning" not in fpcheck(f"{ITERATE} --layers encoder,decoder")[1]
    assert saved_results()["states"] ** 2 == states_of_two_coordinates
    network = load_model("m", layers=["encoder", "decoder"]).network
    assert [layer.dense().tolist() for layer in network.layers] == weights


def test_further_modules_between_two_layers_are_said_to_be_assumed_idle(fpcheck):
    save("0 3", [4, 5, 3])
    assert "Assumed: Of the modules between 0.weight and 3.weight, one is" in fpcheck(CERTIFY)[1]


def test_a_tied_layer_that_is_stored_once_runs_twice(fpcheck):
    (weights,) = save("0", [3, 3], metadata={"2.weight": "0.weight"})
    assert [layer.dense().tolist() for layer in load_model("m").network.layers] == [weights] * 2
    assert "2.weight and 0.weight, are equal, and not transposed" in fpcheck(CERTIFY)[1]


def test_a_state_dict_in_bfloat16_with_no_biases(fpcheck):
    weights = np.array([[1.5, 0], [0, -3]], ml_dtypes.bfloat16)
    header = json.dumps({"fc.weight": {"dtype": "BF16", "shape": [2, 2], "data_offsets": [0, 8]}})
    Path("m").write_bytes(len(header).to_bytes(8, "little") + header.encode() + weights.tobytes())
    assert load_model("m").network.layers[0].dense().tolist() == weights.tolist()


ONES = np.ones(5, np.float32)


@pytest.mark.parametrize(
    ("names", "widths", "extra", "option", "words"),
    [
        ("in c b out", [4, 5, 5, 5, 3], {}, "", "give the order with --layers, such as in,"),
        ("a b", [4, 5, 3], {"c.weight": np.ones((2, 5))}, "", "no order of the layers a,b,c"),
        ("a b", [4, 5, 3], {}, "--layers b,a", "layer 'a' takes 4 inputs but is given 3"),
        ("a b", [4, 5, 3], {}, "--layers a", "leaves out b"),
        ("a b", [4, 4, 4], {}, "--layers a,b,a", "names 'a' twice"),
        ("a b", [4, 5, 3], {}, "--layers a,c", "names 'c', but the layers are a,b"),
        ("0 2", [4, 5, 3], {"1.weight": ONES}, "", "LayerNorm, RMSNorm and PReLU"),
        ("0 2", [4, 5, 3], {"1.running_var": ONES}, "", "fold each BatchNorm"),
        ("0 2", [4, 5, 3], {"1.bias": ONES}, "", "'1.bias' is the bias of no weight"),
        ("0 2", [4, 5, 3], {"0.weight_scale": ONES}, "", "'0.weight_scale' is neither"),
        ("0 2", [4, 5, 3], {"mean": ONES}, "", "'mean' is neither"),
        ("0 2", [4, 5, 3], {"0.weight": np.ones((5, 4), np.int8)}, "", "is I8"),
        ("0 2", [4, 5, 3], {"metadata": {"activation": "tanh"}}, "", "activation 'tanh'"),
    ],
)
def test_what_may_be_another_model_is_refused(fpcheck, names, widths, extra, option, words):
    save(names, widths, **extra)
    status, out, err = fpcheck(f"{CERTIFY} {option}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert words in err


def test_the_search_for_an_order_ends_on_many_layers_of_one_width(fpcheck):
    names = " ".join(a + b for a in "abcdef" for b in "abcdef")
    save(f"{names} zz", [2] * 37 + [3], **{"zy.weight": np.ones((4, 2))})
    status, _, err = fpcheck(CERTIFY)
    assert status == 2
    assert "--layers" in err


def test_layers_are_not_ignored_where_there_is_no_state_dict(fpcheck):
    status, _, err = fpcheck("iterate x*x --format e4m3 --range 0 1 --layers a,b")
    assert status == 2
    assert "this is a formula" in err
