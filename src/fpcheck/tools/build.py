"""`fpcheck build`, `run` and `export`, as Python calls. The names in `__all__` are public."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from fpcheck.reference import (
    BadInput,
    Format,
    Network,
    Problem,
    WrongNetwork,
    build_network,
    build_shallowest,
    evaluate,
    load_network,
    save_network,
)
from fpcheck.reference.constructions.flat_tail.builders import full_depth
from fpcheck.reference.constructions.ranges import require_theorem_format
from fpcheck.reference.files import require_writable, write_atomically
from fpcheck.support.progress import progress_bar
from fpcheck.tables.table import Table, naming, read_inputs, read_problem
from fpcheck.targets.names import AnyPath, find_activation

__all__ = ["Table", "build", "export", "run"]

Note = Callable[[str], object]


def _silently(message: str) -> None:
    """Drop a note."""


def require_exact(network: Network, problem: Problem) -> None:
    with progress_bar("checking", len(problem)) as progress:
        f, g = evaluate(network, problem.x, problem.h[:, None], progress=progress)
    for row in np.flatnonzero((f[:, 0] != problem.f) | (g != problem.g).any(axis=1)).tolist()[:1]:
        raise WrongNetwork(
            f"{problem.name_rows(row)}: the built network gives f = {f[row, 0]} and "
            f"g = {g[row].tolist()}, so it was not written"
        )


def build(
    table: AnyPath,
    output: AnyPath,
    *,
    activation: str,
    format: str | Format,
    depth: int | None = None,
    note: Note = _silently,
) -> Network:
    """Build the network of a CSV table, check it on every row, and only then write it.

    The default depth is the least that the table allows.
    """
    table, output = Path(table), Path(output)
    rounded = find_activation(activation, format)
    require_theorem_format(rounded.format)
    require_writable(output, table)
    problem, notes = read_problem(table, rounded)
    rows = max(len(problem.leading_rows), len(problem.loss_rows))
    with naming(table):
        with progress_bar("building", rows) as progress:
            if depth is None:
                network = build_shallowest(problem, progress=progress)
            else:
                network = build_network(problem, depth, progress=progress)
        require_exact(network, problem)
    if network.depth < (full := full_depth(problem)):
        notes.append(f"for values and gradients of 0 off the table, pass --depth {full}")
    save_network(network, output)
    for message in notes:
        note(message)
    note(
        f"wrote {output}: depth {network.depth}, {network.units:,} units, "
        f"{network.stored_weights:,} weights, exact on all {len(problem):,} rows"
    )
    return network


def run(network: AnyPath | Network, table: AnyPath, *, note: Note = _silently) -> Table:
    """A network's value and gradient on each row of a CSV table."""
    network = network if isinstance(network, Network) else load_network(network)
    if network.outputs != 1:
        raise BadInput(f"a table has one f column, but the network has {network.outputs} outputs")
    x, h, notes = read_inputs(Path(table), network.format, network.inputs)
    with progress_bar("running", len(x)) as progress:
        f, g = evaluate(network, x, h[:, None], progress=progress)
    for message in notes:
        note(message)
    return Table(x, f[:, 0], h, g)


def export(network: AnyPath | Network, output: AnyPath) -> None:
    """Write a network as an ONNX model. It needs the onnx extra."""
    try:
        from fpcheck.targets.frameworks.onnx_export import to_onnx
    except ImportError:
        raise BadInput("ONNX is not installed; install fpcheck's onnx extra") from None
    sources = [] if isinstance(network, Network) else [Path(network)]
    loaded = network if isinstance(network, Network) else load_network(network)
    require_writable(Path(output), *sources)
    write_atomically(Path(output), to_onnx(loaded).SerializeToString())
