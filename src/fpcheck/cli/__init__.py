"""The `fpcheck` command: arguments in, exit status out. Heavy imports wait for a subcommand."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from fpcheck import __version__
from fpcheck.cli import audit, baseline, models, probe, reports, theorems
from fpcheck.cli.arguments import comma_separated
from fpcheck.cli.parsing import Commands, Options, Parser
from fpcheck.cli.printing import say
from fpcheck.harness.exit_status import ExitStatus
from fpcheck.support import garbage, interrupts


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="fpcheck",
        description="Exact checks of floating-point networks and their gradients.",
        epilog="The exit status is 0 if all is as expected, 1 if a check found something wrong, "
        "2 for bad input, and 3 if something is undecided or past a limit. "
        "The test suite runs with: pytest -n auto --pyargs fpcheck.props",
    )
    parser.add_argument("--version", action="version", version=f"fpcheck {__version__}")
    commands = Commands(parser)
    for group in (theorems, audit, probe, baseline, models, reports):
        group.declare(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    if arguments is None:  # it is the program, and not a call in someone else's
        garbage.collect_less_often()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "backslashreplace":
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    try:
        with interrupts.heeded(give_up=_leave_native_code):
            return _run_command(options)
    except KeyboardInterrupt:
        say("interrupted")
        return ExitStatus.INTERRUPTED


def _leave_native_code() -> None:
    say("interrupted")
    os._exit(ExitStatus.INTERRUPTED)


def _run_command(options: Options) -> int:
    """Every error that a user can cause becomes one line and an exit status."""
    from fpcheck.reference.errors import FpcheckError
    from fpcheck.reference.files import is_disk_failure

    _note_namesakes(options)
    try:
        status: int = options.command(options)
        sys.stdout.flush()
    except FpcheckError as error:
        interrupts.raise_if_stopped()
        say(str(error))
        return _status_of_error(error)
    except BrokenPipeError:  # the reader left, as `head` does
        _drop_output()
        return ExitStatus.BROKEN_PIPE
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        _flush_or_drop_output()
        return ExitStatus.UNDECIDED if is_disk_failure(error) else ExitStatus.BAD_INPUT
    except MemoryError:
        say("out of memory")
        return ExitStatus.UNDECIDED
    return status


def _note_namesakes(options: Options) -> None:
    """Say what e2m1, e2m3 or e3m2 means, once for each, whichever option names it."""
    from fpcheck.reference.arithmetic.names import namesake_note

    values: list[object] = []
    for value in vars(options).values():
        values += value if isinstance(value, list) else [value]
    names = comma_separated([value for value in values if isinstance(value, str)])
    for note in dict.fromkeys(map(namesake_note, names)):
        if note:
            say(note)


def _status_of_error(error: Exception) -> ExitStatus:
    from fpcheck.reference.errors import BadInput, NotCovered

    if isinstance(error, BadInput):
        return ExitStatus.BAD_INPUT
    if isinstance(error, NotCovered):
        return ExitStatus.UNDECIDED
    return ExitStatus.FINDING  # a kernel, an engine or a built network failed


def _flush_or_drop_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()


def _drop_output() -> None:
    """Python flushes standard output as it exits, and would fail there again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
