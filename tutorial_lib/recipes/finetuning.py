"""Fine-tune a published encoder to label texts or words, or to find answers: lessons 08 and 09."""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, starmap
from operator import eq
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from tutorial_lib.core import Objective
from tutorial_lib.data import labelled, own
from tutorial_lib.data.readers import LabelledText, Question, TaggedSentence
from tutorial_lib.data.splits import Splits, split_corpus
from tutorial_lib.errors import CourseError
from tutorial_lib.families import adapter_for, with_head
from tutorial_lib.models import Framed
from tutorial_lib.models.finetuning import (
    Example,
    Labelled,
    align_labels,
    copy_for_training,
    frame_words,
    outputs_for,
    span_labels,
    subwords_of,
    windows_of,
    word_logits,
)
from tutorial_lib.pretrained.folders import load
from tutorial_lib.pretrained.hub import E5, MBERT, MINILM
from tutorial_lib.progress import notice, progress
from tutorial_lib.recipes.findings import (
    answer_f1,
    bag_of_words,
    best_threshold,
    bootstrap,
    closest_sentence,
    likeliest_labels,
    look_up_tags,
    of_labels,
    worst,
)
from tutorial_lib.recipes.runner import Recipe, Report, Request
from tutorial_lib.text import Tokenizer, markers_of
from tutorial_lib.text.characters import ACCENTS, has_vowel_signs
from tutorial_lib.training import Size, Sizes
from tutorial_lib.training.metrics import entities, entity_f1, f1

SAMPLE, TOLERATED, TOO_MUCH = 300, 0.01, 0.1  # of texts, and shares that a vocabulary cannot spell
REMEDY = "--init bert-base-multilingual-cased spells most languages."
CLASSIFY = Sizes(
    quick=Size(12, 1e-4, 2, batch=8, model=E5, layers=2, length=64, examples=300, held_out=40),
    laptop=Size(200, 1e-4, 20, batch=16, model=E5, layers=12, length=128),
)  # fmt: skip
TAG = Sizes(
    quick=Size(10, 1e-4, 2, batch=8, model=MBERT, layers=1, examples=200, held_out=40),
    laptop=Size(130, 3e-4, 13, batch=16, model=MBERT, layers=6, frozen=3, held_out=1500),
)  # fmt: skip
SPAN = Sizes(
    quick=Size(4, 1e-4, 1, batch=4, model=MINILM, layers=2, length=96, examples=40, held_out=4),
    laptop=Size(100, 2e-4, 10, batch=8, model=MINILM, layers=6, length=96, held_out=500),
)  # fmt: skip


def _sample(texts: Sequence[str]) -> list[str]:
    return [text[:1000] for text in texts[:: 1 + len(texts) // SAMPLE]]


def _unknown_share(tokenizer: Tokenizer, texts: Sequence[str]) -> float:
    unknown = markers_of(tokenizer).unknown
    lost = [index == unknown for text in _sample(texts) for index in tokenizer.encode(text)]
    return fmean(lost or [0])


def accented_share(texts: Sequence[str]) -> float:
    found = (re.search(f"[{ACCENTS}]", unicodedata.normalize("NFD", t)) for t in _sample(texts))
    return fmean([bool(accent) for accent in found] or [0])


def encoder_for(
    request: Request, size: Size, texts: Sequence[str], targets: Sequence[str] = ()
) -> tuple[str, Any, Tokenizer]:
    """The user's choice or the scale's. But an English one is no use for texts it cannot spell."""
    model, tokenizer = load(name := request.init or size.model)
    if request.own and not request.init and name != MBERT:
        signs = fmean(map(has_vowel_signs, _sample([*texts, *targets])))
        unknown = _unknown_share(tokenizer, [*texts, *targets])
        if max(unknown, signs, accented_share(targets)) > TOO_MUCH:
            notice(f"{name} cannot spell these texts, so training starts from {MBERT}.")
            return MBERT, *load(MBERT)
    return name, model, tokenizer


def tell_of_unknowns(tokenizer: Tokenizer, texts: Sequence[str], what: str) -> None:
    if (share := _unknown_share(tokenizer, texts)) > TOLERATED:
        notice(f"This vocabulary cannot spell {share:.0%} of the {what}' tokens. {REMEDY}")


def tell_of_accents(tokenizer: Tokenizer, targets: Sequence[str]) -> None:
    if getattr(tokenizer, "lowercase", False) and (share := accented_share(targets)) > TOLERATED:
        notice(f"{share:.0%} of the targets have accents, which this vocabulary drops. {REMEDY}")


def set_dropout(model: torch.nn.Module, share: float) -> None:
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = share


class FineTuning(Recipe):
    def start(self, texts: Sequence[str], head: str, labels: list[str] | None = None) -> None:
        """From the scale's encoder or the user's own. A head that knows the labels is kept."""
        name, model, self.tokenizer = encoder_for(self.request, self.size, texts)
        knows_labels = set(labels or []) <= set(getattr(model, "labels", []))
        if adapter_for(model).head == head and knows_labels:
            labels = None
        torch.manual_seed(self.request.seed)
        self.model = model = with_head(model, head, labels, name)
        if not self.request.init:
            model.encoder = copy_for_training(model.encoder, self.size.layers, self.size.dropout)
            model.encoder.layers[: self.size.frozen].requires_grad_(False)
        model.encoder.embedding.requires_grad_(False)
        set_dropout(model, self.size.dropout)
        self.adapter = adapter_for(model, self.tokenizer, keep=self.request.keep)
        self.length = min(self.size.length, self.adapter.limit)

    @abstractmethod
    def labelled_rows(self) -> list[Example]:
        """The training set, as inputs with their labels."""

    def objective(self, folder: Path) -> tuple[Objective, float]:
        objective = Labelled(self.labelled_rows(), self.size.batch, self.request.seed)
        return objective, len(objective.batches)


class Classify(FineTuning):
    task, sizes, gpu_length = "classify", CLASSIFY, 256
    corpora = ["sentence_polarity", "rte", "movie_reviews", "semcor", "wordnet"]

    def columns(self) -> list[str]:
        return [self.request.text_column or "text", *filter(None, [self.request.pair_column])]

    def read(self) -> Splits[LabelledText]:
        request = self.request
        if request.own:
            columns = self.columns()[0], request.label_column, request.pair_column
            splits = own.labelled(request.own, *columns, request.encoding)
        elif request.data in ("semcor", "wordnet"):
            raise CourseError(
                f"The labels of {request.data} are for an ERNIE. Name one with --init."
            )
        elif request.data == "movie_reviews":
            splits = split_corpus(labelled.long_reviews(), LabelledText.both_texts, 199)  # a tenth
        else:
            splits = labelled.entailment() if request.data == "rte" else labelled.sentiment()
        return splits.first(self.size.examples, self.size.held_out)

    def build(self) -> None:
        labels = own.label_set([row.label for row in self.splits.train], self.request.data)
        self.start([row.both_texts() for row in self.splits.train], "sentence", labels)

    def rows(self, texts: Sequence[LabelledText], length: int) -> list[Framed]:
        return [self.adapter.row(length, row.text, row.second) for row in texts]

    def labelled_rows(self) -> list[Example]:
        train, length = self.splits.train, self.length
        longer = self.rows(train + self.splits.test, length + 1)
        if cut := sum(len(row.tokens) > length for row in longer):
            kept = f"{self.request.keep} {length} tokens"
            notice(f"{cut:,} texts are cut to their {kept}. --keep chooses the end.")
        answers = [[self.model.labels.index(row.label)] for row in train]
        return list(zip(self.rows(train, length), answers, strict=True))

    def score(self) -> Report:
        test = self.splits.test
        logits = torch.stack(outputs_for(self.model, self.rows(test, self.length)))
        chosen = likeliest_labels(self.model.labels, logits.softmax(dim=-1))
        texts, wanted = [row.both_texts().strip() for row in test], [row.label for row in test]
        return of_labels(texts, wanted, chosen, bag_of_words(self.splits.train, test))


class Tag(FineTuning):
    task, corpora, sizes = "tag", ["conll2002"], TAG

    def read(self) -> Splits[TaggedSentence]:
        request = self.request
        if request.own:
            columns = request.text_column or "text", request.label_column
            self.whole = own.tagged(request.own, *columns, request.encoding)
            return self.whole.first(None, self.size.held_out)
        self.whole = labelled.dutch_tags("entities")
        with_names = [sentence for sentence in self.whole.train if entities(sentence.tags)]
        return replace(self.whole, train=with_names).first(self.size.examples, self.size.held_out)

    def build(self) -> None:
        self.tags = own.label_set([t for s in self.whole.train for t in s.tags], self.request.data)
        self.start([], "token", self.tags)
        self.fitted = fitting_sentences(self.splits, self.tokenizer, self.adapter.limit - 2)

    def labelled_rows(self) -> list[Example]:
        examples = []
        for words, tags in self.fitted.train:
            subwords = subwords_of(self.tokenizer, words)
            labels = align_labels(subwords, list(map(self.model.labels.index, tags)))
            examples.append((frame_words(self.tokenizer, subwords), labels))
        return examples

    def score(self) -> Report:
        texts, wanted = zip(*self.fitted.test, strict=True)
        logits = word_logits(self.model, self.tokenizer, texts)
        chosen = [likeliest_labels(self.model.labels, x.float().softmax(dim=-1)) for x in logits]
        predicted = [[label for label, _ in sentence] for sentence in chosen]
        looked_up = look_up_tags(self.whole.train, texts)
        places = [_in_context(words, at) for words in texts for at in range(len(words))]
        report = of_labels(places, *(list(chain(*part)) for part in (wanted, chosen, looked_up)))

        # It is sentences that were drawn, and so it is sentences that are drawn again.
        pairs = list(zip(predicted, wanted, strict=True))
        counts = [(sum(map(eq, ours, tags)), len(tags)) for ours, tags in pairs]
        report.intervals["accuracy"] = bootstrap(counts, lambda c: 100 * c[0] / c[1])
        if all(label == "O" or label.startswith(("B-", "I-")) for label in self.tags):
            report.metrics["f1"] = entity_f1(predicted, wanted)
            report.baselines["f1"] = entity_f1(looked_up, wanted)
            found = [(set(entities(ours)), set(entities(tags))) for ours, tags in pairs]
            sizes = [(len(ours & theirs), len(ours), len(theirs)) for ours, theirs in found]
            report.intervals["f1"] = bootstrap(sizes, lambda means: f1(*means))
        return report


def _in_context(words: Sequence[str], at: int) -> str:
    return " ".join([*words[max(0, at - 5) : at], f"[{words[at]}]", *words[at + 1 : at + 6]])


def fitting_sentences(
    splits: Splits[TaggedSentence], tokenizer: Tokenizer, room: int
) -> Splits[TaggedSentence]:
    """Halve each sentence until its parts have at most `room` subwords, so no word is dropped."""

    def parts(words: list[str], tags: list[str]) -> list[TaggedSentence]:
        if sum(map(len, subwords_of(tokenizer, words))) <= room:
            return [TaggedSentence(words, tags)]
        if not (half := len(words) // 2):
            raise CourseError(f"The word {words[0][:40]!r} alone has more than {room} subwords.")
        return parts(words[:half], tags[:half]) + parts(words[half:], tags[half:])

    train, test = (list(chain(*starmap(parts, part))) for part in (splits.train, splits.test))
    if more := len(train) + len(test) - len(splits.train) - len(splits.test):
        notice(f"Sentences of over {room} subwords are cut in parts, which makes {more:,} more.")
    return Splits(train, splits.dev, test)


class Span(FineTuning):
    task, corpora, sizes = "span", ["xquad"], SPAN

    def read(self) -> Splits[Question]:
        request = self.request
        splits = own.questions(request.own, request.encoding) if request.own else labelled.xquad()
        return splits.first(self.size.examples, self.size.held_out)

    def build(self) -> None:
        self.start([question.passage for question in self.splits.train], "span")

    def labelled_rows(self) -> list[Example]:
        """The windows that hold an answer, and at most a third as many that do not."""
        half, examples = self.length // 2, []
        if cut := sum(len(self.tokenizer.encode(q.question)) > half for q in self.splits.train):
            notice(f"{cut:,} questions are cut to their first {half} tokens. No passage is.")
        for q in self.splits.train:
            end = q.start + len(q.answers[0]) if q.answers else q.start
            for window in windows_of(self.tokenizer, q.question, q.passage, self.length):
                examples.append((window.row, span_labels(window, q.start, end)))
        found = [example for example in examples if example[1] != [0, 0]]
        empty = [example for example in examples if example[1] == [0, 0]]
        return found + empty[:: 1 + 3 * len(empty) // max(1, len(found))]

    def score(self) -> Report:
        dev, test = self.splits.dev, self.splits.test
        self.model.threshold = None
        if not all(question.answers for question in dev):
            pairs = [(q.question, q.passage) for q in dev]
            found = list(starmap(self.adapter.best_answer, progress(pairs, "asking")))
            self.model.threshold = best_threshold(found, [q.answers for q in dev])
        said = [self.adapter.predict((q.question, q.passage)) for q in progress(test, "asking")]
        scores = [answer_f1([ours], [q.answers]) for ours, q in zip(said, test, strict=True)]
        closest = answer_f1(list(map(closest_sentence, test)), [q.answers for q in test])
        asked, firsts = [q.question for q in test], ["".join(q.answers[:1]) for q in test]
        mistakes = worst(scores, asked, firsts, said)
        report = Report({"f1": fmean(scores)}, {"f1": closest}, {"f1": bootstrap(scores)})
        return replace(report, mistakes=mistakes)
