"""Names of kernels: arguments, subscripts, what is refused, and the programs that find them."""

import sys

import numpy as np
import pytest

from fpcheck.audit.program_parts import kernel_lines
from fpcheck.targets.functions import load_function
from fpcheck.targets.kernel_arguments import BadName
from fpcheck.targets.names import find_definition

KERNELS = """
def echo(x, *arguments, **keywords):
    return arguments, keywords

class Echo:
    def __init__(self, *arguments, **keywords):
        self.given = arguments, keywords
    def __call__(self, x):
        return self.given

def norm(x, normalized_shape, eps=None):
    return normalized_shape, eps

TABLE = {"a:b(": echo, "class": Echo, "list": [None, Echo(7)], "it's\\n": echo}
"""
X = np.ones((2, 5))


@pytest.fixture(autouse=True)
def users_files(tmp_path, monkeypatch):
    """Their names are those that a program has too, or no Python names at all."""
    (tmp_path / "v[1]").mkdir()
    (tmp_path / "v (2)").mkdir()
    for file in ("kernel.py", "v[1]/my-kernels.py", "v (2)/my-kernels.py"):
        (tmp_path / file).write_text(KERNELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for module in ("kernel", "my-kernels"):
        sys.modules.pop(module, None)


def from_program(facts):
    names = {}
    exec("\n".join(kernel_lines(facts, "x")), names)
    return names["kernel"]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("kernel:echo(0.2, -1, k='a')", ((0.2, -1), {"k": "a"})),
        ("kernel:Echo(0.2, k=[None, (True,)])", ((0.2,), {"k": [None, (True,)]})),
        ("kernel:echo(1e999, -math.inf, np.float16)", ((np.inf, -np.inf, np.float16), {})),
        ('kernel:TABLE["a:b("]', ((), {})),
        ('kernel:TABLE["class"](3)', ((3,), {})),
        ('kernel:TABLE["list"][-1].__call__', ((7,), {})),
        ('kernel:TABLE["it\'s\\n"]("\'); 1/0 #\\n")', (("'); 1/0 #\n",), {})),
        ("v[1]/my-kernels.py:echo(n, [n])", ((5, [5]), {})),
        ("v (2)/my-kernels.py:echo(1)", ((1,), {})),
        ("kernel:echo('a.py:b')", (("a.py:b",), {})),
        ("kernel:Echo(n)", ((5,), {})),
        ("kernel:norm(eps=1e-6)", ([5], 1e-6)),
        ("kernel:norm([3])", ([3], None)),
    ],
)
def test_a_name_and_its_program_make_the_same_call(name, wanted):
    function = load_function(name, "float64")
    assert function.call(X) == wanted
    assert from_program(function.facts)(X) == wanted


def test_a_scalar_type_is_a_function():
    function = load_function("numpy:float16", "float32")
    assert function.call(X).dtype == from_program(function.facts)(X).dtype == np.float16


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("kernel:echo(open('f', 'w'))", "is no literal"),
        ("kernel:echo(1/3)", "is no literal"),
        ("kernel:echo(k=slope)", "is no literal"),
        ("kernel:echo(*[1])", "is no literal"),
        ("kernel:echo(**{'k': 1})", "is no literal"),
        ("kernel:echo({[1]})", "is no literal"),
        ("kernel:echo(np.load)", "is no literal"),
        ("kernel:echo(os.sep)", "is no literal"),
        ("kernel:echo(np.float16.__class__)", "is no literal"),
        ("kernel:echo(-np.float16)", "is no literal"),
        ("kernel:echo(k=1, k=2)", "twice"),
        ("kernel:TABLE[gelu]", "a string in quotes"),
        ("kernel:TABLE[1:2]", "a string in quotes"),
        ("kernel:Echo(1)(2)", "with nothing after"),
        ("kernel:Echo().given", "with nothing after"),
        ("kernel:echo(1) + 1", "with nothing after"),
        ("kernel:echo(1); 2", "not valid Python"),
        ("kernel:echo(" + "[" * 1000, "not valid Python"),
        ("kernel:echo(" + "-" * 900 + "x)", "nested too deeply"),
        ("kernel:echo + 1", "not a Python name"),
        ("kernel:", "not a Python name"),
        ("kernel:echo(" + "1," * 5000 + ")", "longer than"),
    ],
    ids=lambda text: text[:30],
)
def test_anything_else_is_refused_before_the_module_runs(name, words):
    with pytest.raises(BadName, match=words):
        load_function(name, "float64")
    assert "kernel" not in sys.modules


def scaled_by(factor):
    def array(x, offset=factor + 1, *, power=2):
        return [factor * np.abs(y) ** power + offset for y in x]

    return array


FIRST, SECOND = (lambda x: x + 1), (lambda x: scaled_by(2)(x) + FIRST(x))


@pytest.mark.parametrize(
    "function", [np.tanh, scaled_by(np.float32(3)), scaled_by(np.arange(5)), FIRST, SECOND]
)
def test_a_program_has_a_copy_of_a_function_without_a_name(function):
    facts = load_function(function, "float64").facts
    assert np.array_equal(from_program(facts)(X), function(X))


def test_a_program_asks_for_a_function_that_it_cannot_copy():
    handle = object()
    facts = load_function(lambda x: (x, handle), "float64").facts
    assert kernel_lines(facts, "x")[-1].startswith("# Define `kernel` here")


def test_a_definition_may_lie_in_a_folder_with_brackets():
    assert find_definition("v (2)/my-kernels.py:echo").__name__ == "echo"
