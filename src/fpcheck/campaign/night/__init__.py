"""A run with a time budget. docs/overnight.md describes it.

Every test of a night runs in an xdist worker, and none in the controller.

- `plans` orders the tests and their rounds.
- `scheduler` gives each worker its next task, and records what became of the last.
- `supervisor` talks to the worker processes, and ends one whose task has run out of time.
- `workers` is the loop within such a process.
- `hooks` ties these into pytest and xdist, which starts the workers and replaces a dead one.
"""
