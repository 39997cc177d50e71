"""`fpcheck build` and `fpcheck run`, from a CSV table to a network and back."""

import subprocess
import sys
from pathlib import Path

import pytest
from locations import EXAMPLES

from fpcheck import commands
from fpcheck.reference import build_value_network, load_network
from fpcheck.tables import csv_text
from fpcheck.tools import build

CLEAN = "x,f,h,g\n-1.5,0.25,1,1.125\n2,-1000,0.5,3\n"
PRINTED = "x,f,h,g\n-1.5,0.25,1.0,1.125\n2.0,-1000.0,0.5,3.0\n"
BUILD = "build t.csv --activation relu --format float16 -o n"


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\nfür f, g;;\n;;;\nX; F; H; G\n\n-1,5;0,25;1;1,125\n2;-1.000,0;0,5;3\n;;;\n".encode(
            "cp1252"
        ),
        'f and g at x\nx,f,h,g,\n"-1,5","0,25",1,"1,125",\n2,\u22121e3,"0,5",+3,\n',
        "# a comment\ng1,note,h,f,x1\n0x1.2p0,first,1,0x1p-2,-0X1.8\n3,,.5,-1000.,2\n",
    ],
    ids=range(11),
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(fpcheck, table):
    assert fpcheck(BUILD, table)[0] == 0
    assert fpcheck("run n t.csv")[:2] == (0, PRINTED)


@pytest.mark.parametrize(
    ("table", "status", "words"),
    [
        ("x,f,h,g\n1,1,1,1\n\n2,1,0,1\n", 2, "row 4: h is 0"),
        ("x,f,h,g\n1,1,1e-30,1\n", 2, "row 2: h is 0 in float16"),
        ("x,f,h,g\n1,1,1,1\n1.0,2,1,1\n", 2, "rows 2 and 3: two values at one x"),
        ("x,f,h,g\n0,1,1,1\n-0,1,1,2\n", 2, "rows 2 and 3: two gradients"),
        ("x,f,h,g\n1,1,1,1\n1,1,-1,1\n", 2, "rows 2 and 3: h is negated but g is not"),
        ("x,f,h,g\n1,1,1,1\n1.0001,1,1,1\n", 2, "rows 2 and 3: the points collide after rounding"),
        ("x,f,h,g\n1,1,1,1\n1,1,2,5\n1,1,-2,5\n", 2, "rows 3 and 4: h is negated but g is not"),
        ("x,f,h,g\n1,NaN,1,1\n", 2, "row 2: f = 'NaN' is not a number"),
        ("x,f,h,g\n1,1,1,-inf\n", 2, "row 2: g = '-inf' is not finite"),
        ("x,f,h,g\n1,1e999999999,1,1\n", 2, "row 2: f = '1e999999999' is out of range"),
        ("x,f,h,g\n9000,1,1,1\n", 2, "row 2: x = 9000.0 is out of range"),
        ("x,f,h,g\n1,1,1\n", 2, "row 2: g is empty"),
        ("x,f,h,g\n1,5,1,1,1\n", 2, "row 2 has more cells"),
        ('x,f,h,g\n1,"-1,000",1,0.5\n', 2, "ambiguous in this file; write -1000 or"),
        ("x,f,h\n1,1,1\n", 2, "no column g"),
        ("x,x,f,h,g\n1,1,1,1,1\n", 2, "the header has x, x"),
        ("x1,x3,f,h,g1,g2\n1,1,1,1,1,1\n", 2, "x1 to xd"),
        ("x1,x2,f,h,g\n1,1,1,1,1\n", 2, "2 x columns but 1 g"),
        ("1,2,3,4\n", 2, "no header"),
        ("x,f,h,g\n", 2, "no rows"),
        ("", 2, "empty"),
        (b"PK\3\4\0\0", 2, "not a text file"),
        ("x,f,h,g\n" + "1" * 200_000, 2, "row 2"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_table_gets_one_line_and_leaves_the_old_network(fpcheck, table, status, words):
    Path("n").write_text("old")
    actual_status, out, err = fpcheck(BUILD, table)
    assert (actual_status, out, err.count("\n")) == (status, "", 1)
    assert err.startswith("fpcheck: t.csv: ")
    assert words in err
    assert Path("n").read_text() == "old"


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 2, "required"),
        ("build t.csv", 2, "required"),
        (BUILD + " --depth -3", 2, "positive whole number"),
        (BUILD + " --depth 4", 3, "depths 7 to"),
        (BUILD + " --format float17", 2, "unknown format"),
        (BUILD + " --format e4m3fn", 3, "does not cover"),
        (BUILD + " --activation rleu", 2, "unknown activation"),
        (BUILD + " -o t.csv", 2, "overwrite"),
        (BUILD + " -o .", 2, "is a folder"),
        (BUILD + " -o nowhere/n", 2, "does not exist"),
        (BUILD.replace("t.csv", "missing.csv"), 2, "missing.csv: No such file"),
        ("run missing t.csv", 2, "missing: No such file"),
        ("run t.csv t.csv", 2, "not a whole safetensors file"),
    ],
)
def test_bad_usage_gets_one_line(fpcheck, line, status, words):
    actual_status, out, err = fpcheck(line, CLEAN)
    assert (actual_status, out, err.count("\n")) == (status, "", 1)
    assert words in err


def test_stated_limits_exit_3(fpcheck, monkeypatch):
    wide = BUILD + " --format float32 --activation sigmoid"
    status, _, err = fpcheck(wide, "x,f,h,g\n0,1,4e6,1\n1,3e38,1,1\n")
    assert status == 3
    assert "row 3" in err
    assert "limit of 4,096" in err
    monkeypatch.setattr(csv_text, "MAX_BYTES", 10)
    assert fpcheck(BUILD, CLEAN)[0] == 3


def test_a_decimal_is_rounded_once_and_counted(fpcheck):
    table = "x,f,h,g\n0,1.00390625000000000000001,1,0.5\n"  # by way of float64 this is a tie
    assert "1 of 4 numbers changed" in fpcheck(BUILD + " --format bf16", table)[2]
    assert fpcheck("run n t.csv")[1] == "x,f,h,g\n0.0,1.0078125,1.0,0.5\n"


def test_rows_that_follow_from_others_are_welcome(fpcheck):
    assert fpcheck(BUILD, "x,f,h,g\n1,2,0,0\n1,2,-3,4\n1,2,3,-4\n1,2,3,-4\n")[0] == 0


def test_run_needs_only_x(fpcheck):
    fpcheck(BUILD + " --depth 12", CLEAN)
    assert load_network("n").depth == 12
    assert fpcheck("run n t.csv", "X\n-1,5\n7\n")[1].split() == [
        "x,f,h,g",
        "-1.5,0.25,1.0,1.125",
        "7.0,0.0,1.0,0.0",
    ]
    assert "the network takes 1" in fpcheck("run n t.csv", "x1,x2\n1,1\n")[2]


def test_a_wrong_network_is_not_written(fpcheck, monkeypatch):
    def build_without_gradients(problem, **options):
        return build_value_network(problem)

    monkeypatch.setattr(build, "build_shallowest", build_without_gradients)
    status, _, err = fpcheck(BUILD, CLEAN)
    assert (status, Path("n").exists()) == (1, False)
    assert "row 2" in err


def test_the_python_calls(tmp_path):
    table = EXAMPLES / "xor.csv"
    commands.build(table, tmp_path / "n", activation="tanh", format="float64")
    result = commands.run(tmp_path / "n", table)
    assert result.f.tolist() == [0, 1, 1, 0]
    assert next(result.csv_lines()) == "x1,x2,f,h,g1,g2"


def test_help_and_the_plugin_import_nothing_heavy():
    program = "import sys, fpcheck.cli, fpcheck.plugin; fpcheck.cli._parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "numba", "z3", "flint", "hypothesis"} & set(loaded)
