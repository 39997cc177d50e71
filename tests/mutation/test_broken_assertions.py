"""`assert_matmul` on the public operands fails each broken matmul, and passes each sound one."""

import math
from functools import partial

import numpy as np
import pytest
from broken_matmuls import BROKEN, SOUND, keywords_of
from hypothesis import Phase, find, settings

from fpcheck.testing import assert_matmul, matmul_operands, sharp_operands

pytestmark = pytest.mark.filterwarnings("error::fpcheck.testing.PartlyChecked")

# These are left to the audit. They raise, mind which array they are handed or hand back, or need a
# longer call before or an expanded operand.
BEYOND_OPERANDS = {
    "refuses_long_sums",
    "caches_by_identity",
    "returns_one_buffer",
    "stale_split",
    "takes_a_stride_of_0_for_none",
}
QUICK = [name for name, kernel in BROKEN.items() if math.prod(kernel.shape) <= 2**21]


def passes(kernel, operands):
    try:
        with np.errstate(all="ignore"):
            assert_matmul(kernel(*operands), *operands, **keywords_of(kernel))
    except AssertionError:
        return False
    return True


def passes_all(kernel, shape, **options):
    pairs = sharp_operands(kernel.format, shape, strided=True, **options, **keywords_of(kernel))
    return all(map(partial(passes, kernel), pairs))


@pytest.mark.parametrize("name", [name for name in QUICK if name not in BEYOND_OPERANDS])
def test_a_broken_kernel_fails(name):
    kernel = BROKEN[name]
    assert not (passes_all(kernel, kernel.shape) and passes_all(kernel, None))


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes_with_nothing_left_out(name):
    assert passes_all(SOUND[name], (5, 37, 4), rounds=1)


def test_the_strategy_shrinks_a_failure_to_one_term():
    kernel = BROKEN["drops_the_remainder"]
    operands = find(
        matmul_operands(kernel.format, (3, 19, 3), kinds="exact-sums"),
        lambda operands: not np.array_equal(kernel(*operands), operands.a @ operands.b),
        settings=settings(database=None, derandomize=True, phases=[Phase.generate, Phase.shrink]),
    )
    assert not passes(kernel, operands)
    assert np.count_nonzero(operands.a) == np.count_nonzero(operands.b) == 1
    assert repr(operands).startswith("Operands(a=<float32 3×19: [0, 16] = ")
