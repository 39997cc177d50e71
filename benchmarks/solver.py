"""The bit-vector encoding against Z3's float theory: the same lemma texts, in one run.

    python benchmarks/solver.py [FOLDER]      # FOLDER holds the source of release c4b4ecf

A time is CPU time, and covers building the terms and every query of `prove`. One that reaches the
limit counts as the limit, so a ratio marked > is a lower bound. A lemma on which both reach it is
left out of the means. The first release is measured in the same way, on its own lemma texts.
"""

import argparse
import json
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from fpcheck.props import lemmas
from fpcheck.props.solver import Lemma, prove
from fpcheck.reference import Format, get_format

CATALOGUE = getattr(lemmas, "CATALOGUE", None) or lemmas.BOOK  # the first release's name


class Pair(NamedTuple):
    """The seconds of each encoding, or None for one that reached the limit."""

    format: str
    lemma: str
    ours: float | None
    theirs: float | None


def prove_in_time(
    lemma: Lemma, fmt: Format, limit: float, float_theory: bool, results: Connection
) -> None:
    signal.setitimer(signal.ITIMER_PROF, limit)  # which ends the process
    started = time.process_time()
    result = prove(lemma, fmt, seconds=math.inf, float_theory=float_theory)
    results.send((time.process_time() - started, result))


def measure(lemma: Lemma, fmt: Format, limit: float, *, float_theory: bool) -> float | None:
    """In a process of its own, because one large query slows Z3 for all that follow it."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    arguments = lemma, fmt, limit, float_theory, writer
    process = multiprocessing.get_context("fork").Process(target=prove_in_time, args=arguments)
    process.start()
    process.join()
    if process.exitcode == -signal.SIGPROF:
        return None
    if process.exitcode:
        raise SystemExit(f"{lemma.name} in {fmt} ended with status {process.exitcode}")
    seconds, result = reader.recv()
    if not result.passed:
        raise SystemExit(f"with {float_theory=}: {result.describe()}")
    return seconds


def ratio(pair: Pair, limit: float) -> float:
    return (pair.theirs or limit) / (pair.ours or limit)


def measure_format(fmt: Format, limit: float) -> list[Pair]:
    # The float theory has no activation but ReLU.
    chosen = [it for it in CATALOGUE if it.applies(fmt) and it.activation in (None, "relu")]
    for lemma in chosen:  # loads the engine, which replays the models of both encodings
        lemma.on_numbers(fmt, dict.fromkeys(lemma.letters, 1.0))
    prove(*lemmas.look_up("twin"), fmt)
    pairs = []
    for lemma in chosen:
        ours = measure(lemma, fmt, limit, float_theory=False)
        theirs = measure(lemma, fmt, limit, float_theory=True)
        pairs.append(Pair(format=fmt.name, lemma=lemmas.label(lemma), ours=ours, theirs=theirs))
        bound = (">" if theirs is None else "") + ("<" if ours is None else "")
        times = f"{ours or limit:6.2f} s {theirs or limit:6.2f} s"
        line = f"{fmt.name:12} {lemmas.label(lemma):27} {times}"
        print(f"{line} {bound:>2}{ratio(pairs[-1], limit):6.1f}x", file=sys.stderr, flush=True)
    return pairs


def measure_release(folder: Path, limit: float, formats: Sequence[str]) -> list[Pair]:
    script = str(Path(__file__).resolve())
    command = [sys.executable, script, "--json", "--seconds", str(limit), "--formats", *formats]
    environment = {**os.environ, "PYTHONPATH": str(folder.resolve() / "src")}
    printed = subprocess.check_output(command, cwd=folder, env=environment)
    return [Pair(*fields) for fields in json.loads(printed)]


def print_means(title: str, pairs: Sequence[Pair], limit: float) -> None:
    finished = [pair for pair in pairs if pair.ours or pair.theirs]
    print(f"\n{title}")
    for name in [*dict.fromkeys(pair.format for pair in finished), "all"]:
        chosen = [pair for pair in finished if name in (pair.format, "all")]
        mean = geometric_mean(ratio(pair, limit) for pair in chosen)
        stopped = sum(pair.theirs is None for pair in chosen)
        print(f"{name:12} geometric mean of {len(chosen)}: {mean:.1f}x ({stopped} lower bounds)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seconds", type=float, default=20.0, help="the limit of one proof")
    parser.add_argument("--formats", nargs="+", default=["e4m3", "float16", "float32"])
    parser.add_argument("--json", action="store_true", help="print the times, and no means")
    options = parser.parse_args()
    limit = options.seconds

    pairs = [pair for name in options.formats for pair in measure_format(get_format(name), limit)]
    if options.json:
        print(json.dumps(pairs))
        return
    print_means("Today", pairs, limit)
    if options.folder:
        released = measure_release(options.folder, limit, options.formats)
        names = {pair.lemma for pair in released}
        shared = [pair for pair in pairs if pair.lemma in names]
        print_means("Today, on the first release's lemmas", shared, limit)
        print_means("The first release", released, limit)


if __name__ == "__main__":
    main()
