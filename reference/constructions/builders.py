"""The networks of Theorems 3.1 and 3.2 and Lemmas 3.4 and 3.5, from whichever construction fits.

D(x, y) is the gradient that the backward pass gives at the input x for the upstream gradient y.
X is the set of all inputs within `input_bound`.
"""

from contextlib import suppress

from fpcheck.reference.activations import RoundedActivation
from fpcheck.reference.constructions.portable.construction import Portable
from fpcheck.reference.constructions.problems import Problem
from fpcheck.reference.constructions.protocol import Construction, DepthRange, Request
from fpcheck.reference.constructions.selection import construction_for, upstream_bound
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.networks.network import Network


def build_network(
    problem: Problem,
    depth: int | None = None,
    *,
    progress: Progress | None = None,
    portable: bool = False,
) -> Network:
    """Theorem 3.1: the network's value is f and D(x, h) = g, at any depth from 7 (the default).

    Several sizes of h at one x make it Theorem 3.2, at any depth from 15. D is then 0 for other y.
    Off the table, the value and D(x, y) are 0 on all of X for every |y| ≤ max|h|. Some tables allow
    one or two layers less, and then nothing is promised at other x. An activation with no flat
    tail takes depth 8, and one size of h at each x.

    A `portable` network gives the table under any order of summation, as in stock frameworks, and
    promises nothing off it. Its default depth is the least that the table allows.
    """
    construction = Portable() if portable else construction_for(problem.activation)
    return build_with(construction, theorem_request(problem), depth, progress=progress)


def build_shallowest(problem: Problem, *, progress: Progress | None = None) -> Network:
    """`build_network` at the least depth that the table allows."""
    depths = _depths(problem)
    for depth in range(depths.least, depths.full):
        with suppress(NotCovered):
            return build_network(problem, depth, progress=progress)
    return build_network(problem, depths.full, progress=progress)


def build_value_network(
    problem: Problem, depth: int | None = None, *, largest_upstream: float | None = None
) -> Network:
    """Lemma 3.4: the value is f, and D(x, y) = 0 on X for every |y| ≤ `largest_upstream`.

    That is `upstream_bound` by default.
    """
    most = upstream_bound(problem.activation)
    bound = most if largest_upstream is None else largest_upstream
    if not (0 <= bound <= most and problem.format.contains(bound)):
        raise BadInput(f"largest_upstream must be a {problem.format} value from 0 to Hσ = {most!r}")
    request = Request(table=problem, values=True, gradients=False, largest_upstream=float(bound))
    return build_with(construction_for(problem.activation), request, depth)


def build_gradient_network(problem: Problem, depth: int | None = None) -> Network:
    """Lemma 3.5: the value is 0 on X, and D(x, h) = g."""
    request = Request(
        table=problem, values=False, gradients=True, largest_upstream=problem.largest_upstream
    )
    return build_with(construction_for(problem.activation), request, depth)


def full_depth(problem: Problem) -> int:
    """The default depth of `build_network`: the least at which it keeps all of its promises."""
    return _depths(problem).full


def theorem_depth(activation: RoundedActivation) -> int:
    """The depth from which Theorem 3.1 is built for this activation."""
    return full_depth(Problem(activation, x=[0], f=[0], h=[0], g=[0]))


def theorem_request(problem: Problem) -> Request:
    """What Theorems 3.1 and 3.2 ask for: both the values and the gradients."""
    return Request(
        table=problem, values=True, gradients=True, largest_upstream=problem.largest_upstream
    )


def build_with(
    construction: Construction,
    request: Request,
    depth: int | None = None,
    *,
    progress: Progress | None = None,
) -> Network:
    """Have one construction meet a request, by default at its full depth."""
    depths = construction.depths(request)
    if depth is None:
        depth = depths.full
    if not depths.least <= depth <= depths.most:
        covered = f"depths {depths.full} to {depths.most:,}"
        if request.has_several_losses:
            covered += " for several sizes of h at one x"
        if depths.least < depths.full:
            covered += f", and some tables from {depths.least}"
        raise NotCovered(f"the builder covers {covered}; not {depth}")
    return construction.build(request, depth, progress)


def _depths(problem: Problem) -> DepthRange:
    return construction_for(problem.activation).depths(theorem_request(problem))
