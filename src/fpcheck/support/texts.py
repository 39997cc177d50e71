"""Text that can be written anywhere.

Bytes of a path or a message that are not UTF-8 reach Python as lone surrogates, which no encoding
takes.
"""

from typing import Any


def encodable(value: Any) -> Any:
    """The value with each surrogate written as its escape, in text and in containers of text."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encodable(item) for item in value]
    if isinstance(value, tuple):
        return tuple(encodable(item) for item in value)
    return value


def printable(text: str) -> str:
    """One line, with an escape for each character that a terminal or XML would not show."""
    line = " ".join(text.split())
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
