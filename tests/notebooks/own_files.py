"""Files for each lesson's cell "On your own data", saved as Excel or Notepad might save them."""

import re
from itertools import product

WORDS = list(
    product(["cat", "dog", "fox", "hen", "owl", "élan"], ["barn", "café", "field", "wood"])
)
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
LINES = {
    "text.txt": [f"On {day} the {a} was in the {p}, or so." for a, p in WORDS for day in DAYS],
    "pairs.csv": ["Source;Target", *(f"{a} in {p};{p}, {a}" for a, p in WORDS)],
    "labels.csv": ["Text;Label", *(f"the {a} is in the {p};{p}" for a, p in WORDS)],
    "marked.csv": ["Text;Label", *(f"a [ENT] {p} {a} [ENT] ran;{p}" for a, p in WORDS)],
    "tags.conll": [f"on O\n{d} O\n{a} B-WHO\nin O\n{p} B-LOC\n" for a, p in WORDS for d in DAYS],
    "facts.tsv": [f"{a}\tlives in\t{p}" for a, p in WORDS],
}
FILES = {
    **dict.fromkeys(["01", "02", "05", "06", "11", "12", "15", "18"], ["text.txt"]),
    **dict.fromkeys(["00", "03", "04", "16"], ["pairs.csv"]),
    "08": ["labels.csv"],
    "09": ["tags.conll"],
    "13": ["facts.tsv"],
    "14": ["marked.csv"],
    "17": ["text.txt", "tags.conll"],
}


def name_own_files(notebook, number, folder):
    """Write the lesson's files, and put their names in its last cell, as a learner would."""
    if number not in FILES:
        return
    for name in FILES[number]:
        (folder / name).write_text("\n".join(LINES[name]), encoding="utf-16", newline="\r\n")
    cell = [cell for cell in notebook.cells if cell.cell_type == "code"][-1]
    names = ", ".join(map(repr, FILES[number]))
    cell.source, count = re.subn(r"\A(my_file.*?) = None.*", rf"\1 = {names}", cell.source)
    assert count == 1
