"""What the subcommands share: exit statuses, kinds of argument, and notes on standard error."""

import argparse
import contextlib
import re
import sys
from collections.abc import Callable
from typing import Any

FINDING, BAD_INPUT, UNDECIDED = 1, 2, 3

FORMAT_HELP = "float16, bfloat16, float32, float64, e4m3, e5m2, any e<E>m<M>, ..."
ACTIVATION_HELP = (
    "relu, gelu, mish, ..., a formula in x, or module:function for a Python definition"
)

Commands = Any  # argparse keeps the type of its subparsers private
Options = argparse.Namespace


def subcommand(
    commands: Commands, name: str, run: Callable[[Options], int], text: str
) -> Callable[..., Any]:
    """Declare a subcommand, and return the function that adds its arguments."""
    parser = commands.add_parser(name, help=text, description=text)
    parser.set_defaults(command=run)
    parser._negative_number_matcher = re.compile(r"-(?!-|[a-wyz]$)")  # -1e-3 and -x are values
    add: Callable[..., Any] = parser.add_argument
    return add


def say(message: str) -> None:
    print(f"fpcheck: {' '.join(message.splitlines())}", file=sys.stderr)


def choices(options: Options, **changed: object) -> dict[str, Any]:
    """The options as the keywords of a Python call."""
    return {key: value for key, value in vars(options).items() if key != "command"} | changed


def listed(texts: list[str]) -> list[str]:
    """The names in an option that may be repeated, or joined by commas."""
    return [name for text in texts for name in text.split(",")]


def whole(text: str) -> int:
    if not text.isdecimal() or len(text) > 18:
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a whole number from 0")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or len(text) > 18 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a positive whole number")
    return int(text)


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text[:40]!r} is not a positive number of seconds")


def shard(text: str) -> tuple[int, int]:
    if found := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text):
        return int(found[1]), int(found[2])
    raise argparse.ArgumentTypeError(f"{text[:40]!r} is no shard; write I/N, such as 2/8")
