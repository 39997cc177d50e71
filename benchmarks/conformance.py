"""How soon the default run catches each broken engine of tests/, and what a tolerance catches."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from fpcheck.conformance.checks import NoAnswer
from fpcheck.conformance.expectations import expect
from fpcheck.conformance.large import LargeRun, seconds_for_plan
from fpcheck.conformance.running import drawn_trials, families_for, run_trials
from fpcheck.conformance.trials import families
from fpcheck.conformance.trials.plans import PLANS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))
from engine_runs import in_format
from sample_engines import BROKEN
from sample_kernels import KERNELS

SEEDS = range(2)
# torch.testing.assert_close's defaults. It has none for 8 bits, which get bfloat16's.
RELATIVE = {"float16": 1e-3, "float32": 1.3e-6}
RELATIVE_OF_BFLOAT16 = 1.6e-2
ABSOLUTE = 1e-5
WIDTHS_AND_BATCHES = (([4, 8, 3], 4), ([16, 32, 32, 10], 8), ([64, 128, 10], 32))


def outcomes(tested, seed):
    for family in families_for(tested.arithmetic, tested.activations):
        yield run_trials(tested, family, drawn_trials(family, tested.activations, seed, effort=1))
    for plan in PLANS:
        run = LargeRun(tested, seconds_for_plan(plan, formats=1, effort=1))
        yield run.outcome(plan, seed, effort=1)


def seconds_to_catch(tested, seed):
    """None if the run passes."""
    started = time.perf_counter()
    is_caught = any(outcome.failure for outcome in outcomes(tested, seed))
    return time.perf_counter() - started if is_caught else None


def is_close(tested, trial, direction):
    """Against the same right answers that the suite uses, so that no miss is the oracle's."""
    got = tested.engine.run(trial, direction)
    if isinstance(got, NoAnswer):
        return got.kind == "meddled"  # a test of the results alone does not look at the inputs
    bounds = expect(tested.arithmetic, trial, direction).bounds
    nearest = np.where(bounds.is_nan, np.nan, np.clip(got, *bounds))
    relative = RELATIVE.get(tested.format.name, RELATIVE_OF_BFLOAT16)
    return np.allclose(got, nearest, rtol=relative, atol=ABSOLUTE, equal_nan=True)


def passes_with_a_tolerance(tested):
    rng = np.random.default_rng(0)
    for activation in tested.activations:
        for widths, batch in WIDTHS_AND_BATCHES:
            trial = families.plain(activation, rng, widths, batch)
            for direction in tested.engine.directions:
                if not is_close(tested, trial, direction):
                    return False
    return True


def main():
    engines = [*BROKEN, *KERNELS]
    times, missed, tolerated = [], [], []
    for engine in engines:
        tested = in_format(engine, engine.broken_in)
        for seed in SEEDS:
            seconds = seconds_to_catch(tested, seed)
            if seconds is None:
                missed.append(engine.__name__)
            else:
                times.append(seconds)
        if passes_with_a_tolerance(tested):
            tolerated.append(engine.__name__)
    print(f"{len(engines)} engines, {len(SEEDS)} seeds; missed: {missed or 'none'}")
    print(f"seconds to catch: median {statistics.median(times):.2f}, worst {max(times):.1f}")
    print(f"assert_allclose catches {len(engines) - len(tolerated)}; misses {' '.join(tolerated)}")


if __name__ == "__main__":
    main()
