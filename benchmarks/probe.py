"""Whether `fpcheck probe` names each unit's model when it is given as a bare function.

Every unit runs with each of its input formats, with results in its accumulator and in the inputs'
format. The peer is the time that the probe spends in the function itself.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from typing import NamedTuple

from fpcheck.engines import probe
from fpcheck.reference import get_format, matmul
from fpcheck.reference.accumulation.unit_table import UNITS, Unit


class Case(NamedTuple):
    unit: Unit
    format: str
    output: str


class Timed(NamedTuple):
    cards: list[str]
    is_exact: bool
    seconds: float
    seconds_in_function: float


def cases() -> Iterator[Case]:
    for unit in UNITS:
        formats = list(unit.formats)
        if get_format("tf32").name in formats:
            formats.append("float32")
        for fmt in formats:
            for output in dict.fromkeys([unit.accumulator, fmt]):
                yield Case(unit=unit, format=fmt, output=output)


def run(case: Case) -> Timed:
    calls = []

    def function(a, b):
        started = time.process_time()
        formats = {"format": case.format, "output": case.output}
        card, accumulator = case.unit.cards[0], case.unit.accumulator
        product = matmul(a, b, arithmetic=card, accumulator=accumulator, **formats)
        calls.append(time.process_time() - started)
        return product

    started = time.process_time()
    found = probe(function, case.format)
    return Timed(
        cards=found.as_json()["units"],
        is_exact=found.status == 0 and found.arithmetic.fixes_sums,
        seconds=time.process_time() - started,
        seconds_in_function=sum(calls),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run each Nth case")
    chosen = list(cases())[:: parser.parse_args().every]
    named, timings = 0, []
    for case in chosen:
        timed = run(case)
        is_right = timed.is_exact and timed.cards == list(case.unit.cards)
        named += is_right
        timings.append(timed)
        print(
            f"{case.unit.cards[0]:14} {case.format:14} {case.unit.accumulator:8} {case.output:14}",
            f"{timed.seconds:5.1f} s",
            "named" if is_right else f"WRONG: {timed.cards}, exact: {timed.is_exact}",
            flush=True,
        )
    seconds = [timed.seconds for timed in timings]
    ratio = sum(seconds) / sum(timed.seconds_in_function for timed in timings)
    print(f"{named} of {len(chosen)} are named rightly, with a declaration that holds bit for bit.")
    print(f"CPU time: median {statistics.median(seconds):.1f} s, worst {max(seconds):.1f} s,")
    print(f"which is {ratio:.1f} times what was spent in the functions.")


if __name__ == "__main__":
    main()
