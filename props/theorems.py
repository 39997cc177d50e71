"""The theorems, each as a claim about one case. docs/theorems.md states them in full."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fpcheck.harness.claims import Refuted, require_odd, require_rows, require_table, statement
from fpcheck.reference import (
    ExactEngine,
    Network,
    Problem,
    backward,
    build_gradient_network,
    build_network,
    build_shallowest,
    build_value_network,
    compose,
    evaluate,
    forward,
    input_bound,
    upstream_bound,
)
from fpcheck.reference.arrays import Floats, as_floats, same_bits
from fpcheck.reference.networks.engine import nearby_blocks
from fpcheck.reference.networks.exact_engine import pre_activations

Rows = Sequence[Sequence[float]]


def bystanders(problem: Problem) -> Floats:
    """Points of X that are not in the table: each point's neighbours, and X's corners and centre.

    The targets there are 0, which makes a small table a problem on the whole of X.
    """
    fmt, bound = problem.format, input_bound(problem.activation)
    places = fmt.ordinals(problem.x[problem.leading_rows])
    steps = np.concatenate([np.eye(problem.inputs), -np.eye(problem.inputs)]).astype(np.int64)
    near = fmt.from_ordinals(places[:, None] + steps).reshape(-1, problem.inputs)
    far = np.outer([0.0, bound, -bound], np.ones(problem.inputs))
    taken = set(map(tuple, problem.x.tolist()))
    points = dict.fromkeys(map(tuple, np.concatenate([near, far]).tolist()))
    free = [point for point in points if point not in taken and max(map(abs, point)) <= bound]
    return np.array(free, dtype=np.float64).reshape(-1, problem.inputs)


def _require_depth(network: Network, problem: Problem, depth: int) -> None:
    found = network.activation, network.depth, network.inputs, network.outputs
    if found != (problem.activation, depth, problem.inputs, 1):
        raise Refuted(f"asked for depth {depth}; got (σ, depth, inputs, outputs) = {found}")


def _require_problem(network: Network, problem: Problem, depth: int, f: Floats) -> int:
    _require_depth(network, problem, depth)
    on_table = require_table(network, problem.x, problem.h, f, problem.g)
    return on_table + require_table(network, bystanders(problem), problem.largest_upstream, 0, 0)


@statement("theorem-3.1")
def theorem_3_1(problem: Problem, depth: int) -> int:
    """Some network of that depth has f = f* and D(x, h*(x)) = g*(x)."""
    return _require_problem(build_network(problem, depth), problem, depth, problem.f)


@statement("least-depth")
def least_depth(problem: Problem, depth: int) -> int:
    """The shallowest network has at most that depth, and is exact on the table."""
    network = build_shallowest(problem)
    _require_depth(network, problem, min(depth, network.depth))
    return require_table(network, problem.x, problem.h, problem.f, problem.g)


@statement("theorem-3.2")
def theorem_3_2(problem: Problem, depth: int) -> int:
    """One network of that depth has f = f* and D(x, y) = g*(x, y), for an odd table g*.

    The table is 0 wherever the problem has no row. That is tried at y = 0 and beside each h.
    """
    fmt, network = problem.format, build_network(problem, depth)
    compared = _require_problem(network, problem, depth, problem.f)
    rows = list(zip(problem.x.tolist(), problem.f.tolist(), problem.h.tolist(), strict=True))
    table = {(*x, h): g for (x, _, h), g in zip(rows, problem.g, strict=True)}
    others = {
        (*x, y): (f, -table.get((*x, -y), np.zeros(problem.inputs)))
        for x, f, h in rows
        for y in (0.0, -h, fmt.next_up(h), fmt.next_down(h))
        if (*x, y) not in table and abs(y) <= problem.largest_upstream
    }
    if not others:
        return compared
    points, (f, g) = np.array(list(others)), zip(*others.values(), strict=True)
    return compared + require_table(network, points[:, :-1], points[:, -1], f, g)


@statement("lemma-3.4")
def lemma_3_4(problem: Problem, depth: int, upstreams: Sequence[float]) -> int:
    """Some network has f = f* and D(x, y) = 0 for every |y| ≤ Hσ. Tried at `upstreams` and ±Hσ."""
    network = build_value_network(problem, depth)
    _require_depth(network, problem, depth)
    bound = upstream_bound(problem.activation)
    x = np.concatenate([problem.x, bystanders(problem)])
    f = np.pad(problem.f, (0, len(x) - len(problem)))
    y = list({*upstreams, bound, -bound})
    return require_table(network, np.repeat(x, len(y), 0), y * len(x), np.repeat(f, len(y)), 0)


@statement("lemma-3.5")
def lemma_3_5(problem: Problem, depth: int) -> int:
    """Some network has f = 0 and D(x, h*(x)) = g*(x)."""
    network = build_gradient_network(problem, depth)
    return _require_problem(network, problem, depth, np.zeros(len(problem)))


@statement("composition")
def composition(problem: Problem, depth: int) -> int:
    """f₂ # f₁ has the values of Lemma 3.4's f₁ and the gradients of Lemma 3.5's f₂."""
    values, gradients = build_value_network(problem, depth), build_gradient_network(problem, depth)
    joined = compose(gradients, values)
    f, g = forward(values, problem.x)[:, 0], backward(gradients, problem.x, problem.h[:, None])
    require_table(joined, problem.x, problem.h, f, g)
    return _require_problem(joined, problem, depth, problem.f)


@statement("necessity")
def necessity(network: Network, x: Rows, y: Rows) -> int:
    """Every network has D(x, -y) = -D(x, y), and D(x, 0) = 0.

    NaN is no way out. It is on both sides or on neither, and D(x, 0) is NaN only where some σ′ is
    not finite, which spoils D(x, y) for every y.
    """
    upstream = as_floats(y)
    plus, minus, zero = (backward(network, x, it) for it in (upstream, -upstream, 0 * upstream))
    require_odd(x, y, plus, minus)

    def spoiled(point: Sequence[float]) -> bool:
        hidden = (pre for layer in pre_activations(network, point)[:-1] for pre in layer)
        return not all(math.isfinite(network.activation.at(pre).slope) for pre in hidden)

    excused = np.array([[spoiled(point)] for point in x]) & np.isnan(zero) & ~np.isfinite(plus)
    return require_rows((zero == 0) | excused, "D(x, 0) is not 0", x=x, got=zero)


@statement("distinguishability")
def distinguishability(network: Network, x: Rows) -> int:
    """Points that no first-layer unit tells apart get one output. Counts the pairs compared."""
    alike = defaultdict(list)
    for point, output in zip(x, forward(network, x), strict=True):
        first = pre_activations(network, point)[0]
        if network.depth > 1:
            first = [network.activation.at(pre).value for pre in first]
        if not any(map(math.isnan, first)):
            alike[tuple(first)].append((point, output))
    for (point, output), *others in alike.values():
        for other, other_output in others:
            if not np.array_equal(output, other_output, equal_nan=True):
                message = f"{point} and {other} look alike but give {output} and {other_output}"
                raise Refuted(message, x=point, other=other)
    return sum(len(group) - 1 for group in alike.values())


@statement("engine")
def engines_agree(network: Network, x: Rows, y: Rows) -> int:
    """The compiled engine gives the bits of the exact-rational one, overflow and NaN included."""
    values, gradients = evaluate(network, x, y)
    f, g = ExactEngine().forward(network, x), ExactEngine().backward(network, x, y)
    require_rows(same_bits(values, f), "wrong value", x=x, got=values, expected=f)
    return require_rows(
        same_bits(gradients, g), "wrong gradient", x=x, y=y, got=gradients, expected=g
    )


@statement("skipping")
def skipping_agrees(network: Network, x: Rows, y: Rows, block: int) -> int:
    """Each block that the skipping engine takes gets the plain engine's bits. Counts their rows."""
    from fpcheck.reference.networks.skipping import Skipper  # numba takes a second to start

    points, upstream, skipper = as_floats(x), as_floats(y), Skipper(network)
    plain, compared = evaluate(network, x, y, skip=False), 0
    for rows in nearby_blocks(points, upstream, block):
        if found := skipper.run(points[rows], upstream[rows], network.units + network.inputs):
            got, expected = np.hstack(found), np.hstack(plain)[rows]
            where = {"x": points[rows], "y": upstream[rows], "got": got, "expected": expected}
            compared += require_rows(same_bits(got, expected), "wrong value or gradient", **where)
    return compared
