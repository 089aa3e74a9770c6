"""`course train transe` and `ernie`, what can be done with their models, and `course study`."""

import json
import random
from functools import partial
from pathlib import Path

import pytest
import torch
from toy_files import write

import tutorial_lib
from tutorial_lib.models.bert.model import Bert, BertConfig, MaskedLM
from tutorial_lib.text.wordpiece import WordPiece
from tutorial_lib.training import studies

KINDS = ["bird", "fish", "tool"]
THINGS = [f"Ding{i}" for i in range(150)]  # all are [UNK], so only the graph tells them apart
WORDS = ["we", "saw", "the", "and", "then", "left", "a", "b", "c", "d", "."]


def sentence(number, thing):
    return f"{' '.join(random.Random(number).choices('abcd', k=6))} we saw the {thing} and left ."


@pytest.fixture
def files(course, monkeypatch, tmp_path):
    """A graph of three kinds of thing, a text about them, and a tiny BERT."""
    monkeypatch.setenv("COURSE_CACHE", str(tmp_path / "cache"))
    facts = [f"{thing}\tis a\t{KINDS[i % 3]}" for i, thing in enumerate(THINGS)]
    facts += [f"{THINGS[i - 3 * n]}\tlike\t{THINGS[i]}" for i in range(150) for n in (1, 2)]
    write("graph.tsv", facts)
    write("text.txt", [sentence(i, thing) for i, thing in enumerate(THINGS)])
    tokenizer = WordPiece(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS], True)
    config = BertConfig(len(tokenizer), d_model=32, heads=2, d_ff=64, layers=3, max_length=32)
    tutorial_lib.save(MaskedLM(Bert(config)), tokenizer, "bert")


def transe(course, steps=300):
    return course(
        "train", "transe", "--data", "graph.tsv", "--steps", steps, "--out", "kg", "--json"
    )


def ernie(course, *options, graph="graph.tsv", status=0):
    common = "--data", "text.txt", "--init", "bert", "--graph", graph, "--out", "ernie"
    return course("train", "ernie", *common, *options, status=status)


def test_from_a_users_graph_to_a_classifier_that_needs_it(course, files):
    report = transe(course)
    assert report["metrics"]["hits@10"] > report["baselines"]["hits@10"] + 0.2
    assert transe(course) == report
    answers = course("predict", "kg", "Ding4 | is a | ?\n?\tis a\ttool", "--json")["predictions"]
    assert answers[0] == "fish" and int(answers[1][4:]) % 3 == 2

    report = ernie(course, "--steps", 500, "--rate", 0.02, "--json", graph="kg")
    assert report["metrics"]["loss"] < report["baselines"]["loss"] - 0.1
    assert report["metrics"].keys() == report["baselines"].keys()
    fill = partial(tutorial_lib.fill_mask, *tutorial_lib.load("ernie"))
    assert course("predict", "ernie", "we [MASK] Ding0").strip() == fill("we [MASK] Ding0")[0][0]
    assert fill("we [MASK] Ding0") != fill("we [MASK] Ding1")  # the same tokens
    vectors = tutorial_lib.load("ernie")[0].encoder.vectors.weight
    assert torch.equal(vectors[1:], tutorial_lib.load("kg")[0].entities.weight)

    rows = [f"{sentence(i, f'[ENT] {t} [ENT]')},{KINDS[i % 3]}" for i, t in enumerate(THINGS)]
    options = "--init", "ernie", "--steps", 100, "--rate", 0.005, "--out", "typer", "--json"
    report = course("train", "classify", "--data", write("a.csv", ["text,label", *rows]), *options)
    assert report["metrics"]["accuracy"] > 90 > 50 > report["baselines"]["accuracy"]
    assert course("predict", "typer", "the [ENT]ding3[ENT]\nthe [ENT]ding5[ENT]") == "bird\ntool\n"
    assert "line 1: Put [ENT]" in course("predict", "typer", "the ding3", status=2)
    view = "view", "typer", "the [ENT] ding3 [ENT]", "--out", "a.svg", "--force", "--json"
    assert course(*view)["keys"] == ["[CLS]", "the", "[ENT]", "[UNK]", "[ENT]", "[SEP]"]
    assert course(*view, "--part", "entities")["keys"][2:5] == ["·", "Ding3", "·"]


def test_relations_from_a_users_table_and_further_pretraining(course, files):
    ernie(course)
    rows = [f"[TL] {t} [TL] and [HD] {'ab'[i % 2]} [HD],{i % 2}" for i, t in enumerate(THINGS)]
    options = "--init", "ernie", "--steps", 60, "--rate", 0.005, "--out", "pairs", "--json"
    report = course("train", "classify", "--data", write("a.csv", ["text,label", *rows]), *options)
    assert report["metrics"]["accuracy"] == 100
    course("train", "ernie", "--init", "pairs", "--data", "text.txt", "--out", "again")
    assert tutorial_lib.load("again")[0].encoder.linker.name(1) == "Ding0"


def test_entities_that_are_codes_need_names(course, files):
    write("codes.tsv", [f"Q{i}\tP1\tQ{i // 2}" for i in range(1, 40)])
    assert "--names" in ernie(course, graph="codes.tsv", status=2)
    write("names.csv", ["entity,name", "Q3,Ding3", "Q77,Ding4"])
    message = ernie(course, "--names", "names.csv", graph="codes.tsv", status=2)
    assert "names.csv: The graph has no entity called 'Q77'" in message
    write("names.csv", ["entity,name", "Q3,Ding3"])
    ernie(course, "--names", "names.csv", graph="codes.tsv")
    linker = tutorial_lib.load("ernie")[0].encoder.linker
    assert linker.name(linker.look_up(["ding3"])) == "Q3"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("predict kg Ding1", "HEAD | RELATION | ?"),
        ("predict kg Ding1|likes|?", "no relation called 'likes'. Did you mean 'like'?"),
        ("predict ernie we", "exactly one [MASK]"),
        ("view kg Ding1 --out a.png", "TransE has no attention"),
        ("export ernie --out other", "ERNIE"),
        ("train tag --init ernie --data a.conll --out other", "has the encoder Ernie"),
        ("train mlm --init kg --data text.txt --out other", "not an encoder"),
        ("train mlm --graph graph.tsv --out other", "for the task ernie"),
        ("train transe --init bert --data graph.tsv --out other", "not a TransE"),
        ("train ernie --init kg --data text.txt --out other", "starts from a BERT"),
        ("train ernie --init ernie --graph kg --data text.txt --out other", "its own graph"),
        ("train classify --init ernie --data a.csv --out other", "a.csv, line 2: Put"),
        ("study ernie --out bert/config.json", "holds something else"),
        ("study bert --out other", "no study 'bert'"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing_behind(command, message, course, files):
    transe(course, steps=1)
    ernie(course, "--steps", 1, graph="kg")
    write("a.csv", ["text,label", "we,1"])
    write("a.conll", [f"{thing} O\nwe B-X\n" for thing in THINGS])
    assert message in course(*command.split(), status=2)
    assert not Path("other").exists()


@pytest.mark.parametrize("file", ["kg/names.json", "ernie/linker.json"])
def test_a_list_of_names_that_was_cut_short_is_noticed(file, course, files):
    transe(course, steps=1)
    ernie(course, "--steps", 1, graph="kg")
    stored = json.loads(Path(file).read_text(encoding="utf-8"))
    write(file, [json.dumps(stored | {"entities": stored["entities"][1:]})])
    with pytest.raises(tutorial_lib.CourseError, match="152 names for 153 vectors"):
        tutorial_lib.load(Path(file).parent)


def test_they_run_on_the_lessons_data(course):
    assert course("train", "transe", "--out", "kg", "--json")["metrics"].keys() == {
        "hits@10",
        "mrr",
    }
    report = course("train", "ernie", "--out", "ernie", "--json")
    assert report["metrics"].keys() == report["baselines"].keys() == {"loss", "accuracy"}
    course("train", "classify", "--init", "ernie", "--data", "wordnet", "--out", "pairs")
    assert course("predict", "pairs", "[HD] Paris [HD] in [TL] France [TL]").endswith(
        ("of\n", "in\n")
    )


def test_other_names_for_wordnets_own_vectors_are_refused(course):
    course("train", "transe", "--steps", 1, "--out", "kg")
    options = "--graph", "kg", "--names", "names.csv", "--out", "ernie"
    assert "names are fixed" in course("train", "ernie", *options, status=2)


def test_the_study_resumes_and_has_what_the_recorded_one_has(course):
    command = "study", "ernie", "--seeds", 1, "--out", "study.json", "--json"
    results = course(*command)
    recorded = studies.recorded("ernie")
    assert results["typing from 64"].keys() == recorded["typing from 4000"].keys()
    stored = json.loads(Path("study.json").read_text(encoding="utf-8"))
    kept = stored["parts"][0]
    kept["scores"]["typing from 64"] = results["typing from 64"][kept["model"]][0] = -1
    del stored["parts"][1]
    write("study.json", [json.dumps(stored)])
    assert course(*command) == results  # the first is not run again, and the lost one is the same
