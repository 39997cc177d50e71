"""`fpcheck export`: a network as an ONNX model."""

from pathlib import Path

from fpcheck.reference import BadInput, Network, load_network
from fpcheck.reference.files import require_writable, write_atomically
from fpcheck.targets.names import AnyPath


def export(network: AnyPath | Network, output: AnyPath) -> None:
    """Write a network as an ONNX model. It needs the onnx extra."""
    try:
        from fpcheck.targets.frameworks.onnx_export import to_onnx
    except ImportError:
        raise BadInput("ONNX is not installed; install fpcheck's onnx extra") from None
    input_files = []
    if not isinstance(network, Network):
        input_files.append(Path(network))
        network = load_network(network)
    require_writable(Path(output), *input_files)
    write_atomically(Path(output), to_onnx(network).SerializeToString())
