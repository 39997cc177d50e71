"""A property as one plain Hypothesis test over all its cells, which `hypothesis fuzz` can run."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import hypothesis
from hypothesis import strategies as st
from hypothesis.database import DirectoryBasedExampleDatabase
from hypothesis.errors import UnsatisfiedAssumption

from fpcheck.harness.array_memory import snapshot
from fpcheck.harness.case_values import CannotBeSaved
from fpcheck.harness.claims import Case, Claim
from fpcheck.harness.documents import write_document
from fpcheck.harness.failures import bug_of, case_text
from fpcheck.harness.for_all import Property
from fpcheck.harness.saved_cases import PREFIX, Heading, case_file_of
from fpcheck.harness.scope import Scope


def _require_a_database() -> None:
    """The fuzzer needs one in the default settings, and Hypothesis's CI profile has none."""
    if hypothesis.settings().database is None:
        database = DirectoryBasedExampleDatabase(".hypothesis/examples")
        hypothesis.settings.register_profile("fpcheck-fuzz", database=database, derandomize=False)
        hypothesis.settings.load_profile("fpcheck-fuzz")


def _save(folder: Path, claim: Claim, case: Case, heading: Heading, error: Exception) -> None:
    """One file for each bug, which a smaller case replaces while the fuzzer shrinks."""
    path = folder / f"{PREFIX}fuzz-{zlib.crc32(bug_of(claim, error).encode()):08x}.json"
    with suppress(OSError, CannotBeSaved):
        folder.mkdir(parents=True, exist_ok=True)
        write_document(path, case_file_of(claim, case, heading).content)


def fuzz_target(declared: Property, scope: Scope, folder: Path) -> Callable[[], None] | None:
    """None if the property draws nothing in this scope. A failure is saved in `folder`."""
    if declared.every is not None:
        return None
    cells = [cell for cell in declared.over(scope) if cell.why_not_run() is None]
    if not cells:
        return None
    _require_a_database()
    claim = declared.claim
    drawn = [st.tuples(st.just(declared.heading(cell)), declared.cases_in(cell)) for cell in cells]

    def target(data: st.DataObject) -> None:
        heading, case = data.draw(st.one_of(drawn))
        as_drawn = snapshot(case)
        try:
            claim(case)
        except UnsatisfiedAssumption:
            raise
        except Exception as error:
            _save(folder, claim, as_drawn, heading, error)
            error.add_note(case_text(claim, as_drawn))
            raise

    target.__name__ = target.__qualname__ = claim.name  # so each has its own part of the database
    patient = hypothesis.settings(deadline=None, suppress_health_check=list(hypothesis.HealthCheck))
    return patient(hypothesis.given(data=st.data())(target))
