"""A network as the state dict of an `nn.Sequential`. The layout is in docs/export.md."""

from pathlib import Path

import safetensors.numpy

from fpcheck.reference.errors import NotCovered
from fpcheck.reference.files import write_atomically
from fpcheck.reference.networks.files import with_sorted_header
from fpcheck.reference.networks.network import Network

FORMATS = ("float16", "bfloat16", "float32", "float64")
MAX_BYTES = 2**31


def save_state_dict(network: Network, path: Path) -> None:
    """Write dense weights in the network's own format. Equal networks give equal bytes."""
    _require_storable(network)
    dtype = network.format.dtype
    tensors = {}
    for index, layer in enumerate(network.layers):
        module = 2 * index  # the activations take the odd places
        tensors[f"{module}.weight"] = layer.dense().astype(dtype)
        tensors[f"{module}.bias"] = layer.bias.astype(dtype)
    # Loaders take "format" for the framework whose conventions the tensors follow.
    metadata = {"format": "pt", "activation": network.activation.name}
    write_atomically(path, with_sorted_header(safetensors.numpy.save(tensors, metadata)))


def _require_storable(network: Network) -> None:
    fmt = network.format
    if fmt.name not in FORMATS:
        raise NotCovered(f"nn.Linear does not run in {fmt}; it runs in {', '.join(FORMATS)}")
    size = fmt.bits // 8 * sum((layer.inputs + 1) * layer.outputs for layer in network.layers)
    if size > MAX_BYTES:
        raise NotCovered(
            f"the dense weights take {size:,} bytes; the limit is {MAX_BYTES >> 30} GiB"
        )
