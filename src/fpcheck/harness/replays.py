"""Replaying the cases that earlier runs saved."""

from collections.abc import Callable, Iterable

from fpcheck.harness import verdicts
from fpcheck.harness.checks import Cell, Check
from fpcheck.harness.claims import Claim, summary_of
from fpcheck.harness.jobs import JobKind
from fpcheck.harness.runner import Runner
from fpcheck.harness.saved_cases import SavedCase, SavedFile
from fpcheck.harness.scope import Scope
from fpcheck.reference import FpcheckError


def file_cells(files: Iterable[SavedFile]) -> list[Cell]:
    return [Cell(label=file.path.stem, subject=file) for file in files]


def require_whole(runner: Runner, file: SavedFile) -> None:
    if file.damage is not None:
        runner.fail(f"{file.damage}; mend or delete it")


def replay_file(runner: Runner, file: SavedFile, claim_for: Callable[[SavedCase], Claim]) -> None:
    require_whole(runner, file)
    try:
        claims = [claim_for(saved) for saved in file.cases]
        cases = list(map(SavedCase.arguments_for, file.cases, claims))
    except FpcheckError as error:
        runner.fail(f"{file.path}: {error}; mend or delete it")
    for saved, claim, case in zip(file.cases, claims, cases, strict=True):
        verdicts.replay(runner, claim, saved.heading, case, file.source)


def replays_of(claim: Claim) -> Check:
    """A user's property replays its own cases, so they run whenever its file does."""

    def is_its_own(saved: SavedCase) -> bool:
        return saved.function is not None and saved.claim == claim.statement

    def cells(scope: Scope) -> list[Cell]:
        return file_cells(file for file in scope.saved_files if any(map(is_its_own, file.cases)))

    def run(runner: Runner, cell: Cell) -> None:
        replay_file(runner, cell.subject, lambda saved: claim)

    return Check(over=cells, run=run, kind=JobKind.REPLAY, summary=summary_of(claim.function))
