"""Reading numbers exactly, as people type them, and writing them as people read them."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from fpcheck.reference import BadInput, Format

MAX_CHARACTERS = 1200  # the exact decimal of any float64 fits
ALL_DIGITS = 17  # significant ones: they tell any two values of float64 apart
_FAR_EXPONENT = 10_000  # one beyond this overflows or underflows every format alike

_INFINITY = ("inf", "infinity", "∞")
_DECIMAL = re.compile(
    r"(?P<whole>[0-9]*)(?:[.,](?P<fraction>[0-9]*))?(?:e(?P<exponent>[+-]?[0-9]+))?"
)
_HEX = re.compile(
    r"0x(?P<whole>[0-9a-f]*)(?:[.,](?P<fraction>[0-9a-f]*))?(?:p(?P<exponent>[+-]?[0-9]+))?"
)
# As 1,234,567.8 or 1 234,5: one separator between the thousands, and another mark after them.
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}(?P<separator>[ ',.])[0-9]{3}(?:(?P=separator)[0-9]{3})*"
    r"(?:(?!(?P=separator))[.,][0-9]+)?"
)
# As 1,234: the mark may be a decimal one, or may separate the thousands.
_AMBIGUOUS = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[.,])[0-9]{3}")
_TO_ASCII = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{NO-BREAK SPACE}": " ",
        "\N{NARROW NO-BREAK SPACE}": " ",
        "\N{THIN SPACE}": " ",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    }
)


class Numeral(NamedTuple):
    """±significand·radix^exponent, as written. The power may be too large to work out."""

    negative: bool
    significand: Fraction
    radix: int
    exponent: int

    @property
    def is_far(self) -> bool:
        """Whether the exponent is too large to work out the number."""
        return self.significand != 0 and abs(self.exponent) > _FAR_EXPONENT

    @property
    def size(self) -> Fraction:
        """The magnitude. That of a far number is a stand-in, which rounds as it does."""
        exponent = max(-_FAR_EXPONENT, min(self.exponent, _FAR_EXPONENT))
        return self.significand * Fraction(self.radix) ** exponent


def decimal_mark(cells: Iterable[str], default: str) -> str | None:
    """The mark that a file's clear numbers use, or None if they use both. It settles 1,234.

    If no number is clear it is `default`, except that a number such as 1.234 overrules a comma.
    """
    clear_marks = set()
    has_ambiguous_point = False
    for cell in cells:
        _, digits = _split_sign(cell)
        if digits.startswith("0x"):
            continue
        if _AMBIGUOUS.fullmatch(digits):
            has_ambiguous_point |= "." in digits
        else:
            clear_marks |= set(_without_separators(digits)) & {".", ","}
    if len(clear_marks) > 1:
        return None
    if clear_marks:
        return clear_marks.pop()
    return "." if default == "," and has_ambiguous_point else default


def read_number(text: str, mark: str | None = ".") -> tuple[bool, Fraction]:
    """Whether a file's decimal or hex float has a minus sign, and its `Numeral.size`.

    A refusal's message completes the sentence "The text ...".
    """
    numeral = _read_numeral(text, mark, if_ambiguous="is ambiguous in this file")
    return numeral.negative, numeral.size


def argument_numeral(text: str, option: str = "") -> Numeral:
    """A number on a command line, where a refusal must quote the text."""
    try:
        return _read_numeral(text, ".", if_ambiguous="is ambiguous")
    except BadInput as error:
        raise BadInput(f"{option} {text[:40]!r} {error}".lstrip()) from None


def read_argument(text: str, option: str = "") -> Fraction:
    """The signed value of a number on a command line."""
    numeral = argument_numeral(text, option)
    return -numeral.size if numeral.negative else numeral.size


def read_float(text: str, option: str = "") -> float:
    """The float64 nearest to a number on a command line, which may be infinite."""
    negative, digits = _split_sign(text)
    size = math.inf
    if digits not in _INFINITY:
        with suppress(OverflowError):
            size = float(argument_numeral(text, option).size)
    return -size if negative else size


def _read_numeral(text: str, mark: str | None, if_ambiguous: str) -> Numeral:
    if len(text) > MAX_CHARACTERS:
        raise BadInput(f"has more than {MAX_CHARACTERS:,} characters")
    negative, digits = _split_sign(text)
    if digits in _INFINITY:
        raise BadInput("is not finite")
    ambiguous = _AMBIGUOUS.fullmatch(digits)
    if ambiguous and ambiguous["mark"] != mark:
        as_whole_number = text.replace(ambiguous["mark"], "")
        raise BadInput(f"{if_ambiguous}; write {as_whole_number} or {text}0")

    digits = _without_separators(digits)
    if digits.startswith("0x"):
        parts, digit_base, radix = _HEX.fullmatch(digits), 16, 2
    else:
        parts, digit_base, radix = _DECIMAL.fullmatch(digits), 10, 10
    if parts is None or not (parts["whole"] or parts["fraction"]):
        raise BadInput("is not a number")
    fraction = parts["fraction"] or ""
    numerator = int(parts["whole"] + fraction, digit_base)
    return Numeral(
        negative=negative,
        significand=Fraction(numerator, digit_base ** len(fraction)),
        radix=radix,
        exponent=int(parts["exponent"] or 0),
    )


def _split_sign(text: str) -> tuple[bool, str]:
    """Whether there is a minus sign, and the rest in lower-case ASCII."""
    plain = text.translate(_TO_ASCII).strip().lower()
    if plain.startswith("-"):
        return True, plain[1:]
    return False, plain.removeprefix("+")


def _without_separators(digits: str) -> str:
    grouped = _GROUPED.fullmatch(digits)
    if grouped is None or _AMBIGUOUS.fullmatch(digits):
        return digits
    return digits.replace(grouped["separator"], "")


def shortest(fmt: Format, value: float, most: int = ALL_DIGITS) -> str:
    """The shortest decimal that rounds to `value` in the format, cut at `most` digits.

    An exact decimal of up to six digits is written in full.
    """
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "-∞" if value < 0 else "∞"
    text = f"{value:.6g}"
    if Fraction(text) != value:
        for digits in range(3, most + 1):
            text = f"{value:.{digits}g}"
            if fmt.round_exact(Fraction(text)) == value:
                break
    return tidy_exponent(text)


def tidy_exponent(text: str) -> str:
    return re.sub(r"e\+?(-?)0*", r"e\1", text)  # 1e+05 becomes 1e5, and 1e-05 becomes 1e-5
