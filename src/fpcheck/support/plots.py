"""Plots as SVG paths. templates/plot.html draws them."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats

WIDTH, HEIGHT = 440, 200


class Axis(NamedTuple):
    """`place` takes values to 0..1."""

    place: Callable[[Floats], Floats]
    ticks: list[tuple[float, str]]


class Series(NamedTuple):
    label: str
    x: Floats
    y: Floats


class Plot(NamedTuple):
    """Ticks as (pixel, text), and lines and marks as (label, SVG path)."""

    title: str
    columns: list[tuple[float, str]]
    rows: list[tuple[float, str]]
    lines: list[tuple[str, str]]
    marks: list[tuple[str, str]]


def linear_axis(values: Floats) -> Axis:
    finite = np.clip(values[np.isfinite(values)], -1e300, 1e300)
    low, high = finite.min(initial=0.0), finite.max(initial=0.0)
    high = high if high - low > 1e-300 else low + 1
    decade = 10 ** np.floor(np.log10((high - low) / 4))
    step = next(it * decade for it in (1, 2, 5, 10) if (high - low) / (it * decade) <= 8)
    ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0
    return Axis(
        lambda it: (np.clip(it, -2e300, 2e300) - low) / max(high - low, 1e-300),
        [(it, f"{it:g}") for it in ticks.tolist()],
    )


def ordinal_axis(fmt: Format, values: Floats) -> Axis:
    """Every float takes equal room, which is logarithmic on both sides of 0."""
    ends = fmt.ordinals(np.append(values[~np.isnan(values)], [0.0, 1.0]))
    low, high = float(ends.min()), float(ends.max())

    def place(values: Floats) -> Floats:
        places = fmt.ordinals(np.nan_to_num(values, posinf=np.inf, neginf=-np.inf))
        return np.where(np.isnan(values), np.nan, (places - low) / (high - low))

    ticks: list[tuple[float, str]] = []
    reach = int(np.log10(fmt.largest))
    for size in [0.0, 1.0, *(10.0**k for k in (reach, -reach, reach // 2, -(reach // 2), 1, -1))]:
        for tick in (size, -size):
            spots = place(np.array([tick, *(it for it, _ in ticks)]))
            if 0 <= spots[0] <= 1 and (np.abs(spots[1:] - spots[0]) > 0.085).all():
                ticks.append((tick, f"{tick:.3g}".replace("e+0", "e").replace("e+", "e")))
    return Axis(place, ticks)


def _pixels(series: Series, across: Axis, up: Axis) -> Floats:
    """Rows of (x, y) in pixels, NaN where off the plot."""
    with np.errstate(all="ignore"):
        shares = np.stack([across.place(series.x), 1 - up.place(series.y)], axis=1)
    inside = ((shares >= -1e-9) & (shares <= 1 + 1e-9)).all(axis=1, keepdims=True)
    return np.round(np.where(inside, shares, np.nan) * [WIDTH, HEIGHT], 1)


def _line(pixels: Floats) -> str:
    """In each column of pixels: from the first point through the extremes to the last."""
    drawn = np.flatnonzero(~np.isnan(pixels[:, 0]))
    steps, previous = [], -2
    for column in np.split(drawn, np.flatnonzero(np.diff(pixels[drawn, 0] // 1)) + 1):
        if len(column):
            x, heights = pixels[column[0], 0], pixels[column, 1]
            pen = "L" if column[0] == previous + 1 else "M"
            turns = heights.min(), heights.max()
            steps.append(f"{pen}{x:g} {heights[0]:g}")
            steps += [f"V{it:g}" for it in (*turns, heights[-1])] if turns[1] - turns[0] > 2 else []
            previous = column[-1]
    return "".join(steps)


def _dots(pixels: Floats) -> str:
    cells = np.unique(pixels[~np.isnan(pixels[:, 0])] // 2 * 2, axis=0)
    return "".join(f"M{x:g} {y:g}h0" for x, y in cells.tolist())


def plot(
    title: str, across: Axis, up: Axis, lines: Iterable[Series], marks: Iterable[Series]
) -> Plot:
    def ticks(axis: Axis, start: float, length: float) -> list[tuple[float, str]]:
        spots = axis.place(np.array([it for it, _ in axis.ticks], dtype=np.float64))
        return [
            (round(start + length * spot, 1), text)
            for spot, (_, text) in zip(spots.tolist(), axis.ticks, strict=True)
        ]

    dots = [(it.label, _dots(_pixels(it, across, up))) for it in marks]
    return Plot(
        title,
        ticks(across, 0, WIDTH),
        ticks(up, HEIGHT, -HEIGHT),
        [(it.label, _line(_pixels(it, across, up))) for it in lines],
        [(label, path) for label, path in dots if path],
    )
