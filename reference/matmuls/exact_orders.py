"""Each order of summation as a tree of lists, whose children are added from left to right.

This is for `exact_product`, and shares nothing with the paths in `accumulation.orders`.
"""

import math
import re
from collections.abc import Callable
from typing import TypeAlias, TypeVar

Term: TypeAlias = tuple[float | None, float]  # two factors, or None and the bias
Tree: TypeAlias = "Term | list[Tree]"
_Part = TypeVar("_Part")


def _halved(parts: list[Tree], first_length: Callable[[int], int]) -> list[Tree]:
    if len(parts) == 1:
        return parts
    cut = first_length(len(parts))
    halves = parts[:cut], parts[cut:]
    return [half[0] if len(half) == 1 else _halved(half, first_length) for half in halves]


def _by_neighbours(parts: list[Tree]) -> list[Tree]:
    return _halved(parts, lambda count: 2 ** ((count - 1).bit_length() - 1))


def _folded(lanes: list[Tree]) -> Tree:
    """The last addition joins the even lanes with the odd ones."""
    return lanes[0] if len(lanes) == 1 else [_folded(lanes[::2]), _folded(lanes[1::2])]


def tree_of(order: str, terms: list[Tree]) -> list[Tree]:
    """The children of the root."""
    name, *options = re.findall(r"[\w-]+", order)
    if name == "right-to-left":
        return terms[::-1]
    if name == "swapped-pairs":
        return [term for at in range(0, len(terms), 2) for term in terms[at : at + 2][::-1]]
    if name == "blocks":
        return list(runs_of(terms, int(options[0])))
    if name == "lanes":
        return _in_lanes(terms, int(options[0]), options[1:])
    if name == "left-to-right" or len(terms) == 1:
        return terms
    if "adjacent" in options:
        return _by_neighbours(terms)
    if "long-first" in options:
        return _halved(terms, lambda count: math.ceil(count / 2))
    return _halved(terms, lambda count: count // 2)


def runs_of(terms: list[_Part], length: int) -> list[list[_Part]]:
    return [terms[start : start + length] for start in range(0, len(terms), length)]


def _in_lanes(terms: list[Tree], count: int, options: list[str]) -> list[Tree]:
    end = len(terms) // count * count if "tail" in options else len(terms)
    lanes: list[Tree] = [terms[lane:end:count] for lane in range(min(count, end))]
    if not lanes:
        return terms
    if "tree" in options:
        lanes = _by_neighbours(lanes)
    elif "fold" in options:
        return [_folded(lanes), *terms[end:]]
    return [lanes, *terms[end:]]


def started_by(first: Term, tree: Tree) -> list[Tree]:
    if isinstance(tree, list):
        return [started_by(first, tree[0]), *tree[1:]]
    return [first, tree]
