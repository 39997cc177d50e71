"""`fpcheck export`: a network as a state dict or an ONNX model."""

from pathlib import Path

from fpcheck.reference import BadInput, Network, load_network
from fpcheck.reference.files import require_writable, write_atomically
from fpcheck.reference.networks.dense_files import save_state_dict
from fpcheck.targets.names import AnyPath


def export(network: AnyPath | Network, output: AnyPath) -> None:
    """Write a network with dense weights, for another program to run.

    An `output` that ends in .safetensors gets a state dict that `nn.Sequential` loads. Any other
    gets an ONNX model, which needs the onnx extra.
    """
    output = Path(output)
    save = save_state_dict if output.suffix.lower() == ".safetensors" else _save_onnx
    input_files = []
    if not isinstance(network, Network):
        input_files.append(Path(network))
        network = load_network(network)
    require_writable(output, *input_files)
    save(network, output)


def _save_onnx(network: Network, output: Path) -> None:
    try:
        from fpcheck.targets.frameworks.onnx_export import to_onnx
    except ImportError:
        raise BadInput(
            "ONNX is not installed; install fpcheck's onnx extra, or name a .safetensors file"
        ) from None
    write_atomically(output, to_onnx(network).SerializeToString())
