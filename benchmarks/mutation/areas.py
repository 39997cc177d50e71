"""The parts of reference/ that are mutated against props/, and the seeded choice of mutants."""

import ast
import hashlib
from typing import NamedTuple

from mutation.changes import sites_of


class Area(NamedTuple):
    files: tuple[str, ...]  # patterns within reference/
    count: int  # of mutants
    properties: tuple[str, ...]  # the files props/test_NAME.py that check it
    released_files: tuple[str, ...] = ()  # where release c4b4ecf has that code


_RELEASED = ("constructions/*.py", "problems.py", "ranges.py", "random_tables.py")
_OF_THEOREMS = ("theorems", "gadgets", "latched", "conditions", "builders")
_OF_PORTABLE = ("portable", "builders")
_SKIPPING = tuple(
    f"networks/{name}.py" for name in ("skipping*", "remnants", "step_bounds", "zero_signs")
)
AREAS = {
    "flat-tail": Area(("constructions/flat_tail/*.py",), 50, _OF_THEOREMS, _RELEASED),
    "latched": Area(("constructions/latched/*.py",), 14, _OF_THEOREMS),
    "portable": Area(("constructions/portable/*.py",), 14, _OF_PORTABLE),
    "shared": Area(("constructions/*.py",), 16, _OF_THEOREMS + _OF_PORTABLE, _RELEASED),
    "certificate": Area(("robustness/*.py",), 36, ("robustness", "bounds")),
    "skipping": Area(_SKIPPING, 16, ("networks",)),
    "enclosure": Area(
        ("networks/enclosure.py",), 14, ("enclosure", "engines"), ("declared/enclosure.py",)
    ),
}


class Mutant(NamedTuple):
    area: str
    file: str  # within reference/
    function: str
    change: str

    @property
    def name(self):
        return f"{self.file}: {self.function}: {self.change}"


def every_mutant(checkout, area, patterns):
    reference = checkout / "reference"
    for path in sorted({path for pattern in patterns for path in reference.glob(pattern)}):
        file = path.relative_to(reference).as_posix()
        for site in sites_of(ast.parse(path.read_text())):
            yield Mutant(area=area, file=file, function=site.function, change=site.change)


def chosen(checkout, area, seed):
    """Those whose names hash lowest. An edit of one function leaves the others' mutants in."""

    def rank(mutant):
        return hashlib.sha256(f"{seed} {mutant.name}".encode()).digest()

    candidates = sorted(every_mutant(checkout, area, AREAS[area].files), key=rank)
    return sorted(candidates[: AREAS[area].count])


def counterparts(checkout, mutants):
    """For each mutant that has one, the same change to a function of that name in a checkout."""

    def short_name(function):
        return function.rpartition(".")[2].lstrip("_")

    found = {}
    for area in dict.fromkeys(mutant.area for mutant in mutants):
        there = list(every_mutant(checkout, area, AREAS[area].files + AREAS[area].released_files))
        for mutant in (mutant for mutant in mutants if mutant.area == area):
            alike = [
                other
                for other in there
                if other.change == mutant.change
                and short_name(other.function) == short_name(mutant.function)
            ]
            if mutant in alike:
                found[mutant] = mutant
            elif len(alike) == 1:
                found[mutant] = alike[0]
    return found
