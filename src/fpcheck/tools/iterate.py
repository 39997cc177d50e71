"""`fpcheck iterate`: where repeating a map on floats leads."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fpcheck.harness.documents import write_document
from fpcheck.reference import BadInput, Format, FpcheckError, Network, NotCovered
from fpcheck.reference.activations.built_ins import BUILT_IN
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.files import require_writable
from fpcheck.reference.iterates.deep import DeepIterate, count_states, deep_iterate, is_listable
from fpcheck.reference.iterates.maps import Map, get_map
from fpcheck.reference.iterates.orbits import follow
from fpcheck.reference.iterates.shortcuts import fit_or_refute, require_asked_well
from fpcheck.support.progress import progress_bar
from fpcheck.targets.models.loading import read_model, refuse_layers
from fpcheck.targets.names import AnyPath
from fpcheck.tools.iterate_result import Iteration

DEFAULT_STEPS = 2**17
_DEFAULT_ORBITS = 8
_MOST_STATES_IN_A_SWEEP = 2**18
_MOST_MANTISSA_BITS = 52
_ORDERED_SUMS = "Each sum runs left to right, with the bias last, and each operation is rounded."


class _Source(NamedTuple):
    """The formula or network to iterate, the file that held it, and remarks on reading that."""

    function: str | Network
    files: Sequence[Path] = ()
    assumptions: Sequence[str] = ()
    warnings: Sequence[str] = ()
    layers: tuple[str, ...] = ()


class _ShortcutRequest(NamedTuple):
    """Fit a polynomial of this degree to the deep iterate, or show that none is close enough."""

    degree: int
    tolerance: Fraction


def _names_a_file(text: str) -> bool:
    """Whether the text is a file's name and not a formula. A lone x is always the formula."""
    return text.endswith((".safetensors", ".onnx")) or (text != "x" and os.path.isfile(text))


def _read_source(source: AnyPath | Network, layers: Sequence[str] | None, fmt: Format) -> _Source:
    if isinstance(source, str) and not _names_a_file(source):
        refuse_layers(layers, "a formula")
        return _Source(function=BUILT_IN.get(source, source))
    model = read_model(source, layers)
    if model.final_softmax:
        raise BadInput(
            f"{source}: the final {model.final_softmax} is part of the map, and cannot be iterated"
        )
    model = model.with_cast_remarks(fmt, "result")
    return _Source(
        function=model.network,
        files=[] if isinstance(source, Network) else [Path(source)],
        assumptions=[*model.assumptions, _ORDERED_SUMS],
        warnings=model.warnings,
        layers=model.layer_names,
    )


def _shortcut_request(
    degree: int | None, tolerance: float | Fraction | None
) -> _ShortcutRequest | None:
    if degree is None and tolerance is None:
        return None
    if degree is None or tolerance is None or not math.isfinite(tolerance):
        raise BadInput("a shortcut needs both a degree and a finite tolerance")
    require_asked_well(degree, Fraction(tolerance))
    return _ShortcutRequest(degree=degree, tolerance=Fraction(tolerance))


def _starting_states(f: Map, low: float, high: float, given: Sequence[Sequence[float]]) -> Floats:
    """The states that the user gave, or else a few drawn from the range with a fixed seed."""
    if any(len(state) != f.dimensions for state in given):
        raise BadInput(f"each orbit starts from {f.dimensions} numbers, joined by commas")
    if given:
        return f.format.round(given)
    least, greatest = map(f.format.from_ordinal, f.format.ordinal_range(low, high))
    shares = np.random.default_rng(0).random((_DEFAULT_ORBITS, f.dimensions))
    return np.clip(f.format.round(least * (1 - shares) + greatest * shares), least, greatest)


def _sweep(function: str | Network, fmt: Format, low: float, high: float) -> dict[str, DeepIterate]:
    """The deep iterate at the same exponent width, for each mantissa with few enough states."""
    by_format = {}
    for mantissa_bits in range(1, _MOST_MANTISSA_BITS + 1):
        with suppress(FpcheckError):  # the range or the weights do not fit this format
            f = get_map(function, Format(fmt.exponent_bits, mantissa_bits))
            states = count_states(f, low, high)
            if states > _MOST_STATES_IN_A_SWEEP:
                break
            with progress_bar(f.format.name, states) as progress:
                by_format[f.format.name] = deep_iterate(f, low, high, progress=progress)
    return by_format


def iterate(
    source: AnyPath | Network,
    *,
    format: str | Format,
    low: float,
    high: float,
    orbits: Sequence[Sequence[float]] = (),
    steps: int = DEFAULT_STEPS,
    sweep: bool = False,
    degree: int | None = None,
    tolerance: float | Fraction | None = None,
    layers: Sequence[str] | None = None,
    json_file: AnyPath | None = None,
) -> Iteration:
    """Iterate a formula or a weight-tied network on the floats of [low, high]^d.

    Past 2^24 states it follows `orbits`, or a few of its own choice. `layers` names a state
    dict's layers in the order in which they run.
    """
    started = time.perf_counter()
    fmt = get_format(format).require_signed("a map")
    loaded = _read_source(source, layers, fmt)
    if json_file is not None:
        require_writable(Path(json_file), *loaded.files)
    f = get_map(loaded.function, fmt)
    states = count_states(f, low, high)
    can_list_states = is_listable(f, low, high)
    request = _shortcut_request(degree, tolerance)
    if request and (f.dimensions > 1 or not can_list_states):
        raise NotCovered("a shortcut needs one dimension, and a range whose states can be listed")

    followed_orbits = []
    if orbits or not can_list_states:
        starts = _starting_states(f, low, high, orbits)
        with progress_bar("following", steps) as progress:
            followed_orbits = follow(f, starts, low, high, steps, progress=progress)
    deep = None
    if can_list_states:
        with progress_bar("iterating", states) as progress:
            deep = deep_iterate(f, low, high, progress=progress)
    shortcut = None
    if deep and request:
        x, limits = deep.states[:, 0], deep.limits[:, 0]
        shortcut = fit_or_refute(x, limits, request.degree, request.tolerance)
    swept = _sweep(loaded.function, fmt, low, high) if sweep else {}

    iteration = Iteration(
        format=fmt,
        states=states,
        deep=deep,
        orbits=followed_orbits,
        shortcut=shortcut,
        sweep=swept,
        seconds=time.perf_counter() - started,
        assumptions=list(loaded.assumptions),
        warnings=list(loaded.warnings),
        layers=loaded.layers,
    )
    if json_file is not None:
        write_document(Path(json_file), iteration.as_json())
    return iteration
