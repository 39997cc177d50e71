"""A value may start with a minus sign, and an option is still an option."""

import pytest

from fpcheck.cli.parsing import Commands, Parser


def parse(*words):
    parser = Parser(prog="tool")
    command = Commands(parser).add("do", print, summary="", description="")
    command.add_argument("source")
    command.add_argument("--range", nargs=2)
    command.add_argument("--scale", type=float)
    command.add_argument("-o", "--output")
    return parser.parse_args(["do", *words])


@pytest.mark.parametrize(
    "value", ["-x", "-1", "-1e-3", "-0x1p-3", "-inf", "-x*(1 - x)", "-hx", "-"]
)
def test_a_value_keeps_its_minus_sign(value):
    options = parse(value, "--range", value, value, "-o", value)
    assert (options.source, options.range, options.output) == (value, [value, value], value)


def test_a_negative_value_is_converted():
    assert parse("x", "--scale", "-1e-3").scale == -0.001


@pytest.mark.parametrize("words", [["-o", "net"], ["-onet"], ["--output=net"], ["--out", "net"]])
def test_every_spelling_of_an_option(words):
    assert parse("x", *words).output == "net"


@pytest.mark.parametrize("word", ["-z", "--zoom", "-2"])
def test_an_unknown_word_gets_one_line(word, capsys):
    with pytest.raises(SystemExit) as leaving:
        parse("x", word)
    assert leaving.value.code == 2
    assert capsys.readouterr().err == f"tool: unrecognized arguments: {word} (see tool --help)\n"
