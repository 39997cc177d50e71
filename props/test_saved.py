"""The cases on which earlier runs failed. An engine's are replayed by test_engines.py."""

from fpcheck.harness.checks import Cell, check
from fpcheck.harness.jobs import JobKind
from fpcheck.harness.replays import file_cells, replay_file
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import ENGINE_CLAIM, SavedCase, SavedFile
from fpcheck.harness.scope import Scope
from fpcheck.props.catalogue import built_in_claim


def is_of_a_built_in_property(saved: SavedCase) -> bool:
    return saved.claim != ENGINE_CLAIM and saved.function is None


def saved_files(scope: Scope) -> list[Cell]:
    """A damaged file counts, whoever wrote it."""
    return file_cells(
        file
        for file in scope.saved_files
        if file.damage or is_of_a_built_in_property(file.cases[0])
    )


@check(over=saved_files, kind=JobKind.REPLAY)
def test_saved_find(runner: Runner, file: SavedFile) -> None:
    replay_file(runner, file, lambda saved: built_in_claim(saved.claim))
