"""Drawn networks through a file and back."""

from hypothesis import given
from oracles import assert_bits

from fpcheck import strategies
from fpcheck.reference import load_network, save_network


@given(network=strategies.networks(strategies.activations(strategies.formats()), max_depth=12))
def test_any_network_comes_back_from_its_file(network, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "round-trip.safetensors"
    save_network(network, path)
    first = path.read_bytes()
    loaded = load_network(path)
    assert loaded.activation == network.activation
    for ours, theirs in zip(loaded.layers, network.layers, strict=True):
        assert_bits(ours.dense(), theirs.dense())
        assert_bits(ours.bias, theirs.bias)
    save_network(loaded, path)
    assert path.read_bytes() == first
