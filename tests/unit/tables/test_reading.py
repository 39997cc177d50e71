"""Tables as programs write them: each row is read, or named in a note or a refusal."""

import io

import numpy as np
import pytest

from fpcheck.reference import BadInput, get_format
from fpcheck.tables.reading import read_inputs

ROWS = [[0.5, 1, 2, 1], [2, 4, -1, 1], [3, 9, 0.25, 1]]
LINES = ["0.5,1,2,1", "2,4,-1,1", "3,9,0.25,1"]


@pytest.fixture
def read(tmp_path):
    """Gives the x column, the h column and the notes of a table."""

    def read(table):
        (tmp_path / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        x, h, notes = read_inputs(tmp_path / "t.csv", get_format("float64"), 1)
        return x[:, 0].tolist(), h.tolist(), "\n".join(notes)

    return read


def savetxt(**options):
    text = io.StringIO()
    np.savetxt(text, ROWS, **options)
    return text.getvalue()


def table(header, before=("", "", ""), after=("", "", ""), delimiter=","):
    """`LINES` under a header, each with a text before it and after it."""
    rows = ["".join(parts) for parts in zip(before, LINES, after, strict=True)]
    return "\n".join([header, *rows, ""]).replace(",", delimiter)


R_NAMES = ('"1",', '"7",', '"#3",')
READABLE = {
    "savetxt": savetxt(header="x,f,h,g"),
    "savetxt, commas": savetxt(header="x,f,h,g", delimiter=",", footer="the end"),
    "savetxt, spaces": savetxt(header="x f h g"),
    "savetxt, spaced header": savetxt(header="x f h g", delimiter=","),
    "savetxt, padded": savetxt(header="x, f, h, g", fmt="%9.3f"),
    "savetxt, padded commas": savetxt(header="x f h g", fmt="%9.3f", delimiter=","),
    "savetxt, tabs": savetxt(header="x,f,h,g", delimiter="\t"),
    "savetxt, no mark": savetxt(header="x,f,h,g", comments=""),
    "savetxt, tight mark": savetxt(header="x,f,h,g", comments="#", delimiter=","),
    "savetxt, title": savetxt(header="f and g at x for h\nx f h g\nin volts"),
    "savetxt, for MATLAB": savetxt(header="x f h g", comments="% "),
    "title, then savetxt": "values of x\n" + savetxt(header="x,f,h,g"),
    "R": table('"x","f","h","g"', R_NAMES, delimiter=" "),
    "R, commas": table('"x","f","h","g"', R_NAMES),
    "R, tabs": table('"x","f","h","g"', R_NAMES, delimiter="\t"),
    "R, decimal commas": table('"x","f","h","g"', R_NAMES, delimiter=" ").replace(".", ","),
    "R, no quotes": table("x,f,h,g", ("1,", "2,", "3,"), delimiter=" "),
    "R, named rows": table("x,f,h,g", ("a,", "b,", "c,")),
    "R, a name with #": table("x,f,h,g", ("a,", "# 2,", "c,")),
    "R, an empty last column": table('"x","f","h","g","note"', R_NAMES, (",", ",", ",")),
    "R, one empty note": table('"x","f","h","g","note"', R_NAMES, (',"a"', ",", ',"c"')),
    "R, a quote in a note": table(
        '"x","f","h","g","note"', R_NAMES, (r',"5\",wide"', ',"b"', r',"\"c\""'), delimiter=" "
    ),
    "a path that ends in a backslash": table("id,x,f,h,g", (r'"C:\a\",', "b,", r'"c\",')),
    "R, write.csv": table('"","x","f","h","g"', R_NAMES),
    "pandas": table(",x,f,h,g", ("0,", "1,", "2,")),
    "pandas, to_string": table(",x,f,h,g", ("0,", "1,", "2,"), delimiter="   "),
    "column #": table("#,x,f,h,g", ("1,", "2,", "3,")),
    "column #, quoted": table('"#","x","f","h","g"', ("1,", "2,", "3,")),
    "column #, tabs": table("#,x,f,h,g", ("1,", "2,", "3,"), delimiter="\t"),
    "column #, spaces": table("#,x,f,h,g", ("5,", "2,", "9,"), delimiter=" "),
    "column # of run": table("# of run,x,f,h,g", ("1,", "2,", "3,")),
    "labels with #": table("id,x,f,h,g", ("# 1,", "#2,", "#,")),
    "labels like names": table("# id,x,f,h,g", ("x,", "f,", "g,")),
    "comments": table("#top\nx,f,h,g", ("#one\n", '# a, "b\n', '"# c, d",,,\n#####\n')),
    "comments among labels": table("id,x,f,h,g", ("a,", "# 3 more, soon\nb,", "#c\nc,")),
    "an old header in a comment": table("# g,h,f,x\nx,f,h,g"),
    "a title with a quote": table('"Table 1\nx,f,h,g'),
    "a note of two lines": table("x,f,h,g,note", after=(',"a,\n2 b"', ",ok", ',5" wide')),
    "a label of two lines": table("id,x,f,h,g", ('"a\nb",', "c,", "d,")),
    "a header of two lines": table('x,f,h,g,"my\nnote"'),
    "a quote left open at the end": table("x,f,h,g,note", after=("", "", ',"approx')),
    "joined files": table("\ufeffx,f,h,g", ("", "\ufeffx,f,h,g\n", "")) + "\x1a",
}


@pytest.mark.parametrize("text", READABLE.values(), ids=READABLE)
def test_every_row_is_read(read, text):
    assert read(text)[:2] == ([0.5, 2, 3], [2, -1, 0.25])


@pytest.mark.parametrize(
    ("text", "x", "note"),
    [
        ('"x"\n"1" 100\n"2" 200\n', [100, 200], "taken as its name"),
        ('"x"\n"1",5\n"2",25\n', [5, 25], "taken as its name"),
        ('"x"\n"1"\t0,5\n"2"\t1,125\n', [0.5, 1.125], "taken as its name"),
        ('"id" "x"\n"1" "p" 0,5\n', [0.5], "taken as its name"),
        ("note;x\n0;a b;0,5\n1;c;2,5\n", [0.5, 2.5], "taken as its name"),
        ("x,f,note\n0,5,7,\n1,6,8,\n", [0, 1], "the last is empty and was dropped"),
        ("x,f,h,g\n1 100 200 300\n", [1], ""),
        ("id,x\na,1\nTotal,1\n", [1, 1], "labelled as a summary: row 3"),
        ("1,4\nx,f,h,g\n2,4,1,1\n", [2], "skipped as a title, though it holds numbers: row 1"),
        ("id,x,f\n# 5,5\na,1,2\n", [1], "skipped as comments: row 2"),
        ("# x,f\n1 100\n2 200\n", [1, 2], ""),
        ("# x\n1.5e+00\n", [1.5], ""),
        ("x\n1 000\n2 000\n", [1000, 2000], ""),
        ("x\n1,000\n2,5\n", [1, 2.5], ""),
        ('x\n"1,5"\n"2,5"\n', [1.5, 2.5], ""),
        ("x\n1.000\n2.000\n", [1, 2], "'.' was taken as the decimal mark"),
        ('x\n1\n""\n2\n', [1, 2], "skipped as empty: row 3"),
        ("x,f\n0,-1.5,2.0\n1,2.0,3.0\n", [-1.5, 2], "taken as its name"),
        ("x;note\n1,5\n", [1.5], "ignored"),
        ("x;f\n1,125;2\n", [1.125], "',' was taken as the decimal mark"),
        ("x;f\n1.125;2\n", [1.125], "'.' was taken as the decimal mark"),
        ("x,f\n1,1\n# 2,4\n#3,9\n", [1], "skipped as comments: rows 3, 4"),
        ("id,x\n# 2,4\n", [4], "read as data, with a label that begins like a comment: row 2"),
        ('x,note\n1,"a\nb"\n', [1], "goes on over the next lines: row 2"),
    ],
)
def test_what_could_be_read_in_another_way_is_noted(read, text, x, note):
    actual_x, _, notes = read(text)
    assert actual_x == x
    if note:
        assert note in notes
    else:
        assert not notes


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (table("x,f,h,g,note", after=(',"approx', ",ok", ",ok")), "row 2: a quote is not closed"),
        (table("x,f,h,g,note", after=(',"a', ",ok", ',5"')), "would take row 3"),
        (table("id,x,f,h,g", ('"a",', '"b,', '"c",')), "row 3: a quote is not closed"),
        (table('x,f,h,g,"note', after=(",a", ',"b"', ",c")), "row 1: a quote is not closed"),
        ('x,f,note\n1,1,"a\n2\n', "row 2: a quote is never closed"),
        ("1,1,1,1\nx,f,h,g\n2,4,1,1\n", "row 1 holds numbers, but the header is on row 2"),
        ("x,f\n1,1\nx,f,h\n2,4,1\n", "row 2 holds numbers"),
        ("# x,h\n1 2\n# h,x\n3 4\n", "row 3 is a second header"),
        ("x,f\n1,1\n#N/A,#N/A\n", "row 3: x = '#N/A' is not a number"),
        ("x\n1\n#DIV/0!\n", "row 3: x = '#DIV/0!' is not a number"),
        ("x,f\n1,1\n####,2\n", "row 3: x = '####' is not a number"),
        ("id,x,f,h\na,1,1,1\n# 2,?,1,1\n", "row 3: x = '\\?' is not a number"),
        ("x\n1,000\n2,000\n", "row 2: x = '1,000' is ambiguous"),
        ('"x"\n"1" 1,125\n', "row 2: x = '1,125' is ambiguous"),
        ("x\n7 1,125\n", "row 2: x = '7 1,125' is not a number"),
        ("x\tf\n7\t1\t1\n12\t2\t4\n", "give every column a name, also one of row names"),
        (table("id,x,f,h,g", ('"a,', "b,", '"c,d",')), "row 2: a quote is not closed"),
        (table("x,f,h,g,note", ("a,", "b,", "c,"), (',"a', ",b", ',c"')), "would take row 3"),
        ('x,f,h,g,note\n1,1,1,1,"a\n2,4,,1,b"\n', "would take row 3"),
        ("x;\n1,000;\n", "ambiguous"),
        ("x\n1.000\n2.000.000\n", "row 2: x = '1.000' is ambiguous"),
        ("x;f\n1,000;2,000,000\n", "ambiguous"),
        ("run id x f\n7 1 2\n", "row 2 has fewer cells"),
        ("x,f\n1,5,1\n2,5,1\n", "row 2 has more cells"),
        ("x f\n1 000 1\n2 000 1\n", "row 2 has more cells"),
        ("x,f\n1,-1,5\n2,-2,5\n", "row 2 has more cells"),
        ("x f\n5 1 1\n9 1 1\n", "row 2 has more cells"),
        ("x,f\n1,1,a\n2,4,b\n", "row 2 has more cells"),
        ("x\tf\n1\t1\ta\n2\t4\tb\n", "row 2 has more cells"),
        ('"x","f"\n"1","2","3"\n', "row 2 has more cells"),
        (b"\xef\xbb\xbf", "the file is empty"),
    ],
)
def test_what_cannot_be_read_whole_is_refused_with_its_line(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("cp1252", "")]
    + [(name, "\ufeff") for name in ("utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be")],
)
def test_a_dash_and_a_hard_space_read_in_every_encoding(read, encoding, mark):
    text = f"{mark}x;note\n\u20131,5;±§¶\n1\u00a0000;für\n"
    assert read(text.encode(encoding))[0] == [-1.5, 1000]


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk", "cp1251"])
def test_notes_in_any_code_page_do_no_harm(read, encoding):
    assert read("x,note\n1.5,Привет…\n".encode(encoding))[0] == [1.5]


def test_a_dash_reads_beside_a_byte_that_windows_1252_lacks(read):
    assert read("x,note\n\u20131.5,ť\n".encode("cp1250"))[0] == [-1.5]


@pytest.mark.parametrize("mark", ["%", "// "])
def test_savetxt_with_another_comment_mark(read, mark):
    x, h, _ = read(savetxt(header="x,f,h,g", delimiter=",", comments=mark))
    assert (x, h) == ([0.5, 2, 3], [2, -1, 0.25])


@pytest.mark.parametrize("text", ["x,h,w\n1,1,7\n2,7\n", "x h note\n1 1 fine\n2 7\n"])
def test_a_short_row_is_named(read, text):
    assert "the last columns were taken as empty: row 3" in read(text)[2]


def test_a_short_row_among_spaced_numbers_is_refused(read):
    with pytest.raises(BadInput, match="row 3 has fewer cells"):
        read("x w h n\n1 7 1 5\n2   4 5\n")
