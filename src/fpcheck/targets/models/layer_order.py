"""The order of a state dict's layers, which the file does not record."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from fpcheck.reference import BadInput

_MOST_STEPS = 200_000  # of the search, which is exponential for many layers of one width
_MOST_LISTED = 24

Shapes = Mapping[str, tuple[int, ...]]  # (out, in), by the layer's name


class _Search(NamedTuple):
    """Up to two orders that fit. Unless `is_complete`, the search gave up early."""

    orders: list[list[str]]
    is_complete: bool

    @property
    def is_unique(self) -> bool:
        return self.is_complete and len(self.orders) == 1


def listed(names: Sequence[str]) -> str:
    """The names as `--layers` takes them."""
    shown = [name[:60] or "weight" for name in names[:_MOST_LISTED]]
    return ",".join(shown) + (",..." if len(names) > _MOST_LISTED else "")


def _natural_key(name: str) -> list[object]:
    parts = re.split(r"([0-9]+)", f"{name}.")
    return [int(part[:18]) if place % 2 else part for place, part in enumerate(parts)]


def _misfit(order: Sequence[str], shapes: Shapes) -> str | None:
    """The first place where a layer is given another width than it takes."""
    for before, after in pairwise(order):
        given, taken = shapes[before][0], shapes[after][1]
        if given != taken:
            return f"layer {after[:60]!r} takes {taken} inputs but is given {given}"
    return None


def _series(names: Sequence[str]) -> list[list[str]]:
    """The names in groups that differ only in their numbers, such as fc1, fc2, fc3."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(re.sub("[0-9]+", "0", name), []).append(name)
    return list(groups.values())


def _fitting_orders(
    series: Sequence[Sequence[str]], shapes: Shapes, width: int | None = None
) -> _Search:
    """Search the orders that fit the shapes, take `width` inputs, and keep each series' order."""
    orders: list[list[str]] = []
    unfinished: list[tuple[list[str], list[int]]] = [([], [0] * len(series))]
    steps = 0
    while unfinished and len(orders) < 2:
        order, taken = unfinished.pop()
        if len(order) == len(shapes):
            orders.append(order)
        given = shapes[order[-1]][0] if order else width
        for index, names in enumerate(series):
            steps += 1
            if steps > _MOST_STEPS:
                return _Search(orders, is_complete=False)
            if taken[index] == len(names):
                continue
            name = names[taken[index]]
            if given in (None, shapes[name][1]):
                further = taken.copy()
                further[index] += 1
                unfinished.append(([*order, name], further))
                steps += len(shapes) // 16  # for the copies
    return _Search(orders, is_complete=True)


def _reordered(
    natural: list[str], shapes: Shapes, width: int | None, misfit: str
) -> tuple[list[str], list[str]]:
    """The only order that fits, where that of the names does not; and warnings."""
    series, singles = _series(natural), [[name] for name in natural]
    unbound = _fitting_orders(singles, shapes)
    if unbound.is_complete and not unbound.orders:
        raise BadInput(
            f"no order of the layers {listed(natural)} makes one chain of (out, in) weights: "
            f"in this one, {misfit}"
        )
    in_series = _fitting_orders(series, shapes)
    if unbound.is_unique and in_series.is_unique:
        return unbound.orders[0], []
    if unbound.is_unique:
        return unbound.orders[0], [
            f"The layers fit only in the order {listed(unbound.orders[0])}, against the numbers in "
            "their names. If the weights are stored as (in, out), this is another model."
        ]
    for search in (in_series, _fitting_orders(series, shapes, width)):
        if search.is_unique:
            return search.orders[0], [
                f"The order of the names does not fit the shapes, so the layers were taken as "
                f"{listed(search.orders[0])}. If that is wrong, give the order with --layers."
            ]
    examples = in_series.orders + unbound.orders
    example = f", such as {listed(examples[0])}" if examples else ""
    raise BadInput(
        f"the order of the layers' names does not fit their shapes ({misfit}), and the shapes "
        f"do not single out another; give the order with --layers{example}"
    )


def find_order(shapes: Shapes, width: int | None = None) -> tuple[list[str], list[str]]:
    """The natural order of the names if it fits, or else the only one that does; and warnings.

    `width` is that of the inputs, if it is known.
    """
    natural = sorted(shapes, key=_natural_key)
    series, misfit = _series(natural), _misfit(natural, shapes)
    if misfit:
        return _reordered(natural, shapes, width, misfit)
    if len(series) == 1 or _fitting_orders(series, shapes).is_unique:
        return natural, []
    taken = shapes[natural[0]][1]
    if width not in (None, taken) and _fitting_orders(series, shapes, width).is_unique:
        misfit = f"layer {natural[0][:60]!r} takes {taken} inputs but is given {width}"
        return _reordered(natural, shapes, width, misfit)
    return natural, [
        f"The layers were taken in the order of their names, {listed(natural)}, but the "
        "shapes do not rule out others. Give the right order with --layers NAME,NAME,..."
    ]


def given_order(layers: Sequence[str], shapes: Shapes) -> list[str]:
    """The user's order, which must name each layer once and fit the shapes."""
    order = []
    for given in layers:
        name = given.strip()
        if name not in shapes:
            name = re.sub(r"(^|\.)weight$", "", name)
        if name not in shapes or not given.strip():
            known = listed(sorted(shapes, key=_natural_key))
            raise BadInput(f"--layers names {given[:60]!r}, but the layers are {known}")
        if name in order:
            raise BadInput(f"--layers names {name[:60]!r} twice")
        order.append(name)
    left_out = sorted(shapes.keys() - set(order), key=_natural_key)
    if left_out:
        raise BadInput(f"--layers leaves out {listed(left_out)}; it must name every layer")
    misfit = _misfit(order, shapes)
    if misfit:
        raise BadInput(f"in the order of --layers, {misfit}")
    return order
