"""The bit-vector encoding against Z3's float theory: the same lemma texts, in one run.

A time covers building the terms and every query of `prove`. One that reaches the limit counts as
the limit, so a ratio marked > is a lower bound. A lemma on which both reach it is left out.

Usage: solver.py [SECONDS [FORMAT ...]]
"""

import multiprocessing
import sys
from statistics import geometric_mean

from fpcheck.props.lemmas import BOOK, label, look_up
from fpcheck.props.solver import Result, prove
from fpcheck.reference import Format, get_format


def attempt(index: int, fmt: Format, seconds: float, float_theory: bool) -> Result:
    return prove(BOOK[index], fmt, seconds=seconds, float_theory=float_theory)


def measure(*arguments: object) -> Result:
    """In a process of its own, because one large query slows Z3 for all that follow it."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(attempt, arguments)


def main(seconds: str = "20", *names: str) -> None:
    means = {}
    for fmt in map(get_format, names or ("e4m3", "float16", "float32")):
        for name in ("twin", "transfer"):  # load the engine, which replays the models of both
            prove(look_up(name)[0], fmt)
        ratios = []
        for index, entry in enumerate(BOOK):
            if not entry.applies(fmt) or entry.activation not in (None, "relu"):
                continue
            ours, theirs = (measure(index, fmt, float(seconds), it) for it in (False, True))
            if "unknown" not in (ours.verdict, theirs.verdict) and ours.verdict != theirs.verdict:
                raise SystemExit(f"they disagree: {ours.describe()} / {theirs.describe()}")
            mark = ">" * (not theirs.passed) + "<" * (not ours.passed)
            ratio = theirs.seconds / ours.seconds
            ratios += [ratio] * (ours.passed or theirs.passed)
            times = f"{ours.seconds:6.2f} s {theirs.seconds:6.2f} s"
            print(f"{fmt.name:12} {label(entry):27} {times} {mark:>2}{ratio:6.1f}x", flush=True)
        means[fmt.name] = ratios
    means["all"] = [ratio for ratios in means.values() for ratio in ratios]
    for name, ratios in means.items():
        print(f"{name:12} geometric mean of {len(ratios)}: {geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
