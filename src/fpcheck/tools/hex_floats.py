"""Floats as result files hold them: in hexadecimal, which is exact."""

from collections.abc import Iterable


def hex_floats(values: Iterable[float]) -> list[str]:
    return [float(value).hex() for value in values]


def point_as_witness(point: Iterable[float]) -> dict[str, str]:
    """The coordinates of a point under the names x1, x2 and so on."""
    return {f"x{number}": text for number, text in enumerate(hex_floats(point), start=1)}
