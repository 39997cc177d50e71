"""`fpcheck run`: a network's values and gradients on the rows of a CSV table."""

from pathlib import Path

from fpcheck.reference import BadInput, Network, evaluate, load_network
from fpcheck.support.progress import progress_bar
from fpcheck.tables.reading import read_inputs
from fpcheck.tables.table import Table
from fpcheck.targets.names import AnyPath
from fpcheck.tools.notes import Note, ignore_note


def run(network: AnyPath | Network, table: AnyPath, *, note: Note = ignore_note) -> Table:
    """A network's value and gradient on each row of a CSV table."""
    if not isinstance(network, Network):
        network = load_network(network)
    if network.outputs != 1:
        raise BadInput(f"a table has one f column, but the network has {network.outputs} outputs")
    x, h, notes = read_inputs(Path(table), network.format, network.inputs)
    with progress_bar("running", len(x)) as progress:
        f, g = evaluate(network, x, h[:, None], progress=progress)
    for message in notes:
        note(message)
    return Table(x=x, f=f[:, 0], h=h, g=g)
