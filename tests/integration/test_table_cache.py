"""The cache of activation tables, shared by several processes."""

import subprocess
import sys


def test_parallel_workers_compute_a_table_once(tmp_path, monkeypatch):
    monkeypatch.setenv("FPCHECK_CACHE", str(tmp_path))
    program = """
import time, numpy
from fpcheck.reference import get_format
from fpcheck.reference.activations import tables
def compute():
    print("computed")
    time.sleep(0.5)
    return numpy.ones((4, 5)) / 2
print(tables.read_or_compute("x", get_format("e5m4"), compute).sum())
"""
    command = [sys.executable, "-c", program]
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    lines = sorted(line for worker in workers for line in worker.communicate()[0].split())
    assert lines == ["10.0", "10.0", "10.0", "computed"]
