"""What is said of an error in a user's code."""

import os

from fpcheck.targets.loading import describe


def test_any_exception_is_described_in_printable_text():
    class Mute(Exception):
        def __str__(self):
            raise TypeError

    error = ValueError(os.fsdecode(b"caf\xe9") + "\n\x00\x1b[0m \ufffe σ")
    assert describe(error) == r"ValueError: caf\udce9 \x00\x1b[0m \ufffe σ"
    assert describe(Mute()) == "Mute"
