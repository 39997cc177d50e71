"""A failing trial as a saved case, and back."""

import numpy as np

from fpcheck.conformance.running import Outcome
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness import saved_cases
from fpcheck.harness.saved_cases import ENGINE_CLAIM, CaseFile, Heading, SavedCase, SavedFile
from fpcheck.reference import BadInput, Network

_MOST_NON_ZEROS = 2**17


def is_worth_saving(trial: Trial) -> bool:
    """A larger trial would take megabytes. Its seed draws it again."""
    return trial.non_zeros <= _MOST_NON_ZEROS


def case_file(engine: str, outcome: Outcome) -> CaseFile:
    """The failing trial of an outcome, saved as every failing case is."""
    result, failure = outcome
    assert failure is not None
    heading = Heading(result.statement, result.format)
    return saved_cases.case_file(
        ENGINE_CLAIM, failure.trial._asdict(), heading, engine=engine, cause=result.note or ""
    )


def trial_from(saved: SavedCase) -> Trial:
    """Raises `BadInput` if the case is malformed."""
    case = saved.arguments()
    types = {"network": Network, "x": np.ndarray, "upstream": np.ndarray}
    if not all(isinstance(case.get(name), kind) for name, kind in types.items()):
        raise BadInput("a trial is malformed: it needs a network, and the arrays x and upstream")
    network = case["network"]
    x = network.as_inputs(case["x"])
    return Trial(network=network, x=x, upstream=network.as_upstream(case["upstream"], x))


def trials_in(file: SavedFile, activations: Activations) -> list[Trial]:
    """The file's trials that are in the format of those activations, and need no other one."""
    trials = []
    for saved in file.cases:
        if saved.claim == ENGINE_CLAIM and saved.format == activations[0].format.name:
            trial = trial_from(saved)
            if trial.network.depth == 1 or trial.network.activation in activations:
                trials.append(trial)
    return trials
