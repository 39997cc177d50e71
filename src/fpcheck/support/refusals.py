"""Saying which file a refusal is about."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fpcheck.reference import FpcheckError


@contextmanager
def errors_about(subject: str | Path) -> Iterator[None]:
    """Put `subject`, such as a file's name, in front of the message of any fpcheck error."""
    try:
        yield
    except FpcheckError as error:
        raise type(error)(f"{subject}: {error}") from None
