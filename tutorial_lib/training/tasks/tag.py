"""Lesson 09's tagger, on Dutch entities or on a user's own CoNLL file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tutorial_lib.data import labelled, own
from tutorial_lib.data.formats import TaggedSentence
from tutorial_lib.data.splits import Splits
from tutorial_lib.errors import CourseError
from tutorial_lib.models import tagging
from tutorial_lib.progress import notice
from tutorial_lib.text.markers import Tokenizer
from tutorial_lib.training.baselines import look_up_tags
from tutorial_lib.training.scores import accuracy, entities, entity_f1
from tutorial_lib.training.tasks.finetune import fit, starting_point
from tutorial_lib.training.tasks.request import Report, Request, open_run


def train(request: Request) -> Report:
    size, whole = request.size("tag"), _splits(request)
    labels = own.label_set([tag for sentence in whole.train for tag in sentence.tags], request.data)
    splits = whole.first(None, size.held_out)
    if not request.own:  # as in the lesson: only the sentences with a name
        splits = replace(
            splits, train=[s for s in whole.train if entities(s.tags)][: size.examples]
        )
    model, tokenizer = starting_point(request, size, "token", labels)
    room = model.encoder.config.max_length - 2
    fitted = fitting_sentences(splits, tokenizer, room)
    run = open_run("tag", request, size, splits)
    if report := run.earlier_report():
        return report

    examples = []
    for words, tags in fitted.train:
        pieces, numbers = tagging.word_pieces(tokenizer, words), list(map(model.labels.index, tags))
        examples.append(
            (tagging.frame_words(tokenizer, pieces), tagging.align_labels(pieces, numbers))
        )
    fit(model, examples, request, size, run)

    texts, wanted = [s.words for s in fitted.test], [s.tags for s in fitted.test]
    marks_entities = all(label == "O" or label.startswith(("B-", "I-")) for label in labels)

    def scores(predicted: list[list[str]]) -> dict[str, float]:
        ours, theirs = ([tag for tags in part for tag in tags] for part in (predicted, wanted))
        per_word = {"accuracy": accuracy(ours, theirs)}
        return {"f1": entity_f1(predicted, wanted), **per_word} if marks_entities else per_word

    metrics = scores(tagging.tag(model, tokenizer, texts))
    return run.finish(model, tokenizer, metrics, scores(look_up_tags(whole.train, texts)))


def _splits(request: Request) -> Splits[TaggedSentence]:
    if not request.own:
        return labelled.dutch_tags("entities")
    return own.tagged(request.own, request.text_column, request.label_column, request.encoding)


def fitting_sentences(
    splits: Splits[TaggedSentence], tokenizer: Tokenizer, room: int
) -> Splits[TaggedSentence]:
    """Training and test sentences of at most `room` pieces."""
    train, test = (list(_fitting(part, tokenizer, room)) for part in (splits.train, splits.test))
    if more := len(train) + len(test) - len(splits.train) - len(splits.test):
        notice(f"Sentences of over {room} pieces are cut in parts, which makes {more:,} more.")
    return Splits(train, splits.dev, test)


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
