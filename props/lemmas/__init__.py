"""The lemma catalogue. docs/lemmas.md shows where each lemma is proved.

To add a lemma, write it in one of these modules and list it in that module's `LEMMAS`.
"""

from fpcheck.props.lemmas import arithmetic, construction, modes, networks, portable
from fpcheck.props.solver import Lemma
from fpcheck.reference import BadInput

CATALOGUE: tuple[Lemma, ...] = (
    *arithmetic.LEMMAS,
    *modes.LEMMAS,
    *construction.LEMMAS,
    *networks.LEMMAS,
    *portable.LEMMAS,
)


def label(lemma: Lemma) -> str:
    """The id, and also the activation where several lemmas of the catalogue share that id."""
    namesakes = [other for other in CATALOGUE if other.name == lemma.name]
    if len(namesakes) > 1 and lemma.activation:
        return f"{lemma.name}/{lemma.activation}"
    return lemma.name


def look_up(name: str) -> list[Lemma]:
    """The lemmas with that id or label."""
    lemmas = [lemma for lemma in CATALOGUE if name in (lemma.name, label(lemma))]
    if not lemmas:
        known = ", ".join(dict.fromkeys(lemma.name for lemma in CATALOGUE))
        raise BadInput(f"unknown lemma {name[:60]!r}: use {known}, or module:object")
    return lemmas
