"""What earlier runs found."""

from pathlib import Path

import pytest

from fpcheck.harness.documents import read_document
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import read_case
from fpcheck.reference import FpcheckError


def test_saved_find(runner: Runner, saved_find: Path) -> None:
    try:
        content = read_document(saved_find)
        stored = [read_case(content), *map(read_case, content.get("others", []))]
    except (FpcheckError, OSError) as error:
        message = f"{saved_find}: {str(error).removeprefix(f'{saved_find}: ')}; mend or delete it"
        raise pytest.fail.Exception(message, pytrace=False) from None
    for case in stored:
        runner.replay(*case, (saved_find.name, content))
