"""Lesson 09's tagger, on Dutch entities or on a user's own CoNLL file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tutorial_lib.data import labelled
from tutorial_lib.data.formats import TaggedSentence, read_conll
from tutorial_lib.data.splits import Splits, split
from tutorial_lib.errors import CourseError
from tutorial_lib.models import tagging
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.training.baselines import look_up_tags
from tutorial_lib.training.scores import accuracy, entities, entity_f1
from tutorial_lib.training.tasks.finetune import fit, label_set, starting_point
from tutorial_lib.training.tasks.request import Report, Request, open_run


def train(request: Request) -> Report:
    size, whole = request.size("tag"), _splits(request)
    labels = label_set([tag for sentence in whole.train for tag in sentence.tags], request.data)
    splits = whole.first(None, size.held_out)
    if request.data in (None, "conll2002"):  # as in the lesson: only the sentences with a name
        splits = replace(
            splits, train=[s for s in whole.train if entities(s.tags)][: size.examples]
        )
    model, tokenizer = starting_point(request, size, "token", labels)
    room = model.encoder.config.max_length - 2
    training, test = (list(_fitting(part, tokenizer, room)) for part in (splits.train, splits.test))
    run = open_run("tag", request, size, splits)
    if report := run.earlier_report():
        return report

    examples = []
    for words, tags in training:
        pieces, numbers = tagging.word_pieces(tokenizer, words), list(map(model.labels.index, tags))
        examples.append(
            (tagging.frame_words(tokenizer, pieces), tagging.align_labels(pieces, numbers))
        )
    fit(model, examples, request, size, run)

    texts, wanted = [s.words for s in test], [s.tags for s in test]
    marks_entities = all(label == "O" or label.startswith(("B-", "I-")) for label in labels)

    def scores(predicted: list[list[str]]) -> dict[str, float]:
        ours, theirs = ([tag for tags in part for tag in tags] for part in (predicted, wanted))
        per_word = {"accuracy": accuracy(ours, theirs)}
        return {"f1": entity_f1(predicted, wanted), **per_word} if marks_entities else per_word

    metrics = scores(tagging.tag(model, tokenizer, texts))
    return run.finish(model, tokenizer, metrics, scores(look_up_tags(whole.train, texts)))


def _splits(request: Request) -> Splits[TaggedSentence]:
    if request.data in (None, "conll2002"):
        return labelled.dutch_tags("entities")
    sentences = read_conll(Path(str(request.data)), request.encoding)
    return split(sentences, lambda s: " ".join(s.words), 1000, f"sentences in {request.data}")


def _fitting(
    sentences: Sequence[TaggedSentence], tokenizer: Tokenizer, room: int
) -> Iterator[TaggedSentence]:
    """Halve a sentence until its parts fit the model, so that no word is dropped."""
    for words, tags in sentences:
        if sum(map(len, tagging.word_pieces(tokenizer, words))) <= room:
            yield TaggedSentence(words, tags)
        elif len(words) == 1:
            raise CourseError(f"The word {words[0][:40]!r} alone has more than {room} pieces.")
        else:
            halves = slice(len(words) // 2), slice(len(words) // 2, None)
            yield from _fitting(
                [TaggedSentence(words[h], tags[h]) for h in halves], tokenizer, room
            )
