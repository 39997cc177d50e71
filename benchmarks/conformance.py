"""How soon the default run catches each broken engine of tests/, and what a tolerance catches."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from fpcheck.engines.subjects import Engine, Terms
from fpcheck.props.engines import checks, conformance, families

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from sample_engines import BROKEN

SEEDS = range(5)
# torch.testing.assert_close's defaults. It has none for 8 bits, which get bfloat16's.
RELATIVE, ABSOLUTE = {"float16": 1e-3, "float32": 1.3e-6}, 1e-5
SHAPES = (([4, 8, 3], 4), ([16, 32, 32, 10], 8), ([64, 128, 10], 32))


def seconds_to_catch(subject, arithmetic, activations, seed):
    started, fmt = time.perf_counter(), activations[0].format
    for name in conformance.families_for(arithmetic, activations):
        trials = conformance.drawn_trials(name, activations, seed, 1)
        if conformance.conform(subject, arithmetic, fmt, name, trials, explain=False).failure:
            return time.perf_counter() - started
    return None


def is_caught_by_tolerance(subject, arithmetic, activations):
    """Against the same right answers that the suite uses, so that no miss is the oracle's."""
    rng, relative = np.random.default_rng(0), RELATIVE.get(activations[0].format.name, 1.6e-2)
    for activation in activations:
        for trial in (families.plain(activation, rng, *shape) for shape in SHAPES):
            for direction in subject.directions:
                got = subject.run(trial, direction)
                low, high, _ = checks.expect(arithmetic, trial, direction)
                if isinstance(got, checks.Mishap) and got.kind == "meddled":
                    continue
                try:
                    np.testing.assert_allclose(got, np.clip(got, low, high), relative, ABSOLUTE)
                except (AssertionError, TypeError):
                    return True
    return False


def main():
    times, missed, tolerated = [], [], []
    for engine in BROKEN:
        subject = Engine(engine)
        terms = Terms(subject.facts, [engine.broken_in])
        rig = subject, terms.arithmetic(terms.formats[0]), terms.activations(terms.formats[0])
        found = [seconds_to_catch(*rig, seed) for seed in SEEDS]
        times += filter(None, found)
        missed += [engine.__name__] * found.count(None)
        tolerated += [engine.__name__] * (not is_caught_by_tolerance(*rig))
    print(f"{len(BROKEN)} engines, {len(SEEDS)} seeds; missed: {missed or 'none'}")
    print(f"seconds to catch: median {statistics.median(times):.2f}, worst {max(times):.1f}")
    print(f"assert_allclose catches {len(BROKEN) - len(tolerated)}; misses {' '.join(tolerated)}")


if __name__ == "__main__":
    main()
