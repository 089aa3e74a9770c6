"""A small assignment in plain nbgrader style, as an instructor might write a private one."""

from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

MARKER = "zebra-marker-7391"
RIGHT = {
    "double": "def double(x):\n    return 2 * x",
    "shout": "def shout(text):\n    return text.upper()",
    "square": "def square(x):\n    return x * x",
}


def cell(name, source, *, points=None, solution=False, new=new_code_cell):
    flags = {"grade": points is not None, "solution": solution, "locked": not solution}
    metadata = {"grade_id": name, "schema_version": 3, "task": False, **flags}
    return new(
        source, metadata={"nbgrader": metadata | ({} if points is None else {"points": points})}
    )


def answer(name):
    head, body = RIGHT[name].split("\n")
    return cell(
        name, f"{head}\n    ### BEGIN SOLUTION\n{body}\n    ### END SOLUTION", solution=True
    )


def hidden(source):
    return f"### BEGIN HIDDEN TESTS\n{source}\n### END HIDDEN TESTS"


def toy_assignment():
    seeded = "import random\nfor x in random.sample(range(1000), 1):\n    assert square(x) == x**2"
    cells = [
        new_markdown_cell("# Three small functions"),
        cell("setup", "import math\nTEN = math.isqrt(100)"),
        answer("double"),
        cell("double-public", "assert double(TEN) == 20, 'Twice ten is twenty.'", points=1),
        cell("double-hidden", hidden("assert double(-3) == -6"), points=2),
        answer("shout"),
        cell(
            "shout-both",
            "assert shout('a') == 'A', 'Use capitals.'\n"
            + hidden(
                f"print({MARKER!r})\nassert shout({MARKER!r}) == {MARKER!r}.upper(), {MARKER!r}"
            ),
            points=3,
        ),
        answer("square"),
        cell("square-hidden", hidden(seeded), points=4),
        new_markdown_cell("Why is a square never negative? Answer in a sentence or two."),
        cell("why", "Two minus signs cancel.", points=5, solution=True, new=new_markdown_cell),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return new_notebook(cells=cells, metadata={"kernelspec": kernel})
