"""Notes: what a command tells the user beside its result."""

from collections.abc import Callable

Note = Callable[[str], object]


def ignore_note(message: str) -> None:
    """The default for a Python caller, who has no terminal to show notes on."""
