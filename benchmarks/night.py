"""The cases of a short night on two workers, as a ratio to the same night on one."""

import subprocess
import sys
import tempfile

from fpcheck.reports import report

SECONDS = 50
TESTS = "test_engines_agree and float16"  # short rounds, so that both nights draw the same mix


def cases(workers: int) -> int:
    options = [f"-n{workers}", f"--fpcheck-hours={SECONDS / 3600}", "--fpcheck-seed=1", "-k", TESTS]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return sum(line.cases for line in report([f"{folder}/fpcheck-report"]).results)


if __name__ == "__main__":
    one, two = cases(1), cases(2)
    print(f"{one:,} cases on one worker and {two:,} on two: {two / one:.2f} times as many")
