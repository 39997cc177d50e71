"""What an audit of a cast says beside its result: what it required, tried and left out."""

from fpcheck.audit.casts.inputs import lists_every_tie
from fpcheck.audit.casts.layouts import LayoutCheck
from fpcheck.audit.casts.request import Cast
from fpcheck.audit.frame.wording import refused_layouts
from fpcheck.audit.inputs import Shard, is_exhaustible
from fpcheck.support.numerals import shortest
from fpcheck.support.texts import counted


def scope(cast: Cast, cases: int, *, is_exhaustive: bool, has_open_inputs: bool) -> str:
    """As "all 65,536 inputs"."""
    if cast.blocks:
        return f"{cases // cast.block_size:,} sampled blocks"
    if not is_exhaustive:
        return f"{cases:,} sampled inputs"
    words = f"all {counted(cases, 'input')}"
    return f"{words} for which a result is required" if has_open_inputs else words


def assumptions(cast: Cast) -> list[str]:
    if cast.blocks:
        return _required_of_blocks(cast)
    sentences = [f"Each result must be its input, rounded once in the mode {cast.rounding}."]
    if cast.format.has_infinity or cast.format.largest > cast.output.largest:
        sentences.append(_required_on_overflow(cast))
    if cast.format.has_nan and cast.output.has_nan:
        sentences.append("A NaN must give a NaN, of any sign and payload.")
    elif cast.format.has_nan:
        sentences.append(f"{cast.output} has no NaN, so no result is required for one.")
    if not cast.output.is_signed:
        sentences.append(
            f"{cast.output} has only positive values, so no result is required for zero or a "
            "negative number. In nearest-even, a tie goes to the greater value."
        )
    return sentences


def _required_on_overflow(cast: Cast) -> str:
    output = cast.output
    largest = f"±{shortest(output, output.largest)}"
    if not output.has_nan:
        return f"{output} has no ∞, so an overflow and ±∞ must give {largest}."
    if cast.saturates:
        instead = "stay ±∞" if output.has_infinity else "give NaN"
        return f"An overflow must give {largest}, as declared. ±∞ may do that, or {instead}."
    if output.has_infinity:
        return "An overflow must give ±∞, unless the mode stops at the largest value."
    return (
        f"{output} has no ∞, so ±∞ must give NaN. So must an overflow, unless the mode stops at "
        "the largest value."
    )


def _required_of_blocks(cast: Cast) -> list[str]:
    return [
        f"Each block of {cast.block_size} along the last axis must have the scale of the rule "
        f"{cast.scale_rule}. Its elements must be clipped to ±{cast.output.largest:g}, and rounded "
        f"once in the mode {cast.rounding}.",
        "A NaN must make its whole block NaN. No result is required for a block with ±∞. One that "
        f"is too large for {cast.format} may overflow in it.",
        f"Errors are measured in {cast.format_of_results}, which has the precision of the elements "
        "and the range of float64.",
    ]


def on_another_dtype(cast: Cast, dtype: str | None) -> list[str]:
    """For whoever forgot --output, which is then the format of the inputs."""
    if cast.blocks or cast.output != cast.format or cast.format.dtype_name in (None, dtype):
        return []
    return [f"Its results come as {dtype}. If that is what it casts to, pass --output {dtype}."]


def what_was_sampled(cast: Cast, shard: Shard | None) -> str:
    if cast.blocks:
        leaders = "every value" if is_exhaustible(cast.format) else "each threshold of a scale rule"
        return (
            f"The blocks have {leaders} as their largest input, and each tie of {cast.output} "
            "with its neighbours among the others."
        )
    ties = "every tie" if lists_every_tie(cast.output) else "a sample of the ties"
    sentence = (
        f"The inputs are {ties} of {cast.output} with its neighbours, near-ties, the edges of both "
        "formats, NaNs by their bits, and a sample of the rest."
    )
    if shard is not None:
        return f"{sentence} The sweep added shard {shard} of all inputs."
    if cast.format.name == "float32":
        return f"{sentence} --sweep tries all inputs."
    return sentence


def layouts_left_out(layouts: LayoutCheck) -> list[str]:
    sentences = ["Every array was contiguous, and no gradient was checked."]
    if layouts.refused:
        layout, refusal = layouts.refused[0]
        sentences.append(refused_layouts(len(layouts.refused), layout, refusal))
    return sentences
