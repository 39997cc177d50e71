"""The models of NVIDIA's cards against dot products recorded on the hardware, bit for bit.

    python benchmarks/tensor_cores.py RECORDS_FOLDER

The records are by Faizan A. Khattak and Mantas Mikaitis (Accurate Models of NVIDIA Tensor Cores,
doi 10.1145/3830409, BSD-2-Clause), and are no part of this project. The folder holds files named
CARD-INPUTS-OUTPUT.npz, such as h100-e4m3-fp32.npz, with the arrays a and b (records × terms), c and
d, where d is what the card gave for a·b + c. The exit status is 1 if any record differs.
"""

import argparse
from pathlib import Path

import numpy as np

from fpcheck.reference import matmul
from fpcheck.reference.arrays import same_bits


def count_equal(path: Path) -> tuple[int, int]:
    """How many of the file's records the model reproduces, and how many there are."""
    card, inputs, output = path.stem.split("-")
    records = np.load(path)
    results = matmul(
        records["a"][:, None, :],
        records["b"][:, :, None],
        records["c"][:, None, None],
        format="float8_e4m3fn" if inputs == "e4m3" else inputs,  # NVIDIA's e4m3 has no ∞
        output=output,
        arithmetic=card,
    )
    return int(same_bits(results.ravel(), records["d"]).sum()), len(records["d"])


def main() -> int:
    parser = argparse.ArgumentParser(description="Check the cards' models against records.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    paths = sorted(folder.glob("*-*-*.npz"))
    if not paths:
        parser.error(f"{folder} holds no file named CARD-INPUTS-OUTPUT.npz")
    all_equal = all_records = 0
    for path in paths:
        equal, records = count_equal(path)
        print(f"{path.stem:16} {equal:7,} of {records:,}")
        all_equal += equal
        all_records += records
    print(
        f"{all_equal:,} of {all_records:,} records by Khattak and Mikaitis are equal in every bit"
    )
    return 0 if all_equal == all_records else 1


if __name__ == "__main__":
    raise SystemExit(main())
