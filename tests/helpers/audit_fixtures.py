"""Fixtures that spare an audit the work which a test is not about, and ways to read its outcome."""

import subprocess
import sys

import pytest
from locations import HELPERS

from fpcheck.audit import summary
from fpcheck.audit.consistency import layouts
from fpcheck.targets.isolation import InProcess
from fpcheck.targets.loading import import_object


@pytest.fixture
def keep_layouts(monkeypatch):
    """A function that keeps audits to a `part` of each family, and to the named families if any."""
    every_family = layouts.families

    def keep(*names, part=slice(None)):
        def families(*arguments):
            return [
                family._replace(layouts=family.layouts[part])
                for family in every_family(*arguments)
                if family.name in names or not names
            ]

        monkeypatch.setattr(layouts, "families", families)

    return keep


@pytest.fixture
def few_layouts(keep_layouts):
    """Only the first layout of each family."""
    keep_layouts(part=slice(1))


@pytest.fixture
def no_short_runs(monkeypatch):
    """The survey is not run again in runs of 7, which takes some 9,000 calls in 16 bits."""
    every_rearrangement = layouts.rearrangements

    def rearrangements(framework):
        modes = every_rearrangement(framework)
        del modes["short"]
        return modes

    monkeypatch.setattr(layouts, "rearrangements", rearrangements)


@pytest.fixture
def no_worker_process(monkeypatch):
    """Kernels that are given by name run in this process, and share its imports."""

    def in_process(factory, arguments, seconds):
        return InProcess(import_object(factory)(*arguments))

    monkeypatch.setattr("fpcheck.targets.isolation.WorkerProcess", in_process)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # loaders and reproducers add to it


def summary_text(findings):
    """The terminal's lines as one, so that a test does not depend on where they wrap."""
    return " ".join(" ".join(summary(findings)).split())


def run_here(program):
    """Run a reproducer in this process, with none of its names."""
    exec(program, {})


def run_alone(program):
    """Run a reproducer in an interpreter of its own, and return the last line of its errors."""
    command = [sys.executable, "-c", program]
    finished = subprocess.run(command, cwd=HELPERS, capture_output=True, text=True)
    return finished.stderr.splitlines()[-1] if finished.returncode else None
