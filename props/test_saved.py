"""What earlier runs found."""

from pathlib import Path

import pytest

from fpcheck.props.documents import read_document
from fpcheck.props.finds import read_case
from fpcheck.props.runner import Runner
from fpcheck.reference import FpcheckError


def test_saved_find(runner: Runner, saved_find: Path) -> None:
    try:
        content = read_document(saved_find)
        stored = [read_case(it) for it in (content, *content.get("others", []))]
    except (FpcheckError, OSError, TypeError) as error:
        message = f"{saved_find}: {str(error).removeprefix(f'{saved_find}: ')}; mend or delete it"
        raise pytest.fail.Exception(message, pytrace=False) from None
    for case in stored:
        runner.replay(*case, (saved_find.name, content))
