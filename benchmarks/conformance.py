"""How soon the default run catches each broken engine of tests/, and what a tolerance catches."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from fpcheck.conformance import checks, expectations, large
from fpcheck.conformance import running as conformance
from fpcheck.conformance.engine_under_test import Engine, Terms
from fpcheck.conformance.trials import families, plans

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))
from sample_engines import BROKEN
from sample_kernels import KERNELS

SEEDS = range(2)
# torch.testing.assert_close's defaults. It has none for 8 bits, which get bfloat16's.
RELATIVE, ABSOLUTE = {"float16": 1e-3, "float32": 1.3e-6}, 1e-5
SHAPES = (([4, 8, 3], 4), ([16, 32, 32, 10], 8), ([64, 128, 10], 32))


def outcomes(rig, seed):
    subject, arithmetic, activations = rig
    for name in conformance.families_for(arithmetic, activations):
        trials = conformance.drawn_trials(name, activations, seed, 1)
        fmt = activations[0].format
        yield conformance.conform(subject, arithmetic, fmt, name, trials, explain=False)
    for plan in plans.PLANS:
        yield large.LargeRun(rig, large.seconds_for_a_plan(plan, 1, 1)).outcome(plan, seed, 1)


def seconds_to_catch(rig, seed):
    started = time.perf_counter()
    is_caught = any(outcome.failure for outcome in outcomes(rig, seed))
    return time.perf_counter() - started if is_caught else None


def is_caught_by_tolerance(subject, arithmetic, activations):
    """Against the same right answers that the suite uses, so that no miss is the oracle's."""
    rng, relative = np.random.default_rng(0), RELATIVE.get(activations[0].format.name, 1.6e-2)
    for activation in activations:
        for trial in (families.plain(activation, rng, *shape) for shape in SHAPES):
            for direction in subject.directions:
                got = subject.run(trial, direction)
                bounds = expectations.expect(arithmetic, trial, direction).bounds
                if isinstance(got, checks.Mishap) and got.kind == "meddled":
                    continue
                try:
                    nearest = np.where(bounds.is_nan, np.nan, np.clip(got, *bounds))
                    np.testing.assert_allclose(got, nearest, relative, ABSOLUTE)
                except (AssertionError, TypeError, ValueError):
                    return True
    return False


def main():
    engines, times, missed, tolerated = [*BROKEN, *KERNELS], [], [], []
    for engine in engines:
        subject = Engine(engine)
        terms = Terms(subject.facts, [engine.broken_in])
        (fmt,) = terms.formats
        rig = conformance.Rig(subject, terms.arithmetic(fmt), terms.activations(fmt))
        found = [seconds_to_catch(rig, seed) for seed in SEEDS]
        times += filter(None, found)
        missed += [engine.__name__] * found.count(None)
        tolerated += [engine.__name__] * (not is_caught_by_tolerance(*rig))
    print(f"{len(engines)} engines, {len(SEEDS)} seeds; missed: {missed or 'none'}")
    print(f"seconds to catch: median {statistics.median(times):.2f}, worst {max(times):.1f}")
    print(f"assert_allclose catches {len(engines) - len(tolerated)}; misses {' '.join(tolerated)}")


if __name__ == "__main__":
    main()
