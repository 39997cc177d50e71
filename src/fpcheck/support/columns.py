"""Tables of text, and the formats as their columns."""

from collections.abc import Sequence

from fpcheck.reference import FpcheckError, get_format

_WIDER_THAN_ANY_FORMAT = 99  # bits
_SHORT_NAMES = {"float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64"}


def aligned(rows: Sequence[Sequence[str]], *, numeric: int = 0) -> list[str]:
    """Rows as columns of text. The last `numeric` columns are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    first_numeric = len(widths) - numeric
    lines = []
    for row in rows:
        cells = [
            cell.ljust(widths[column]) if column < first_numeric else cell.rjust(widths[column])
            for column, cell in enumerate(row)
        ]
        lines.append("  ".join(cells).rstrip())
    return lines


def by_width(name: str) -> tuple[int, int, str]:
    """A key to sort the names of formats by. A label such as "generic" comes last."""
    try:
        fmt = get_format(name)
    except FpcheckError:
        return _WIDER_THAN_ANY_FORMAT, 0, name
    return fmt.bits, fmt.emax, name


def short_name(name: str) -> str:
    return _SHORT_NAMES.get(name, name.removeprefix("float8_"))
