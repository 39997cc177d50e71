"""How `fpcheck build` and `fpcheck run` grow with the rows of a float32 table.

    python benchmarks/build.py [FOLDER] [--rows N ...] [--cases NAME ...] [--wrong-weight]

FOLDER holds the source of release c4b4ecf, which is quadratic and so gets only the small tables.
Each figure is the CPU time and the peak memory of the whole command, start-up included, with warm
caches. The peer of a table is the one before it: linear growth gives ratios of up to 10.

`run` must print the table, and `--wrong-weight` spoils the largest network, which must be reported.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fpcheck.reference import (
    Layer,
    Network,
    Problem,
    WrongNetwork,
    get_activation,
    input_bound,
    load_network,
)
from fpcheck.reference.constructions.random_tables import random_problem
from fpcheck.tools.build import require_exact

HERE = Path(__file__).resolve().parent.parent
RELEASED_ROWS = [1_000, 4_000]  # the second for the first case only


class Case(NamedTuple):
    activation: str
    points: str  # "grid", "scattered", or "full" for points and targets over all ordinals
    inputs: int
    depth: int | None  # None is the least that the table allows


CASES = {
    "relu-grid": Case("relu", "grid", 1, None),
    "elu-scattered": Case("elu", "scattered", 1, 7),
    "gelu-grid-2": Case("gelu", "grid", 2, 7),
    "swish-scattered-8": Case("swish", "scattered", 8, None),
    "sigmoid-scattered-2": Case("sigmoid", "scattered", 2, 10),
    "tanh-full": Case("tanh", "full", 1, 8),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def problem_of(case: Case, rows: int) -> Problem:
    """About that many rows, in no order. A tenth of the gradients are 0."""
    activation, rng = get_activation(case.activation, "float32"), np.random.default_rng(0)
    fmt = activation.format
    if case.points == "grid":
        axes = [np.linspace(-4, 4, round(rows ** (1 / case.inputs)))] * case.inputs
        x = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, case.inputs)
    elif case.points == "scattered":
        x = rng.normal(0, 3, (rows, case.inputs))
    else:
        last = fmt.ordinal(input_bound(activation))
        x = fmt.from_ordinals(rng.integers(-last, last, (rows, case.inputs)))
    x = rng.permutation(np.unique(fmt.round(x), axis=0))
    if case.points == "full":
        return random_problem(activation, x, 1)
    f, h = fmt.round(rng.normal(0, 1, (2, len(x))))
    g = np.where(rng.random(x.shape) < 0.1, 0.0, fmt.round(rng.normal(0, 1, x.shape)))
    return Problem(activation, x, f, h, g)


def write_table(problem: Problem, path: Path) -> np.ndarray:
    columns = np.column_stack([problem.x, problem.f, problem.h, problem.g])
    axes = range(1, problem.inputs + 1)
    header = ",".join([*(f"x{k}" for k in axes), "f", "h", *(f"g{k}" for k in axes)])
    np.savetxt(path, columns, fmt="%.17g", delimiter=",", header=header, comments="")
    return columns


def cost_of(checkout: Path, arguments: list[str], output: Path) -> Cost:
    """A fresh launcher starts the command, whose peak memory would else begin at this process's."""
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, file=sys.stderr)"
    )
    command = [sys.executable, "-c", launcher, sys.executable, "-m", "fpcheck", *arguments]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    with output.open("w") as file:
        done = subprocess.run(command, env=environment, stdout=file, stderr=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(done.stderr.decode())
    return Cost(*map(float, done.stderr.split()[-2:]))


def build_and_run(checkout: Path, case: Case, rows: int, folder: Path) -> tuple[Cost, Cost]:
    table, network, output = folder / "table.csv", folder / "net.safetensors", folder / "out.csv"
    columns = write_table(problem_of(case, rows), table)
    options = ["--activation", case.activation, "--format", "float32", "-o", str(network)]
    if case.depth:
        options += ["--depth", str(case.depth)]
    building = cost_of(checkout, ["build", str(table), *options], output)
    running = cost_of(checkout, ["run", str(network), str(table)], output)
    if not np.array_equal(np.loadtxt(output, delimiter=",", skiprows=1), columns):
        raise SystemExit(f"{case}: `run` does not print the table")
    return building, running


def report_wrong_weight(network: Network, problem: Problem) -> None:
    """Move the output weight of one value by two ulps."""
    *hidden, last = network.layers
    weights = last.weights.copy()
    weights[-1] = network.format.next_up(network.format.next_up(weights[-1]))
    wrong = Layer(last.inputs, last.indptr, last.indices, weights, last.bias)
    try:
        require_exact(Network(network.activation, [*hidden, wrong]), problem)
    except WrongNetwork as error:
        print(f"  with one wrong weight: {error}", flush=True)
    else:
        raise SystemExit("a wrong weight was not reported")


def measure(name: str, label: str, checkout: Path, sizes: list[int], folder: Path) -> None:
    before = None
    for rows in sizes:
        costs = build_and_run(checkout, CASES[name], rows, folder)
        line = f"{name:20} {label:8} {rows:8,}"
        for place, cost in enumerate(costs):
            line += f" {cost.seconds:8.1f} s {cost.megabytes:6.0f} MB"
            if before:
                time_ratio, memory_ratio = np.divide(cost, before[place])
                line += f" ({time_ratio:4.1f}x, {memory_ratio:3.1f}x)"
            else:
                line += " " * 14
        print(line.rstrip(), flush=True)
        before = costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("released", nargs="?", type=Path, metavar="FOLDER")
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000, 10_000, 100_000])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--wrong-weight", action="store_true")
    options = parser.parse_args()
    print(f"{'case':20} {'release':8} {'rows':>8} {'build':>10}{'':24} {'run':>10}")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        build_and_run(HERE, CASES["elu-scattered"], 2_000, folder)  # compiles the loops
        build_and_run(HERE, CASES["relu-grid"], 10, folder)
        if options.released:
            build_and_run(options.released, CASES["relu-grid"], 10, folder)
        for name in options.cases:
            if options.released and CASES[name].inputs <= 2:  # with 8, it needs over 6 GB
                sizes = RELEASED_ROWS if name == options.cases[0] else RELEASED_ROWS[:1]
                measure(name, "c4b4ecf", options.released, sizes, folder)
            measure(name, "this", HERE, options.rows, folder)
            if options.wrong_weight:
                network = load_network(folder / "net.safetensors")
                report_wrong_weight(network, problem_of(CASES[name], options.rows[-1]))


if __name__ == "__main__":
    main()
