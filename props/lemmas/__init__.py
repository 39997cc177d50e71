"""The book of lemmas. docs/lemmas.md shows where each is proved."""

from fpcheck.props.lemmas import arithmetic, construction, networks
from fpcheck.props.solver import Lemma
from fpcheck.reference import THEOREM_ACTIVATIONS, BadInput

BOOK: tuple[Lemma, ...] = (
    *(
        entry
        for module in (arithmetic, construction)
        for entry in vars(module).values()
        if isinstance(entry, Lemma)
    ),
    *map(networks.lemma_3_4, THEOREM_ACTIVATIONS),
)


def label(entry: Lemma) -> str:
    """The id, and the activation where several entries share one id."""
    shared = sum(other.name == entry.name for other in BOOK) > 1
    return f"{entry.name}/{entry.activation}" if shared and entry.activation else entry.name


def look_up(name: str) -> list[Lemma]:
    """The entries with that id or label."""
    found = [entry for entry in BOOK if name in (entry.name, label(entry))]
    if not found:
        known = ", ".join(dict.fromkeys(entry.name for entry in BOOK))
        raise BadInput(f"unknown lemma {name[:60]!r}: use {known}, or module:object")
    return found
