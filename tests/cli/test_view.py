from pathlib import Path

import pytest

import tutorial_lib


@pytest.fixture(autouse=True)
def saved(course, transformer, tokenizer):
    tutorial_lib.save(transformer, tokenizer, "model")


@pytest.mark.parametrize(
    ("name", "start"), [("é.html", b"<!doctype"), ("a/b.png", b"\x89PNG"), ("c.svg", b"<?xml")]
)
def test_each_kind_of_file_is_written(course, name, start):
    report = course("view", "model", "xy", "--pair", "z", "--out", name, "--json")
    assert report == {"file": str(Path(name)), "queries": ["z", "</s>"], "keys": ["x", "y", "</s>"]}
    assert Path(name).read_bytes().startswith(start)


def test_an_older_file_is_replaced_only_on_request(course):
    Path("old.svg").write_bytes(b"older")
    assert "--force" in course("view", "model", "x", "--out", "old.svg", status=2)
    assert Path("old.svg").read_bytes() == b"older"
    course("view", "model", "x", "--out", "old.svg", "--force")
    assert Path("old.svg").read_bytes().startswith(b"<?xml")


def test_the_options_choose_what_is_drawn(course):
    options = "--part", "encoder", "--layer", 1, "--head", 1, "--arcs", "--words"
    course("view", "model", "xy z", "--out", "head.svg", *options)
    svg = Path("head.svg").read_text(encoding="utf-8")
    assert all(text in svg for text in ("encoder, layer 1, head 1", ">xy<", "query → key"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x", "--layer", 2], "no layer 2"),
        (["x", "--part", "middle"], "only encoder, decoder, cross"),
        ([""], "empty"),
        (["x" * 600], "601 tokens is more than the limit of 512"),
        (["x", "--out", "old.pdf"], ".html, .png or .svg"),
    ],
)
def test_bad_input_is_named_and_leaves_an_older_file_alone(course, arguments, message):
    Path("old.png").write_bytes(b"older")
    assert message in course("view", "model", "--out", "old.png", "--force", *arguments, status=2)
    assert Path("old.png").read_bytes() == b"older"
