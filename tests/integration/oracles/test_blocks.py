"""The MX block formats, against gfloat."""

import math
from fractions import Fraction

import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import SCALE_RULES, get_format

gfloat = pytest.importorskip("gfloat", reason="install the test extra")
from gfloat import formats  # noqa: E402
from gfloat_oracle import MODES  # noqa: E402

INFO = {
    "mxfp8_e4m3": formats.format_info_mxfp8_e4m3,
    "mxfp8_e5m2": formats.format_info_mxfp8_e5m2,
    "mxfp6_e2m3": formats.format_info_mxfp6_e2m3,
    "mxfp6_e3m2": formats.format_info_mxfp6_e3m2,
    "mxfp4": formats.format_info_mxfp4_e2m1,
}


def scale_in_rationals(rule, elements, block):
    """The least power of two that meets the rule, found by search."""
    greatest = Fraction(np.abs(block).max())
    binade_end = Fraction(2) ** (elements.emax + 1)
    half_an_ulp = Fraction(2) ** (elements.emax - elements.precision)
    fits = {
        "floor": lambda scaled: scaled < binade_end,
        "ceil": lambda scaled: scaled <= binade_end / 2,
        "rceil": lambda scaled: scaled <= elements.max,
        "even": lambda scaled: scaled < binade_end - half_an_ulp,
    }[rule]
    start = max(math.frexp(greatest)[1] - 20, -127) if greatest else -127
    return next((2.0**k for k in range(start, 127) if fits(greatest / Fraction(2) ** k)), 2.0**127)


def telling_blocks(elements):
    """Short blocks whose greatest magnitude is on or beside a threshold, at and past the clamps."""
    thresholds = np.array([1, elements.max / 2.0**elements.emax, 2 - 2.0**-elements.precision])
    significands = np.concatenate([thresholds * (1 + step * 2.0**-23) for step in (-1, 0, 1)])
    exponents = elements.emax + np.array([-129, -128, -127, 0, 126, 127, 128])
    maxima = np.append(np.multiply.outer(significands, 2.0**exponents), 0)[:, None]
    rng = np.random.default_rng(0)
    # With one more bit than an element has, half of these are ties.
    shape, bits = (len(maxima), 3), elements.precision + 1
    fractions = rng.integers(0, 2**bits, shape) / 2.0 ** (bits + rng.integers(1, 6, shape))
    others = fractions * 2.0 ** (np.frexp(maxima)[1]) * (maxima != 0)
    blocks = np.hstack([maxima, others])
    return rng.permuted(blocks * rng.choice([-1, 1], blocks.shape), axis=1)


@pytest.mark.parametrize("rule", SCALE_RULES)
@pytest.mark.parametrize("name", INFO)
def test_each_scale_rule(name, rule):
    info = INFO[name]
    x = telling_blocks(info.etype)
    scales = [scale_in_rationals(rule, info.etype, block) for block in x]
    expected = [
        gfloat.quantize_block(info, block, lambda *_, scale=scale: scale)
        for block, scale in zip(x, scales, strict=True)
    ]
    blocks = get_format(name).quantize(x, scale_rule=rule)
    assert_bits(blocks.scales[:, 0], scales)
    assert_bits(blocks.values(), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", INFO)
def test_rows_of_whole_and_ragged_blocks_with_gfloats_own_scales(name, mode):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 70)) * np.repeat(2.0 ** rng.integers(-30, 30, (2, 3)), [32, 32, 6], 1)
    x[1, 40] = -np.inf
    expected = [
        gfloat.quantize_block(INFO[name], block, gfloat.compute_scale_amax, MODES[mode])
        for row in x
        for block in np.split(row, [32, 64])
    ]
    assert_bits(get_format(name).round(x, mode).ravel(), np.concatenate(expected))
