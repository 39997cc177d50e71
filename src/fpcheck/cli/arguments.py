"""The kinds of argument, and the options, that several subcommands share."""

import argparse
import re
from contextlib import suppress

FORMAT_HELP = (
    "the floating-point format: float16, bfloat16, float32, float64, e4m3, e5m2, e4m3fn, fp4, or "
    "any e<E>m<M> with E exponent bits and M mantissa bits"
)
ENGINE_DEFINITION = (
    "An engine is code that runs a network forward, and perhaps backward, or a function f(a, b) "
    "that multiplies matrices."
)
ACTIVATION_HELP = (
    "a built-in activation (relu, gelu, mish, ...), a formula in x, or module:function for a "
    "definition in Python"
)
DEVICE_HELP = (
    "where torch or jax code runs: cpu, cuda, cuda:1 or mps for torch; cpu, gpu, gpu:1 or tpu for "
    "jax (default: the CPU for torch, and jax's own choice)"
)
_MOST_DIGITS = 18  # so that the number fits in 64 bits


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", metavar="F", required=True, help=FORMAT_HELP)


def add_formats(parser: argparse.ArgumentParser, *, default: str) -> None:
    """An optional --format that takes several. Read it with `comma_separated`."""
    parser.add_argument(
        "--format",
        dest="formats",
        metavar="F",
        action="append",
        default=[],
        help=f"a floating-point format, or several with commas (default: {default})",
    )


def add_activations(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--activation",
        dest="activations",
        metavar="A",
        action="append",
        default=[],
        help=f"{meaning}; may be repeated (default: relu, elu, gelu, swish, sigmoid and tanh)",
    )


def add_json(parser: argparse.ArgumentParser, what: str = "the results") -> None:
    parser.add_argument("--json", dest="json_file", metavar="FILE", help=f"write {what} as JSON")


def add_timeout(parser: argparse.ArgumentParser, *, of: str, default: float) -> None:
    parser.add_argument(
        "--timeout",
        dest="seconds",
        metavar="S",
        type=seconds,
        default=default,
        help=f"the time limit for {of}, in seconds (default: {default:g})",
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="D", help=DEVICE_HELP)


def comma_separated(texts: list[str]) -> list[str]:
    """The names in an option that may be repeated, or joined by commas."""
    return [name for text in texts for name in text.split(",")]


def whole(text: str) -> int:
    if not _is_whole(text):
        raise _refusal(text, "is not a whole number from 0")
    return int(text)


def positive(text: str) -> int:
    if not _is_whole(text) or int(text) == 0:
        raise _refusal(text, "is not a positive whole number")
    return int(text)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise _refusal(text, "is not a positive number of seconds")


def shard(text: str) -> tuple[int, int]:
    if numbers := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text):
        return int(numbers[1]), int(numbers[2])
    raise _refusal(text, "is no shard; write I/N, such as 2/8")


def _is_whole(text: str) -> bool:
    return text.isdecimal() and len(text) <= _MOST_DIGITS


def _refusal(text: str, complaint: str) -> argparse.ArgumentTypeError:
    return argparse.ArgumentTypeError(f"{text.lstrip()[:40]!r} {complaint}")


def add_engine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "engine",
        metavar="ENGINE",
        help="reference (fpcheck's own), torch, jax, jax-jit, onnxruntime, module:object, or a "
        "function f(a, b) such as module:function, torch:matmul or jax:numpy.matmul",
    )
    add_device(parser)
    add_timeout(parser, of="one call of the engine", default=20.0)
