"""A few lines of made-up data for every task: enough to try its code, and to learn nothing from."""

from itertools import product
from pathlib import Path

from tutorial_lib.files import write_json, write_text

ANIMALS = ["cat", "dog", "fox", "hen", "owl", "ram"]
PLACES = ["barn", "field", "garden", "house", "wood"]


def _article(text: str, place: str) -> dict:
    answer = {"text": place, "answer_start": text.index(place)}
    question = {"id": text, "question": f"where is {text[:7]} ?", "answers": [answer]}
    return {"title": text, "paragraphs": [{"context": text, "qas": [question]}]}


def write_samples(folder: Path) -> dict[str, list[str]]:
    """Write the files, and give the options with which `course train` reads them, by task."""
    pairs = list(product(ANIMALS, PLACES))
    rows = [(f"the {animal} is in the {place} today .", animal, place) for animal, place in pairs]
    files = {
        "text.txt": [text for text, *_ in rows] * 3,
        "table.csv": ["text,label,source,target", *(f"{t},{a},{t},{a} {p}" for t, a, p in rows)],
        "tags.conll": [f"the O\n{animal} B-WHO\nin O\n{place} B-LOC\n" for animal, place in pairs],
        "graph.tsv": [f"{animal}\tlives in\t{place}" for animal, place in pairs],
    }
    for name, lines in files.items():
        write_text(folder / name, "\n".join(lines))
    write_json(folder / "squad.json", {"data": [_article(text, place) for text, _, place in rows]})
    read = dict.fromkeys(("mlm", "xlnet", "pmlm", "ernie"), "text.txt")
    read |= dict.fromkeys(("translate", "classify", "seq2seq"), "table.csv")
    read |= {"tag": "tags.conll", "span": "squad.json", "transe": "graph.tsv"}
    options = {task: ["--data", str(folder / name)] for task, name in read.items()}
    options["ernie"] += ["--graph", str(folder / "graph.tsv")]
    return options
