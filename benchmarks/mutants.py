"""Mutation runs: change one operator or constant, and see whether a check notices.

    python benchmarks/mutants.py --count 4     # the rounding and engine code, against tests/
    python benchmarks/mutants.py --props       # the constructions and the bounds, against props/

The choice of mutants is seeded. docs/mutants.md has the method and the figures.
"""

import argparse
from pathlib import Path

from mutation import against_props, against_tests
from mutation.areas import AREAS


def checkout(text):
    folder = Path(text).resolve()
    if not (folder / "props").is_dir():
        raise argparse.ArgumentTypeError(f"{text} is no checkout of fpcheck")
    return folder


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument_group("against tests/").add_argument
    add("files", nargs="*", metavar="FILE", help=f"any of {', '.join(against_tests.TESTS)}")
    add("--count", type=int, default=12, help="mutants of each file")
    add = parser.add_argument_group("against props/").add_argument
    add("--props", action="store_true", help="run against props/; fails on an unexplained survivor")
    add("--area", action="append", choices=AREAS, help="this area alone; may be repeated")
    add("--only", action="append", metavar="TEXT", help="the mutants whose name holds this text")
    add("--seed", type=int, default=0, help="of the choice of mutants, and of the cases")
    add("--budget", type=float, default=5, metavar="S", help="CPU seconds for each mutant")
    add("--beside", action="append", default=[], type=checkout, metavar="FOLDER",
        help="also run the same mutants in this other checkout; may be repeated")  # fmt: skip
    add("-k", default="test", metavar="EXPRESSION", help="choose among the tests, as pytest does")
    add("--json", type=Path, metavar="FILE", help="write each mutant's outcome here")
    options = parser.parse_args()
    if unknown := set(options.files) - against_tests.TESTS.keys():
        parser.error(f"no tests are listed for {min(unknown)}")
    return options


if __name__ == "__main__":
    options = arguments()
    if options.props:
        against_props.main(options)
    else:
        against_tests.main(options.files or list(against_tests.TESTS), options.count)
