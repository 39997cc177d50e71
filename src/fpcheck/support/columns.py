"""Tables of text, and the formats as their columns."""

from collections.abc import Sequence
from contextlib import suppress

from fpcheck.reference import FpcheckError, get_format

_SHORT = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64"}


def aligned(rows: Sequence[Sequence[str]], *, numeric: int = 0) -> list[str]:
    """Rows as columns of text. The last `numeric` columns are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    left = len(widths) - numeric
    return [
        "  ".join(
            cell.ljust(widths[k]) if k < left else cell.rjust(widths[k])
            for k, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


def by_width(name: str) -> tuple[int, int, str]:
    """The order of formats. A label such as "generic" comes last."""
    with suppress(FpcheckError):
        return get_format(name).bits, get_format(name).emax, name
    return 99, 0, name


def short_name(name: str) -> str:
    return _SHORT.get(name, name.removeprefix("float8_"))
