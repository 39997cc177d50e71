"""What the plugin, the checks and all workers of one pytest run share. It imports little."""

import math
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from fpcheck.harness.jobs import Job, Task

if TYPE_CHECKING:
    from fpcheck.harness.scope import Scope

# A test tells of itself through `user_properties`, which xdist passes on, under these names.
RESULT_PROPERTY = "fpcheck"
DETAILS_PROPERTY = "fpcheck-details"
UserProperties = list[tuple[str, Any]]

MAX_SHARDS = 1024
_MOST_SENT_BYTES = 2**26 + 1  # of one saved case: enough to tell that it is over the limit

# In the stash of a test:
JOB = pytest.StashKey[Job]()  # every test that takes part has one
TASK = pytest.StashKey[Task]()  # set by a night, each time that it runs the test
OF_ENGINE = pytest.StashKey[bool]()  # whether it runs under --fpcheck-engine

# In the stash of the config:
SHARED = pytest.StashKey[dict[str, Any]]()  # what all workers must agree on
LEFT_OUT = pytest.StashKey[dict[str, str]]()  # why a run leaves a test out, by node id
# Puts the failure of a test on record before it ends. The properties are added to its own.
HOLD = pytest.StashKey[Callable[[pytest.Item, UserProperties], object]]()
_SCOPE = pytest.StashKey["Scope"]()
_COPIES = pytest.StashKey[Path]()


def settle(config: pytest.Config) -> dict[str, Any]:
    """Choose the seed and read the saved cases, before any worker starts."""
    seed, cases = config.getoption("fpcheck_seed"), {}
    for path in sorted(cases_folder(config).glob("*.json")):
        name = os.fsencode(path.name)  # xdist cannot send every name as text
        cases[name] = b""
        with suppress(OSError), path.open("rb") as file:
            cases[name] = file.read(_MOST_SENT_BYTES)
    return {
        "seed": int.from_bytes(os.urandom(4)) if seed is None else seed,
        "cases": cases,
        "engine": dict.fromkeys(("formats", "activations", "arithmetic")),
        "declaration": None,
    }


def run_seed(config: pytest.Config) -> int:
    """The one seed of this run, on every worker."""
    return int(config.stash[SHARED]["seed"])


def task_of(item: pytest.Item) -> Task:
    return item.stash.get(TASK, Task(run_seed(item.config)))


def cases_folder(config: pytest.Config) -> Path:
    return Path(config.invocation_params.dir, config.getoption("fpcheck_cases"))


def _saved_at_start(config: pytest.Config) -> list[Path]:
    """A worker on another machine gets copies."""
    paths = []
    for encoded, content in config.stash[SHARED]["cases"].items():
        name = os.fsdecode(encoded)
        path = cases_folder(config) / name
        if not path.exists():
            if _COPIES not in config.stash:
                folder = tempfile.TemporaryDirectory(prefix="fpcheck-")
                config.add_cleanup(folder.cleanup)
                config.stash[_COPIES] = Path(folder.name)
            path = config.stash[_COPIES] / name
            path.write_bytes(content)
        paths.append(path)
    return paths


def _read_scope(config: pytest.Config) -> "Scope":
    from fpcheck.harness.saved_cases import SavedFile, is_case_file
    from fpcheck.harness.scope import EngineChoice, Scope
    from fpcheck.reference import get_format
    from fpcheck.reference.activations.definitions import define

    option = config.getoption
    return Scope(
        formats=list(dict.fromkeys(map(get_format, option("fpcheck_format")))),
        activations=list(dict.fromkeys(define(text).name for text in option("fpcheck_activation"))),
        effort=math.inf if option("fpcheck_hours") else option("fpcheck_effort"),
        solver_seconds=option("fpcheck_timeout"),
        engine=EngineChoice(
            name=option("fpcheck_engine"),
            seconds=option("fpcheck_engine_timeout"),
            facts=config.stash[SHARED]["engine"],
            declaration=config.stash[SHARED]["declaration"],
            device=option("fpcheck_device"),
        ),
        saved_files=[
            SavedFile.open(path) for path in filter(is_case_file, _saved_at_start(config))
        ],
    )


def scope_of(config: pytest.Config) -> "Scope":
    if _SCOPE not in config.stash:
        config.stash[_SCOPE] = _read_scope(config)
        config.add_cleanup(config.stash[_SCOPE].cleanup.close)
    return config.stash[_SCOPE]
