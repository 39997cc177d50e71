"""The pieces of what `fpcheck iterate` prints."""

from collections.abc import Mapping

import numpy as np

from fpcheck.reference.arrays import Floats
from fpcheck.reference.iterates.deep import DeepIterate
from fpcheck.reference.iterates.orbits import Orbit
from fpcheck.reference.iterates.shortcuts import Shortcut
from fpcheck.support.columns import aligned

_MOST_CYCLE_LENGTHS_LISTED = 8


def _state_text(state: Floats) -> str:
    return repr(state.item()) if state.size == 1 else str(state.tolist())


def _cycle_count_text(length: int, count: int) -> str:
    """Such as "2 fixed points" or "1 cycle of 40"."""
    ending = "s" if count > 1 else ""
    if length == 1:
        return f"{count:,} fixed point{ending}"
    return f"{count:,} cycle{ending} of {length:,}"


def _cycles_text(counts_by_length: Mapping[int, int]) -> str:
    parts = [_cycle_count_text(length, count) for length, count in counts_by_length.items()]
    if len(parts) > _MOST_CYCLE_LENGTHS_LISTED:
        parts = [*parts[:_MOST_CYCLE_LENGTHS_LISTED], "..."]
    return ", ".join(parts)


def deep_iterate_lines(deep: DeepIterate) -> list[str]:
    lines = []
    if deep.outside:
        lines.append(
            f"Orbits leave the range, and were followed through {deep.outside:,} more states."
        )
    not_finite = np.count_nonzero(~np.isfinite(deep.limits).all(axis=1))
    if not_finite:
        lines.append(f"{not_finite:,} states end at ∞ or NaN.")
    lines.append(f"Longest tail: {deep.tail:,}. Cycles: {_cycles_text(deep.cycles)}.")
    lines.append(f"The idempotent deep iterate is f^{deep.power}.")
    jump, low, high = deep.largest_jump()
    if jump:
        lines.append(
            f"Its largest jump is {jump!r}, between {_state_text(low)} and {_state_text(high)}."
        )
    return lines


def orbit_line(orbit: Orbit) -> str:
    if orbit.entry is None:
        course = "does not close within --steps"
    else:
        course = (
            f"reaches {_state_text(orbit.entry)} after {orbit.tail:,} steps, "
            f"on a cycle of {orbit.cycle:,}"
        )
    if orbit.leaves:
        course = f"leaves the range and {course}"
    return f"The orbit of {_state_text(orbit.start)} {course}."


def sweep_table(sweep: Mapping[str, DeepIterate]) -> list[str]:
    """A line for each format."""
    rows = [["format", "states", "tail", "cycles", "largest jump"]]
    for name, deep in sweep.items():
        cycles = sum(deep.cycles.values())
        jump, _, _ = deep.largest_jump()
        rows.append([name, f"{len(deep.states):,}", f"{deep.tail:,}", f"{cycles:,}", f"{jump:.4g}"])
    return aligned(rows, numeric=4)


def shortcut_line(shortcut: Shortcut) -> str:
    error = f"{shortcut.error:.6g}"
    if shortcut.verdict == "exhausted":
        return (
            f"Shortcut: within {error} at every state, in powers of "
            f"(x - {shortcut.centre!r})/{shortcut.scale!r} from the constant up: "
            f"{list(shortcut.coefficients)}"
        )
    if shortcut.verdict == "refuted":
        return (
            f"No shortcut: every polynomial of that degree is off by at least {error} "
            f"at one of x = {list(shortcut.witness)}"
        )
    return f"Shortcut undecided: none was found, and the best errs by {error} or more."
