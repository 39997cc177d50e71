"""Text that can be written anywhere, and counts in words.

Bytes of a path or a message that are not UTF-8 reach Python as lone surrogates, which no encoding
takes.
"""

from typing import Any


def encodable(value: Any) -> Any:
    """The value with each surrogate written as its escape, in text and in containers of text."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {encodable(key): encodable(member) for key, member in value.items()}
    if isinstance(value, list):
        return [encodable(member) for member in value]
    if isinstance(value, tuple):
        return tuple(encodable(member) for member in value)
    return value


def printable(text: str) -> str:
    """One line, with an escape for each character that a terminal or XML would not show."""
    line = " ".join(text.split())
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def counted(count: int, noun: str) -> str:
    """As "1 fault" or "1,024 faults"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
