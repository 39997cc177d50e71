"""Plots as SVG paths. templates/plot.html draws them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats

WIDTH, HEIGHT = 440, 200  # pixels
_MOST_TICK_STEPS = 8
_LEAST_TICK_DISTANCE = 0.085  # of an axis's length

Tick = tuple[float, str]


class Axis(NamedTuple):
    """`position` takes values to the range from 0 to 1. A tick is a value and its label."""

    position: Callable[[Floats], Floats]
    ticks: list[Tick]


class Series(NamedTuple):
    label: str
    x: Floats
    y: Floats


class Plot(NamedTuple):
    """A tick is a pixel and its label. A line, or a series of marks, is a label and an SVG path."""

    title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    lines: list[tuple[str, str]]
    marks: list[tuple[str, str]]


def linear_axis(values: Floats) -> Axis:
    """An axis that spans 0 and the finite values. Huge ones are clipped, so nothing overflows."""
    finite = np.clip(values[np.isfinite(values)], -1e300, 1e300)
    low, high = finite.min(initial=0.0), finite.max(initial=0.0)
    if high - low <= 1e-300:
        high = low + 1

    def position(values: Floats) -> Floats:
        return np.asarray((np.clip(values, -2e300, 2e300) - low) / (high - low))

    step = _tick_step(high - low)
    ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
    return Axis(position=position, ticks=[(tick, f"{tick:g}") for tick in ticks.tolist()])


def _tick_step(span: float) -> float:
    """The least of 1, 2 or 5 times a power of ten that does not crowd the axis."""
    decade = float(10 ** np.floor(np.log10(span / 4)))
    steps = [factor * decade for factor in (1, 2, 5, 10)]
    return min(step for step in steps if span / step <= _MOST_TICK_STEPS)


def ordinal_axis(fmt: Format, values: Floats) -> Axis:
    """Every float takes equal room, which is logarithmic on both sides of 0."""
    ordinals = fmt.ordinals(np.append(values[~np.isnan(values)], [0.0, 1.0]))
    low, high = float(ordinals.min()), float(ordinals.max())

    def position(values: Floats) -> Floats:
        is_nan = np.isnan(values)
        ordinals = fmt.ordinals(np.where(is_nan, 0.0, values))
        return np.where(is_nan, np.nan, (ordinals - low) / (high - low))

    return Axis(position=position, ticks=_power_of_ten_ticks(fmt, position))


def _power_of_ten_ticks(fmt: Format, position: Callable[[Floats], Floats]) -> list[Tick]:
    """Candidates go by importance. One is kept if it is on the axis and clear of those before."""
    largest = int(np.log10(fmt.largest))
    exponents = (0, largest, -largest, largest // 2, -(largest // 2), 1, -1)
    candidates = [0.0, *(sign * 10.0**exponent for exponent in exponents for sign in (1, -1))]
    ticks = []
    taken: list[float] = []
    for value, spot in zip(candidates, position(np.array(candidates)).tolist(), strict=True):
        if 0 <= spot <= 1 and all(abs(spot - other) > _LEAST_TICK_DISTANCE for other in taken):
            taken.append(spot)
            ticks.append((value, f"{value:.3g}".replace("e+0", "e").replace("e+", "e")))
    return ticks


def plot(
    title: str, *, x_axis: Axis, y_axis: Axis, lines: Iterable[Series], marks: Iterable[Series]
) -> Plot:
    line_paths = [(line.label, _line_path(_pixels(line, x_axis, y_axis))) for line in lines]
    mark_paths = [(series.label, _dots_path(_pixels(series, x_axis, y_axis))) for series in marks]
    return Plot(
        title=title,
        x_ticks=_tick_pixels(x_axis, start=0, end=WIDTH),
        y_ticks=_tick_pixels(y_axis, start=HEIGHT, end=0),
        lines=line_paths,
        marks=[(label, path) for label, path in mark_paths if path],
    )


def _tick_pixels(axis: Axis, start: float, end: float) -> list[Tick]:
    spots = axis.position(np.array([value for value, _ in axis.ticks], dtype=np.float64))
    return [
        (round(start + (end - start) * spot, 1), label)
        for spot, (_, label) in zip(spots.tolist(), axis.ticks, strict=True)
    ]


def _pixels(series: Series, x_axis: Axis, y_axis: Axis) -> Floats:
    """Rows of (x, y) in pixels from the top left, and NaN for a point that is off the plot."""
    with np.errstate(all="ignore"):
        shares = np.stack([x_axis.position(series.x), 1 - y_axis.position(series.y)], axis=1)
    is_inside = ((shares >= -1e-9) & (shares <= 1 + 1e-9)).all(axis=1, keepdims=True)
    return np.round(np.where(is_inside, shares, np.nan) * [WIDTH, HEIGHT], 1)


def _line_path(pixels: Floats) -> str:
    """In each column of pixels, it goes from the first point through the extremes to the last."""
    drawn = np.flatnonzero(~np.isnan(pixels[:, 0]))
    if not len(drawn):
        return ""
    column_starts = np.flatnonzero(np.diff(pixels[drawn, 0] // 1)) + 1
    commands = []
    last_drawn = None
    for column in np.split(drawn, column_starts):
        x, heights = pixels[column[0], 0], pixels[column, 1]
        continues_line = last_drawn == column[0] - 1
        commands.append(f"{'L' if continues_line else 'M'}{x:g} {heights[0]:g}")
        if heights.max() - heights.min() > 2:
            commands.append(f"V{heights.min():g}V{heights.max():g}V{heights[-1]:g}")
        last_drawn = column[-1]
    return "".join(commands)


def _dots_path(pixels: Floats) -> str:
    """One dot for each square of 2×2 pixels that has a point."""
    squares = np.unique(pixels[~np.isnan(pixels[:, 0])] // 2 * 2, axis=0)
    return "".join(f"M{x:g} {y:g}h0" for x, y in squares.tolist())
