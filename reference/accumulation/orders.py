"""Orders of summation.

An order gives each of n terms a *path* of digits. Terms whose paths differ in the last digit alone
are added left to right, then those sums likewise by the digit before, and so on. With blocks(2),
four terms have the paths 0.0, 0.1, 1.2 and 1.3, so their sum is (t0 + t1) + (t2 + t3).
"""

import re
from functools import lru_cache

import numpy as np

from fpcheck.reference.arrays import Integers, Mask

UNSPECIFIED = "unspecified"
ALTERNATE_PAIRS = "alternate-pairs"  # an order of fused blocks alone, which has no paths
GRAMMAR = (
    "left-to-right, right-to-left, pairwise, pairwise(adjacent), pairwise(long-first), blocks(N), "
    "lanes(N) with tree or fold and with tail, as in lanes(8, fold, tail), swapped-pairs, "
    "alternate-pairs, or unspecified"
)
_ORDER = re.compile(
    r"left-to-right|right-to-left|unspecified|pairwise(\((adjacent|long-first)\))?"
    r"|swapped-pairs|alternate-pairs"
    r"|blocks\([1-9][0-9]{0,5}\)|lanes\([1-9][0-9]{0,5}(, (tree|fold))?(, tail)?\)"
)


def normal_order(text: str) -> str | None:
    """The standard spelling of an order, or None if the text names no order."""
    text = re.sub(r"\s*([(),])\s*", r"\1", text.strip().lower())
    text = re.sub(r"[_ ]", "-", text).replace(",", ", ")
    return text if _ORDER.fullmatch(text) else None


@lru_cache(maxsize=64)
def paths(order: str, terms: int) -> Integers:
    """The path of each term, as a row."""
    name, *options = re.findall(r"[\w-]+", order)
    places = np.arange(terms)
    if name == "pairwise" and terms > 1:
        digits = _pairwise_digits(places, options)
    elif name == "blocks":
        digits = [places // int(options[0]), places]
    elif name == "lanes":
        digits = _lane_digits(places, int(options[0]), options[1:])
    elif name == "right-to-left":
        digits = [-places]
    elif name == "swapped-pairs":
        digits = [places ^ 1]
    else:
        digits = [places]
    return np.stack(digits, axis=1)


def is_in_lane_or_block(order: str, first_digits: Integers) -> Mask:
    """Which terms are in a lane or a block, from the first digit of each one's path."""
    if order.startswith("lanes"):
        return first_digits < 0
    return np.full(len(first_digits), order.startswith("blocks"))


def _bits(numbers: Integers, count: int) -> list[Integers]:
    """Binary digits of numbers below `count`, highest first."""
    return [(numbers >> shift) & 1 for shift in reversed(range((count - 1).bit_length()))]


def _pairwise_digits(places: Integers, options: list[str]) -> list[Integers]:
    """Each digit says in which half of its part a term lies, until every part has one term."""
    if "adjacent" in options:
        return _bits(places, len(places))
    rounding_up = 1 if "long-first" in options else 0
    sizes: Integers = np.full_like(places, len(places))  # of the part that holds each term
    digits = []
    while sizes.max() > 1:
        first_half: Integers = np.maximum((sizes + rounding_up) // 2, 1)
        is_in_second_half = places >= first_half
        digits.append(is_in_second_half.astype(np.int64))
        places = np.where(is_in_second_half, places - first_half, places)
        sizes = np.where(is_in_second_half, sizes - first_half, first_half)
    return digits


def _lane_digits(places: Integers, lanes: int, options: list[str]) -> list[Integers]:
    """The first digit is -1 for a term in a lane, so the terms of a tail come after the lanes."""
    lane = places % lanes
    if "tree" in options:  # neighbouring lanes meet first
        lane_digits = _bits(lane, lanes)
    elif "fold" in options:  # the upper half of the lanes is added to the lower half
        lane_digits = _bits(lane, lanes)[::-1]
    else:
        lane_digits = [lane]
    terms_in_lanes = len(places)
    if "tail" in options:
        terms_in_lanes -= len(places) % lanes
    return [np.where(places < terms_in_lanes, -1, places), *lane_digits, places]
