"""Numbers as people type them, read exactly; and as people read them."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from fpcheck.reference import BadInput, Format

MAX_CHARACTERS = 1200  # the exact decimal of any float64 fits
_FAR = 10_000  # an exponent beyond this overflows or underflows every format alike

_DECIMAL = re.compile(r"([0-9]*)(?:[.,]([0-9]*))?(?:e([+-]?[0-9]+))?")
_HEX = re.compile(r"0x([0-9a-f]*)(?:[.,]([0-9a-f]*))?(?:p([+-]?[0-9]+))?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([ ',.])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")


class Numeral(NamedTuple):
    """±significand·radix^exponent, as written. The power may be too large to work out."""

    negative: bool
    significand: Fraction
    radix: int
    exponent: int

    @property
    def is_far(self) -> bool:
        """Whether the exponent is too large to work out the number."""
        return self.significand != 0 and abs(self.exponent) > _FAR

    @property
    def size(self) -> Fraction:
        """The magnitude. That of a far number is a stand-in, which rounds as it does."""
        return self.significand * Fraction(self.radix) ** max(-_FAR, min(self.exponent, _FAR))


def _unsigned(text: str) -> tuple[bool, str]:
    plain = text.translate(_TYPOGRAPHY).strip().lower()
    return plain[:1] == "-", plain[1:] if plain[:1] in ("+", "-") else plain


def _ungrouped(digits: str) -> str:
    grouped = None if _EITHER_WAY.fullmatch(digits) else _GROUPED.fullmatch(digits)
    return digits.replace(grouped[1], "") if grouped else digits


def decimal_mark(cells: Iterable[str], default: str) -> str | None:
    """The mark that a file's clear numbers use, or None if they use both. It settles 1,234."""
    marks = set()
    for cell in cells:
        digits = _unsigned(cell)[1]
        if digits.startswith("0x"):
            continue
        if not _EITHER_WAY.fullmatch(digits):
            marks |= set(_ungrouped(digits)) & {".", ","}
        elif "." in digits and default == ",":
            default = "."
    return None if len(marks) > 1 else marks.pop() if marks else default


def _read_numeral(text: str, mark: str | None) -> Numeral:
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"has more than {MAX_CHARACTERS:,} characters")
    negative, digits = _unsigned(text)
    if digits in ("inf", "infinity", "∞"):
        raise BadInput("is not finite")
    if (either := _EITHER_WAY.fullmatch(digits)) and either[1] != mark:
        whole, decimal = text.replace(either[1], ""), f"{text}0"
        raise BadInput(f"is ambiguous in this file; write {whole} or {decimal}")
    digits = _ungrouped(digits)
    in_hex = digits.startswith("0x")
    found = (_HEX if in_hex else _DECIMAL).fullmatch(digits)
    if found is None or not (found[1] or found[2]):
        raise BadInput("is not a number")
    fraction, base = found[2] or "", 16 if in_hex else 10
    significand = Fraction(int(found[1] + fraction, base), base ** len(fraction))
    return Numeral(negative, significand, 2 if in_hex else 10, int(found[3] or 0))


def read_number(text: str, mark: str | None = ".") -> tuple[bool, Fraction]:
    """Whether a decimal or hex float has a minus sign, and its `Numeral.size`."""
    numeral = _read_numeral(text, mark)
    return numeral.negative, numeral.size


def argument_numeral(text: str, option: str = "") -> Numeral:
    """A number on a command line, where a refusal must quote the text."""
    try:
        return _read_numeral(text, ".")
    except BadInput as error:
        cause = str(error).replace(" in this file", "")
        raise BadInput(f"{option} {text[:40]!r} {cause}".lstrip()) from None


def read_argument(text: str, option: str = "") -> tuple[bool, Fraction]:
    """`read_number` for a command line."""
    numeral = argument_numeral(text, option)
    return numeral.negative, numeral.size


def shortest(fmt: Format, value: float, most: int = 17) -> str:
    """The shortest decimal that rounds to `value` in the format, cut at `most` digits.

    An exact decimal of up to six digits is written in full.
    """
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "-∞" if value < 0 else "∞"
    text = f"{value:.6g}"
    if Fraction(text) != value:
        texts = [f"{value:.{digits}g}" for digits in range(3, most + 1)]
        text = next((it for it in texts if fmt.round_exact(Fraction(it)) == value), texts[-1])
    return re.sub(r"e\+?(-?)0*", r"e\1", text)
