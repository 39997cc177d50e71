"""The bit-vector encoding against Z3's float theory: the same lemma texts, in one run.

A time covers building the terms and every query of `prove`. One that reaches the limit counts as
the limit, so a ratio marked > is a lower bound. A lemma on which both reach it is left out.

Usage: solver.py [SECONDS [FORMAT ...]]
"""

import multiprocessing
import sys
from statistics import geometric_mean

from fpcheck.props.lemmas import CATALOGUE, label, look_up
from fpcheck.props.solver import Lemma, Result, prove
from fpcheck.reference import Format, get_format

DEFAULT_FORMATS = ("e4m3", "float16", "float32")


def prove_by_label(name: str, fmt: Format, seconds: float, float_theory: bool) -> Result:
    (lemma,) = look_up(name)
    return prove(lemma, fmt, seconds=seconds, float_theory=float_theory)


def measure(lemma: Lemma, fmt: Format, seconds: float, *, float_theory: bool) -> Result:
    """In a process of its own, because one large query slows Z3 for all that follow it."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(prove_by_label, (label(lemma), fmt, seconds, float_theory))


def speedup(lemma: Lemma, fmt: Format, seconds: float) -> float | None:
    """Print both times. The result is None if neither encoding finished."""
    ours = measure(lemma, fmt, seconds, float_theory=False)
    theirs = measure(lemma, fmt, seconds, float_theory=True)
    if "unknown" not in (ours.verdict, theirs.verdict) and ours.verdict != theirs.verdict:
        raise SystemExit(f"they disagree: {ours.describe()} / {theirs.describe()}")
    bound = ""
    if not theirs.passed:
        bound += ">"
    if not ours.passed:
        bound += "<"
    ratio = theirs.seconds / ours.seconds
    times = f"{ours.seconds:6.2f} s {theirs.seconds:6.2f} s"
    print(f"{fmt.name:12} {label(lemma):27} {times} {bound:>2}{ratio:6.1f}x", flush=True)
    return ratio if ours.passed or theirs.passed else None


def speedups(fmt: Format, seconds: float) -> list[float]:
    for lemma in look_up("twin") + look_up("transfer"):
        if lemma.applies(fmt):
            prove(lemma, fmt)  # loads the engine, which replays the models of both encodings
    # The float theory has no activation but ReLU.
    lemmas = [
        lemma for lemma in CATALOGUE if lemma.applies(fmt) and lemma.activation in (None, "relu")
    ]
    ratios = [speedup(lemma, fmt, seconds) for lemma in lemmas]
    return [ratio for ratio in ratios if ratio is not None]


def main(seconds: str = "20", *format_names: str) -> None:
    formats = map(get_format, format_names or DEFAULT_FORMATS)
    by_format = {fmt.name: speedups(fmt, float(seconds)) for fmt in formats}
    by_format["all"] = [ratio for ratios in by_format.values() for ratio in ratios]
    for name, ratios in by_format.items():
        print(f"{name:12} geometric mean of {len(ratios)}: {geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
