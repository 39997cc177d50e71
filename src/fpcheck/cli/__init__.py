"""The `fpcheck` command: arguments in, exit status out. Heavy imports wait for a subcommand."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from fpcheck import __version__
from fpcheck.cli import kernels, models, reports, theorems
from fpcheck.cli.arguments import BAD_INPUT, FINDING, UNDECIDED, say
from fpcheck.support import interrupts

_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fpcheck",
        description="Exact checks of floating-point networks and their gradients.",
        epilog="Exit status: 0 as expected, 1 a finding, 2 bad input, 3 undecided or past a limit. "
        "The suite runs with: pytest -n auto --pyargs fpcheck.props",
    )
    parser.add_argument("--version", action="version", version=f"fpcheck {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (theorems, kernels, models, reports):
        group.declare(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "backslashreplace":
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    try:
        with interrupts.heeded(give_up=_leave_native_code):
            return _dispatch(options)
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED


def _leave_native_code() -> None:
    say("interrupted")
    os._exit(_INTERRUPTED)


def _drop_output() -> None:
    """Python flushes standard output as it exits, and would fail there again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _dispatch(options: argparse.Namespace) -> int:
    from fpcheck.reference.errors import BadInput, FpcheckError, NotCovered
    from fpcheck.reference.files import is_disk_failure

    try:
        status: int = options.command(options)
        sys.stdout.flush()
    except FpcheckError as error:
        interrupts.raise_if_stopped()
        say(str(error))
        return {BadInput: BAD_INPUT, NotCovered: UNDECIDED}.get(type(error), FINDING)
    except BrokenPipeError:  # the reader left, as `head` does
        _drop_output()
        return 141
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        try:
            sys.stdout.flush()
        except OSError:
            _drop_output()
        return UNDECIDED if is_disk_failure(error) else BAD_INPUT
    except MemoryError:
        say("out of memory")
        return UNDECIDED
    return status
