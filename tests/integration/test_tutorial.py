"""The tutorial's commands print what it shows."""

import re
import shlex
import shutil

from locations import CHECKOUT, EXAMPLES

from fpcheck.cli import main

BLOCKS = re.findall(r"```text\n(.*?)```", (CHECKOUT / "docs" / "tutorial.md").read_text(), re.S)


def output_of(command, pytester, capsys):
    program, *arguments = shlex.split(command)
    if program == "pytest":
        return pytester.runpytest_subprocess(*arguments).stdout.str()
    capsys.readouterr()
    main(arguments)
    return capsys.readouterr().out


def words_of(text):
    """The widths of a table's columns depend on rows that some processors do not have."""
    return " ".join(text.split())


def test_each_step_prints_what_is_shown(pytester, capsys):
    shutil.copytree(EXAMPLES, pytester.path / "examples")
    steps = [step for block in BLOCKS for step in re.split(r"^\$ ", block, flags=re.M)[1:]]
    assert len(steps) == 7
    for step in steps:
        command, *shown = step.splitlines()
        printed = output_of(command, pytester, capsys)
        for line in shown:
            words = words_of(line.removeprefix("...").removesuffix("..."))
            assert words in words_of(printed), command


def test_the_mended_examples_pass(pytester):
    kernel, engine = EXAMPLES / "softplus_kernel.py", EXAMPLES / "numpy_engine.py"
    assert main(["audit", "softplus", "--format=fp16", f"--implementation={kernel}:careful"]) == 0
    options = f"--fpcheck-engine={engine}:Engine", "--fpcheck-seed=1", "-k", "widths or random"
    pytester.runpytest_subprocess("--pyargs", "fpcheck.props", *options).assert_outcomes(passed=2)
