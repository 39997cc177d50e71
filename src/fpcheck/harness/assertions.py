"""Exact comparisons that refute a claim at the first row that fails, with that row as witness."""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.harness.claims import Refuted
from fpcheck.harness.pieces import COMPARER
from fpcheck.reference import Network, Problem, evaluate, input_bound
from fpcheck.reference.arrays import Floats, as_floats

_MOST_SHOWN_OF_A_ROW = 16
ROWS_OF_A_PIECE = 8192  # at least; with fewer, the engine would gain less from skipping

Passes = Callable[[Network, Floats, Floats], tuple[Floats, Floats]]


def require_rows(holds: ArrayLike, message: str, **columns: ArrayLike) -> int:
    """Refute at the first row where `holds` has a False, showing that row of each column.

    Of a wide row it shows the first wrong element. Returns the number of rows.
    """
    rows = np.atleast_1d(holds)
    if rows.dtype != np.bool_ and rows.size:
        raise TypeError(f"require_rows takes an array of conditions, and not one of {rows.dtype}")
    if rows.all():
        return len(rows)
    first_wrong = tuple(np.argwhere(~rows)[0].tolist())
    is_wide = rows[0].size > _MOST_SHOWN_OF_A_ROW
    witness = {}
    for name, column in columns.items():
        values = np.atleast_1d(as_floats(column))
        if is_wide and values.shape == rows.shape:
            witness[name] = values[first_wrong]
        else:
            witness[name] = values[first_wrong[0]]
    if is_wide:
        message += f" at {list(first_wrong)}"
    shown = ", ".join(f"{name} = {value.tolist()}" for name, value in witness.items())
    raise Refuted(f"{message}: {shown}", **witness)


def require_odd(x: ArrayLike, y: ArrayLike, plus: Floats, minus: Floats) -> int:
    """D(x, -y) = -D(x, y) on every row, with NaN on both sides or on neither."""
    odd = (minus == -plus) | (np.isnan(minus) & np.isnan(plus))
    return require_rows(odd, "D(x, -y) is not -D(x, y)", x=x, y=y, got=minus, expected=-plus)


def require_table(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    f: ArrayLike,
    g: ArrayLike,
    passes: Passes = evaluate,
) -> int:
    """The network has f(x) = f and D(x, y) = g on every row, exactly: +0 is -0, NaN is nothing."""
    x = as_floats(x)
    y = np.broadcast_to(as_floats(y), len(x))
    f = np.broadcast_to(as_floats(f), len(x))
    g = np.broadcast_to(as_floats(g), x.shape)
    run_piece, count = COMPARER.get(), len(x) // ROWS_OF_A_PIECE
    if run_piece is None or count < 2:
        return _require_block(network, passes, x, y, f, g)
    digest, compared = _digest(network, x, y, f, g), 0
    for block in zip(*(np.array_split(column, count) for column in (x, y, f, g)), strict=True):
        compared += run_piece(digest, partial(_require_block, network, passes, *block))
    return compared


def _require_block(
    network: Network, passes: Passes, x: Floats, y: Floats, f: Floats, g: Floats
) -> int:
    values, gradients = passes(network, x, y[:, None])
    require_rows(values[:, 0] == f, "wrong value", x=x, got=values[:, 0], expected=f)
    return require_rows(gradients == g, "wrong gradient", x=x, y=y, got=gradients, expected=g)


def _digest(network: Network, *columns: Floats) -> str:
    """It names a table's pieces, so that they count for no other network and no other targets."""
    digest = hashlib.sha256()
    for layer in network.layers:
        for array in (layer.indptr, layer.indices, layer.weights, layer.bias):
            digest.update(np.ascontiguousarray(array).data)
    for column in columns:
        digest.update(np.ascontiguousarray(column).data)
    return digest.hexdigest()[:16]


def bystanders(problem: Problem) -> Floats:
    """Points of the domain that are not in the table: each point's neighbours, two corners and 0.

    The targets there are 0, which makes a small table a problem on the whole domain.
    """
    fmt, bound = problem.format, input_bound(problem.activation)
    places = fmt.ordinals(problem.x[problem.leading_rows])
    step = np.eye(problem.inputs, dtype=np.int64)
    near = fmt.from_ordinals(places[:, None] + np.concatenate([step, -step]))
    within = near[(np.abs(near) <= bound).all(axis=2)].tolist()
    far = [[coordinate] * problem.inputs for coordinate in (0.0, bound, -bound)]
    taken = set(map(tuple, problem.x.tolist()))
    free = [point for point in dict.fromkeys(map(tuple, within + far)) if point not in taken]
    return np.array(free, dtype=np.float64).reshape(-1, problem.inputs)
