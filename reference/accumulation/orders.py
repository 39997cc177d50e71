"""Orders of summation.

An order gives each of n terms a *path* of digits. Terms whose paths differ in the last digit alone
are added left to right, then those sums likewise by the digit before, and so on.
"""

import re
from functools import lru_cache

import numpy as np

from fpcheck.reference.arrays import Integers, Mask

UNSPECIFIED = "unspecified"
GRAMMAR = (
    "left-to-right, right-to-left, pairwise, pairwise(adjacent), pairwise(long-first), blocks(N), "
    "lanes(N) with tree or fold and with tail, as in lanes(8, fold, tail), or unspecified"
)
_ORDER = re.compile(
    r"left-to-right|right-to-left|unspecified|pairwise(\((adjacent|long-first)\))?"
    r"|blocks\([1-9][0-9]{0,5}\)|lanes\([1-9][0-9]{0,5}(, (tree|fold))?(, tail)?\)"
)


def normal_order(text: str) -> str | None:
    """The order's one spelling, if it is one."""
    text = re.sub(r"\s*([(),])\s*", r"\1", text.strip().lower())
    text = re.sub(r"[_ ]", "-", text).replace(",", ", ")
    return text if _ORDER.fullmatch(text) else None


def _bits(numbers: Integers, count: int) -> list[Integers]:
    """Binary digits of numbers below `count`, highest first."""
    return [numbers >> shift & 1 for shift in reversed(range((count - 1).bit_length()))]


def _halvings(places: Integers, long_first: bool) -> list[Integers]:
    sizes: Integers = np.full_like(places, len(places))
    digits = []
    while sizes.max() > 1:
        cut: Integers = np.maximum((sizes + long_first) // 2, 1)
        digits.append(second := (places >= cut).astype(np.int64))
        places, sizes = places - cut * second, np.where(second, sizes - cut, cut)
    return digits


@lru_cache(maxsize=64)
def paths(order: str, terms: int) -> Integers:
    """The path of each term, as a row."""
    name, *options = re.findall(r"[\w-]+", order)
    places = np.arange(terms)
    if name == "pairwise" and terms > 1:
        adjacent, long_first = "adjacent" in options, "long-first" in options
        digits = _bits(places, terms) if adjacent else _halvings(places, long_first)
    elif name == "blocks":
        digits = [places // int(options[0]), places]
    elif name == "lanes":
        count = int(options[0])
        lane = _bits(places % count, count) if {"tree", "fold"} & {*options} else [places % count]
        in_tail = places >= (terms - terms % count if "tail" in options else terms)
        digits = [np.where(in_tail, places, -1), *lane[:: -1 if "fold" in options else 1], places]
    else:
        digits = [-places if name == "right-to-left" else places]
    return np.stack(digits, axis=1)


def is_in_lane_or_block(order: str, first_digits: Integers) -> Mask:
    """Which terms are in a lane or a block. Alone there, a product is rounded and not fused."""
    in_lane = first_digits < 0 if order.startswith("lanes") else np.zeros(len(first_digits), bool)
    return in_lane | order.startswith("blocks")
