"""argparse, with errors of one line, and with values that may start with a minus sign."""

import argparse
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from fpcheck.harness.exit_status import ExitStatus

Options = argparse.Namespace

# A long option, a lone minus sign, or a single letter. The formula -x is none of these.
_NEVER_A_VALUE = re.compile(r"--.*|-|-[a-wyz]", re.DOTALL)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(ExitStatus.BAD_INPUT, f"{self.prog}: {message} (see {self.prog} --help)\n")


class _CommandParser(Parser):
    """argparse takes -1e-3, -inf and -x for options, and has no public setting against that.

    So such a value gets a space in front of it, for as long as argparse is at work.
    """

    def __init__(self, **settings: Any) -> None:
        self._flags_with_values: list[str] = []
        super().__init__(**settings)

    def add_argument(self, *names: str, **settings: Any) -> argparse.Action:
        action = super().add_argument(*names, **settings)
        if action.nargs != 0:
            self._flags_with_values += action.option_strings
        return action

    def parse_known_args(
        self, args: Iterable[str] | None = None, namespace: Any = None
    ) -> tuple[Any, list[str]]:
        spaced = [f" {word}" if self._is_value_with_minus(word) else word for word in args or []]
        options, unknown = super().parse_known_args(spaced, namespace)
        values = {name: _without_added_space(value) for name, value in vars(options).items()}
        return Options(**values), _without_added_space(unknown)

    def _is_value_with_minus(self, word: str) -> bool:
        if not word.startswith("-") or _NEVER_A_VALUE.fullmatch(word):
            return False
        return word[:2] not in self._flags_with_values  # as in -oFILE


def _without_added_space(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_added_space(member) for member in value]
    if isinstance(value, str) and value.startswith(" -"):
        return value[1:]
    return value


class Commands:
    """The subcommands of a parser. The one that is chosen leaves its function in `command`."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._subparsers = parser.add_subparsers(
            title="commands", metavar="COMMAND", required=True, parser_class=_CommandParser
        )

    def add(
        self, name: str, run: Callable[[Options], int], *, summary: str, description: str
    ) -> argparse.ArgumentParser:
        """`summary` goes into the list of commands, and `description` into the command's help."""
        parser = self._subparsers.add_parser(name, help=summary, description=description)
        parser.set_defaults(command=run)
        return parser


def as_keywords(options: Options, **replacements: object) -> dict[str, Any]:
    """The options as the keywords of the command's Python function, which has the same names."""
    keywords = {name: value for name, value in vars(options).items() if name != "command"}
    return keywords | replacements
