"""The order of a state dict's layers, which the file does not record.

Layers whose names differ only in their numbers, such as fc1, fc2 and fc3, are called a series.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from fpcheck.reference import BadInput

_MOST_STEPS = 200_000  # of the search, which is exponential for many layers of one width
_NAMES_COPIED_PER_STEP = 16
_MOST_LISTED = 24


class Shape(NamedTuple):
    """The shape of a layer's weights."""

    outputs: int
    inputs: int


Shapes = Mapping[str, Shape]  # by the layer's name


class Order(NamedTuple):
    """The layers' names in the order in which they run, and any reasons to doubt it."""

    names: list[str]
    warnings: list[str]


class _Search(NamedTuple):
    """Up to two orders that fit. Unless `is_complete`, the search gave up early."""

    orders: list[list[str]]
    is_complete: bool

    @property
    def is_unique(self) -> bool:
        return self.is_complete and len(self.orders) == 1


def layer_list(names: Sequence[str]) -> str:
    """The names as `--layers` takes them."""
    shown = [name[:60] or "weight" for name in names[:_MOST_LISTED]]
    if len(names) > _MOST_LISTED:
        shown.append("...")
    return ",".join(shown)


def _natural_key(name: str) -> list[object]:
    """A key that sorts fc2 before fc10."""
    parts = re.split(r"([0-9]+)", f"{name}.")  # text and numbers alternate
    return [int(part[:18]) if index % 2 else part for index, part in enumerate(parts)]


def _width_mismatch(name: str, shapes: Shapes, given: int | None) -> str:
    return f"layer {name[:60]!r} takes {shapes[name].inputs} inputs but is given {given}"


def _first_mismatch(order: Sequence[str], shapes: Shapes) -> str | None:
    """Describe the first layer that is given another width than it takes."""
    for before, after in pairwise(order):
        if shapes[before].outputs != shapes[after].inputs:
            return _width_mismatch(after, shapes, given=shapes[before].outputs)
    return None


def _group_into_series(names: Sequence[str]) -> list[list[str]]:
    series: dict[str, list[str]] = {}
    for name in names:
        series.setdefault(re.sub("[0-9]+", "0", name), []).append(name)
    return list(series.values())


def _search_orders(
    all_series: Sequence[Sequence[str]], shapes: Shapes, input_width: int | None = None
) -> _Search:
    """Search, depth first, the orders that fit the shapes and keep the order within each series."""
    orders: list[list[str]] = []
    # The start of an order, and how many names of each series it has used.
    stack: list[tuple[list[str], list[int]]] = [([], [0] * len(all_series))]
    steps = 0
    while stack and len(orders) < 2:
        order, used = stack.pop()
        if len(order) == len(shapes):
            orders.append(order)
        width = shapes[order[-1]].outputs if order else input_width
        for index, series in enumerate(all_series):
            steps += 1
            if steps > _MOST_STEPS:
                return _Search(orders, is_complete=False)
            if used[index] == len(series):
                continue
            name = series[used[index]]
            if width is None or width == shapes[name].inputs:
                used_after = used.copy()
                used_after[index] += 1
                stack.append(([*order, name], used_after))
                steps += len(shapes) // _NAMES_COPIED_PER_STEP
    return _Search(orders, is_complete=True)


def _order_from_shapes(
    by_name: list[str], shapes: Shapes, input_width: int | None, mismatch: str
) -> Order:
    """The only order that fits, where `mismatch` says why the order `by_name` does not."""
    any_order = _search_orders([[name] for name in by_name], shapes)
    if any_order.is_complete and not any_order.orders:
        raise BadInput(
            f"no order of the layers {layer_list(by_name)} makes one chain of (out, in) weights: "
            f"in this one, {mismatch}"
        )
    all_series = _group_into_series(by_name)
    keeping_series = _search_orders(all_series, shapes)
    if any_order.is_unique:
        (names,) = any_order.orders
        if keeping_series.is_unique:
            return Order(names, warnings=[])
        warning = (
            f"The layers fit only in the order {layer_list(names)}, against the numbers in "
            "their names. If the weights are stored as (in, out), this is another model."
        )
        return Order(names, warnings=[warning])

    for search in (keeping_series, _search_orders(all_series, shapes, input_width)):
        if search.is_unique:
            (names,) = search.orders
            warning = (
                f"The order of the names does not fit the shapes, so the layers were taken as "
                f"{layer_list(names)}. If that is wrong, give the order with --layers."
            )
            return Order(names, warnings=[warning])
    examples = keeping_series.orders + any_order.orders
    example = f", such as {layer_list(examples[0])}" if examples else ""
    raise BadInput(
        f"the order of the layers' names does not fit their shapes ({mismatch}), and the shapes "
        f"do not single out another; give the order with --layers{example}"
    )


def find_order(shapes: Shapes, input_width: int | None = None) -> Order:
    """The order of the names if it fits the shapes, or else the only order that does."""
    by_name = sorted(shapes, key=_natural_key)
    mismatch = _first_mismatch(by_name, shapes)
    if mismatch:
        return _order_from_shapes(by_name, shapes, input_width, mismatch)
    all_series = _group_into_series(by_name)
    if len(all_series) == 1 or _search_orders(all_series, shapes).is_unique:
        return Order(by_name, warnings=[])

    takes_the_inputs = input_width is None or input_width == shapes[by_name[0]].inputs
    if not takes_the_inputs and _search_orders(all_series, shapes, input_width).is_unique:
        mismatch = _width_mismatch(by_name[0], shapes, given=input_width)
        return _order_from_shapes(by_name, shapes, input_width, mismatch)
    warning = (
        f"The layers were taken in the order of their names, {layer_list(by_name)}, but the "
        "shapes do not rule out others. Give the right order with --layers NAME,NAME,..."
    )
    return Order(by_name, warnings=[warning])


def _layer_named(text: str, shapes: Shapes) -> str:
    """The layer that the user means by its name, or by the key of its weights."""
    name = text.strip()
    if name not in shapes:
        name = re.sub(r"(^|\.)weight$", "", name)
    if name not in shapes or not text.strip():
        known = layer_list(sorted(shapes, key=_natural_key))
        raise BadInput(f"--layers names {text[:60]!r}, but the layers are {known}")
    return name


def given_order(layers: Sequence[str], shapes: Shapes) -> Order:
    """The user's order, which must name each layer once and fit the shapes."""
    names = []
    for text in layers:
        name = _layer_named(text, shapes)
        if name in names:
            raise BadInput(f"--layers names {name[:60]!r} twice")
        names.append(name)
    left_out = sorted(shapes.keys() - set(names), key=_natural_key)
    if left_out:
        raise BadInput(f"--layers leaves out {layer_list(left_out)}; it must name every layer")
    mismatch = _first_mismatch(names, shapes)
    if mismatch:
        raise BadInput(f"in the order of --layers, {mismatch}")
    return Order(names, warnings=[])
