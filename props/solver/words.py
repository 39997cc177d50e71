"""Circuits on words, which are Z3 bit-vectors. They know nothing of floats."""

from fpcheck.props.solver.terms import (
    Bit,
    Word,
    all_of,
    any_of,
    choose,
    extract,
    joined,
    sign_extended,
    word,
)


def bit(source: Word, place: int) -> Bit:
    """One bit as a formula. Negative places count from the top."""
    place %= source.size()
    return extract(source, place, place) == 1


def as_word(condition: Bit, width: int = 1) -> Word:
    """1 if the condition holds, else 0."""
    return choose(condition, word(1, width), word(0, width))


def top(source: Word, count: int) -> Word:
    """The `count` most significant bits."""
    size = source.size()
    return extract(source, size - 1, size - count)


def bottom(source: Word, count: int) -> Word:
    """The `count` least significant bits."""
    return extract(source, count - 1, 0)


def padded(source: Word, width: int) -> Word:
    """Zeros appended below, up to `width`."""
    missing = width - source.size()
    return joined(source, word(0, missing)) if missing > 0 else source


def extended(source: Word, more_bits: int) -> Word:
    """Zeros put on top."""
    return joined(word(0, more_bits), source) if more_bits else source


def signed_to(source: Word, width: int) -> Word:
    """A signed number at another width, which must hold it."""
    if width > source.size():
        return sign_extended(source, width)
    if width < source.size():
        return bottom(source, width)
    return source


def signed_width(*numbers: int) -> int:
    """The fewest bits that hold each of the numbers in two's complement."""
    magnitudes = [-number - 1 if number < 0 else number for number in numbers]
    return 1 + max(magnitudes).bit_length()


def with_sticky(source: Word, width: int) -> Word:
    """The leading `width` bits, the last of which is set if any bit from there on is."""
    if source.size() <= width:
        return padded(source, width)
    leading = top(source, width - 1)
    rest = bottom(source, source.size() - width + 1)
    return joined(leading, as_word(rest != 0))


def shift_right_sticky(source: Word, distance: Word) -> Word:
    """A right shift by an unsigned distance, which gathers the lost bits in the last one."""
    width = source.size()
    stages = min((width - 1).bit_length(), distance.size())
    lost = []
    for stage in reversed(range(stages)):
        step = 1 << stage
        taken = bit(distance, stage)
        lost.append(all_of(taken, bottom(source, step) != 0))
        source = choose(taken, extended(top(source, width - step), step), source)
    if stages < distance.size():
        shifts_all_out = top(distance, distance.size() - stages) != 0
        lost.append(all_of(shifts_all_out, source != 0))
        source = choose(shifts_all_out, word(0, width), source)
    return source | as_word(any_of(*lost), width)


def normalise(source: Word) -> tuple[Word, Word]:
    """A non-zero word shifted left until its top bit is set, and the unsigned distance."""
    width = source.size()
    distance_bits = [word(0, 1)]
    for stage in reversed(range((width - 1).bit_length())):
        step = 1 << stage
        top_is_zero = top(source, step) == 0
        source = choose(top_is_zero, padded(bottom(source, width - step), width), source)
        distance_bits.append(as_word(top_is_zero))
    return source, joined(*distance_bits)


def last_set_place(source: Word) -> Word:
    """How far the lowest set bit is below the top one, with a clear sign bit. It is 0 for 0."""
    place_bits = [word(0, 1)]
    for stage in reversed(range((source.size() - 1).bit_length())):
        step = 1 << stage
        source = padded(source, 2 * step)
        lower_is_set = bottom(source, step) != 0
        source = choose(lower_is_set, bottom(source, step), top(source, step))
        place_bits.append(as_word(lower_is_set))
    return joined(*place_bits)


def partial_products(left: Word, right: Word) -> list[Word]:
    """`left` times the last 1, 2, ... bits of `right`, each built on the one before."""
    size = left.size()
    rows = [choose(bit(right, place), left, word(0, size)) for place in range(right.size())]
    totals = [extended(rows[0], 1)]
    for settled_bits, row in enumerate(rows[1:], start=1):  # no later row changes these low bits
        upper = extended(top(totals[-1], size), 1) + extended(row, 1)
        totals.append(joined(upper, bottom(totals[-1], settled_bits)))
    return totals
