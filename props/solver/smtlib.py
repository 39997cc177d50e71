"""The solver's queries as SMT-LIB files, for another solver to re-check."""

import re
from pathlib import Path

from fpcheck.props.solver.statements import Lemma
from fpcheck.reference import Format
from fpcheck.reference.files import write_atomically


def query_file_name(lemma: Lemma, fmt: Format, label: str) -> str:
    """Such as wipe.float16.identity.smt2. A user's names cannot lead out of the folder."""
    parts = [part for part in (lemma.name, lemma.activation, fmt.name, label) if part]
    stem = ".".join(re.sub(r"[^\w.]+", "-", part) for part in parts).lstrip(".")
    return f"{stem}.smt2"


def write_query(path: Path, script: str, *, logic: str, answer: str) -> None:
    """Write the script that Z3 printed, with its header replaced by the logic and the answer."""
    body = script.split("(set-info :status unknown)\n", 1)[-1]
    header = f"(set-logic {logic})\n(set-info :status {answer})\n"
    write_atomically(path, (header + body).encode())
