"""Results go to standard output, and notes to standard error."""

import sys
from collections.abc import Iterable


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)


def say(message: str) -> None:
    """A note or an error, on one line."""
    print(f"fpcheck: {' '.join(message.splitlines())}", file=sys.stderr)
