"""`fpcheck build`: the network of a CSV table, checked on every row before it is saved."""

from pathlib import Path

from fpcheck.reference import (
    Format,
    Network,
    NotCovered,
    PortableProof,
    Problem,
    WrongNetwork,
    build_network,
    build_shallowest,
    evaluate,
    prove_portable,
    save_network,
)
from fpcheck.reference.constructions.builders import full_depth
from fpcheck.reference.constructions.portable.construction import Portable
from fpcheck.reference.constructions.selection import require_covered_format
from fpcheck.reference.files import require_writable
from fpcheck.support.progress import progress_bar
from fpcheck.support.refusals import errors_about
from fpcheck.support.texts import counted
from fpcheck.tables.reading import read_problem
from fpcheck.targets.names import AnyPath, find_activation
from fpcheck.tools.notes import Note, ignore_note


def require_exact(network: Network, problem: Problem) -> None:
    """Raise `WrongNetwork` for the first row whose value or gradient the network misses."""
    with progress_bar("checking", len(problem)) as progress:
        f, g = evaluate(network, problem.x, problem.h[:, None], progress=progress)
    is_wrong = (f[:, 0] != problem.f) | (g != problem.g).any(axis=1)
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise WrongNetwork(
            f"{problem.name_rows(row)}: the built network gives f = {f[row, 0]} and "
            f"g = {g[row].tolist()}, so it was not written"
        )


def require_proof(network: Network, problem: Problem) -> PortableProof:
    """Raise `NotCovered` for the first row that is not proved for every engine."""
    with progress_bar("proving", len(problem)) as progress:
        proof = prove_portable(network, problem, progress=progress)
    if proof.unproved:
        row, obstacle = next(iter(proof.unproved.items()))
        raise NotCovered(
            f"{problem.name_rows(row)} is not proved for every engine, so the network was not "
            f"written: {obstacle}"
        )
    return proof


def _build_with_progress(problem: Problem, depth: int | None, *, portable: bool) -> Network:
    rows = max(len(problem.leading_rows), len(problem.loss_rows))
    with progress_bar("building", rows) as progress:
        if depth is None and not portable:
            return build_shallowest(problem, progress=progress)
        return build_network(problem, depth, progress=progress, portable=portable)


def build(
    table: AnyPath,
    output: AnyPath,
    *,
    activation: str,
    format: str | Format,
    depth: int | None = None,
    portable: bool = False,
    note: Note = ignore_note,
) -> Network:
    """Build the network of a CSV table, check it on every row, and only then write it.

    The default depth is the least that the table allows. A `portable` network gives the table
    under any order of summation, as in stock frameworks, and each row is proved for all of them.
    """
    table, output = Path(table), Path(output)
    rounded_activation = find_activation(activation, format)
    if portable:
        Portable().require_activation(rounded_activation)
    else:
        require_covered_format(rounded_activation.format)
    require_writable(output, table)

    problem, notes = read_problem(table, rounded_activation)
    with errors_about(table):
        network = _build_with_progress(problem, depth, portable=portable)
        require_exact(network, problem)
        if portable:
            notes += require_proof(network, problem).summary()
    if not portable and network.depth < (wanted_depth := full_depth(problem)):
        notes.append(f"for values and gradients of 0 off the table, pass --depth {wanted_depth}")
    save_network(network, output)

    for message in notes:
        note(message)
    note(
        f"wrote {output}: depth {network.depth}, {network.units:,} units, "
        f"{network.stored_weights:,} weights, exact on all {counted(len(problem), 'row')}"
    )
    return network
