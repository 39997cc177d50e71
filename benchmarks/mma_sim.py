"""`matmul` beside MMA-Sim, a second model of the same hardware, on one core.

    python benchmarks/mma_sim.py speed     # products a second, on equal inputs with equal results
    python benchmarks/mma_sim.py edges     # where the two differ at the ends of the range

It needs the package mmasim, and for that torch, ninja and a C++ compiler. A time is CPU time, the
best of three calls after one that warms up, from arrays of the input type to the results. MMA-Sim
gets the whole problem in one call, which is several times quicker than an instruction at a time.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from mmasim.amd.sim import MFMA
from mmasim.nv_ptx.sim import MMA, WGMMA, TCGen05MMA

from fpcheck.reference import Format, get_format, matmul
from fpcheck.reference.arrays import same_bits
from fpcheck.reference.foreign_arrays import as_numpy


class Pairing(NamedTuple):
    """One of our models, and MMA-Sim's instruction for it."""

    card: str
    inputs: str
    output: str
    instruction: Any

    def __str__(self) -> str:
        return f"{self.card:6} {self.inputs:14} {self.output:8}"


def pairings() -> list[Pairing]:
    ampere, ada = partial(MMA, "Ampere"), partial(MMA, "Ada Lovelace")
    hopper, blackwell = partial(WGMMA, "Hopper"), partial(TCGen05MMA, "Blackwell")
    rows = [
        ("v100", "float16", "float32", MMA("Volta", "m8n8k4.f32.f16.f16.f32")),
        ("v100", "float16", "float16", MMA("Volta", "m8n8k4.f16.f16.f16.f16")),
        ("a100", "float16", "float16", ampere("m16n8k16.f16.f16.f16.f16")),
        ("a100", "bfloat16", "float32", ampere("m16n8k16.f32.bf16.bf16.f32")),
        ("a100", "float32", "float32", ampere("m16n8k8.f32.tf32.tf32.f32")),
        ("ada", "float8_e4m3fn", "float32", ada("m16n8k32.f32.e4m3.e4m3.f32")),
        ("ada", "float8_e5m2", "float16", ada("m16n8k32.f16.e5m2.e5m2.f16")),
        ("h100", "float16", "float32", hopper("m64n8k16.f32.f16.f16")),
        ("h100", "float16", "float16", hopper("m64n8k16.f16.f16.f16")),
        ("h100", "bfloat16", "float32", hopper("m64n8k16.f32.bf16.bf16")),
        ("h100", "float32", "float32", hopper("m64n8k8.f32.tf32.tf32")),
        ("h100", "float8_e5m2", "float32", hopper("m64n8k32.f32.e5m2.e5m2")),
        ("h100", "float8_e4m3fn", "float16", hopper("m64n8k32.f16.e4m3.e4m3")),
        ("b200", "bfloat16", "float32", blackwell("m64n8k16.kind::f16.f32.bf16.bf16")),
        ("mi100", "float16", "float32", MFMA("CDNA1", "f32_16x16x16f16")),
        ("mi100", "bfloat16", "float32", MFMA("CDNA1", "f32_16x16x8bf16")),
        ("mi250", "float16", "float32", MFMA("CDNA2", "f32_16x16x16f16")),
        ("mi250", "bfloat16", "float32", MFMA("CDNA2", "f32_16x16x16bf16_1k")),
        ("mi300", "float16", "float32", MFMA("CDNA3", "f32_16x16x16_f16")),
        ("mi300", "bfloat16", "float32", MFMA("CDNA3", "f32_16x16x16_bf16")),
        ("mi300", "float32", "float32", MFMA("CDNA3", "f32_16x16x8_xf32")),
    ]
    return [Pairing(*row) for row in rows]


def tensor(fmt: Format, values: Any) -> Any:
    return torch.from_numpy(fmt.round(values)).to(getattr(torch, fmt.name))


def ours(pairing: Pairing, a: Any, b: Any, c: Any) -> Any:
    return matmul(a, b, c, output=pairing.output, arithmetic=pairing.card)


def our_dots(pairing: Pairing, a: Any, b: Any, c: Any) -> Any:
    return ours(pairing, a[:, None, :], b[:, :, None], c[:, None, None]).ravel()


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    results, best = call(), math.inf
    for _ in range(3):
        start = time.process_time()
        call()
        best = min(best, time.process_time() - start)
    return results, best


def race(pairing: Pairing, label: str, our_call: Any, their_call: Any, products: int) -> float:
    our_results, our_time = timed(our_call)
    their_results, their_time = timed(their_call)
    if not same_bits(our_results, as_numpy(their_results, "MMA-Sim's result")).all():
        raise SystemExit(f"{pairing} {label}: the results differ")
    rates = f"{products / our_time:9.2e} {products / their_time:9.2e}"
    print(f"{pairing} {label:14} {rates} {their_time / our_time:6.1f}x", flush=True)
    return their_time / our_time


def speed(side: int) -> None:
    rng, ratios = np.random.default_rng(0), []
    print(f"{'card':6} {'inputs':14} {'output':8} {'shape':14} {'ours/s':>9} {'MMA-Sim/s':>9}")
    for pairing in pairings():
        if pairing.card.startswith("mi"):
            continue
        fmt, output = get_format(pairing.inputs), get_format(pairing.output)
        square = [tensor(kind, rng.normal(size=(side, side))) for kind in (fmt, fmt, output)]
        calls = partial(ours, pairing, *square), partial(pairing.instruction, *square)
        ratios.append(race(pairing, f"{side}³", *calls, side**3))
        count, terms = 50_000, pairing.instruction.k
        dots = [tensor(fmt, rng.normal(size=(count, terms))) for _ in "ab"]
        dots.append(tensor(output, rng.normal(size=count)))
        calls = partial(our_dots, pairing, *dots), partial(pairing.instruction.dpa, *dots)
        ratios.append(race(pairing, f"{count} × {terms}", *calls, count * terms))
    print(f"The ratios range from {min(ratios):.0f} to {max(ratios):.0f}.")


def edge_cases(fmt: Format, output: Format, terms: int) -> dict[str, list[Any]]:
    """10,000 dot products of each kind, as a, b and c."""
    rng, count = np.random.default_rng(0), 10_000

    def spread(kind: Format, low: int, high: int, shape: Any, zeros: float = 0.0) -> Any:
        values = np.ldexp(rng.uniform(-2, 2, shape), rng.integers(low, high + 1, shape))
        values = np.where(rng.random(shape) < zeros, np.copysign(0, values), values)
        return kind.round(values, "toward-zero")

    def case(low: int, high: int, *, zeros: float = 0.0, zero_c: float = 0.0) -> list[Any]:
        factors = [spread(fmt, low, high, (count, terms), zeros) for _ in "ab"]
        return [*factors, spread(output, 2 * low, 2 * high, count, zero_c)]

    def with_specials(values: Any) -> Any:
        specials = rng.choice([np.inf, -np.inf, np.nan], values.shape)
        return np.where(rng.random(values.shape) < 0.02, specials, values)

    least, underflow = fmt.emin - fmt.mantissa_bits, max(output.emin // 2, fmt.emin)
    overflow = min(output.emax // 2, fmt.emax)
    cases = {
        "ordinary": case(-3, 3),
        "zeros": case(-6, 6, zeros=0.8, zero_c=0.5),
        "subnormal": case(least, fmt.emin + 1, zeros=0.2, zero_c=0.5),
        "underflow": case(underflow - 9, underflow - 5),
        "underflow, c=0": case(underflow - 9, underflow - 5, zero_c=1),
        "overflow": case(overflow - 2, overflow + 1, zeros=0.5),
        "any exponent": case(least, fmt.emax, zeros=0.5),
        "∞ and NaN": [with_specials(values) for values in case(-3, 3, zeros=0.2)],
    }
    return {
        name: [tensor(fmt, a), tensor(fmt, b), tensor(output, c)]
        for name, (a, b, c) in cases.items()
    }


def edges() -> None:
    print("Of 10,000 dot products of each kind, those that differ:")
    for pairing in pairings():
        formats, differences = (get_format(pairing.inputs), get_format(pairing.output)), []
        for name, operands in edge_cases(*formats, terms=pairing.instruction.k).items():
            got = our_dots(pairing, *operands)
            other = as_numpy(pairing.instruction.dpa(*operands), "MMA-Sim's result")
            differs = ~same_bits(got, other)
            in_sign = differs & (got == other)
            if differs.any():
                differences.append(f"{name}: {differs.sum()} ({in_sign.sum()} in a zero's sign)")
        print(pairing, "; ".join(differences) or "none", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Compare matmul with MMA-Sim.")
    parser.add_argument("what", choices=["speed", "edges"])
    parser.add_argument("--side", type=int, default=256, help="of the square matrices")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    if arguments.what == "speed":
        speed(arguments.side)
    else:
        edges()
