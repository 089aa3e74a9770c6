"""How good a result is: scores for text, simple baselines, and what a score leaves out."""

import math
import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from tutorial_lib.data.corpora import SentencePair
from tutorial_lib.data.readers import LabelledText, Question, TaggedSentence
from tutorial_lib.models.finetuning import Answer
from tutorial_lib.models.ranking import Distances
from tutorial_lib.recipes.runner import Report
from tutorial_lib.text.characters import ACCENT, WORD, spaced
from tutorial_lib.training.metrics import accuracy, f1, interval

_PUNCTUATION = (
    f"[{re.escape(string.punctuation)}।॥،؛؟、。「」『』《》（）！，：；？]"  # SQuAD's, and more
)


def _answer_words(text: str) -> Counter[str]:
    text = spaced(re.sub(_PUNCTUATION, "", text.lower()))
    return Counter(re.sub(r"\b(a|an|the)\b", " ", text).split())


def answer_f1(predicted: Sequence[str], wanted: Sequence[Sequence[str]]) -> float:
    """SQuAD's score: the F1 of shared words with the best reference. "" means no answer."""

    def overlap(ours: Counter[str], theirs: Counter[str]) -> float:
        return (
            100.0 if ours == theirs else f1((ours & theirs).total(), ours.total(), theirs.total())
        )

    scores = [
        max(overlap(_answer_words(ours), _answer_words(text)) for text in references or [""])
        for ours, references in zip(predicted, wanted, strict=True)
    ]
    return sum(scores) / len(scores)


def bleu(translations: Sequence[str], references: Sequence[str]) -> float:
    """Corpus BLEU from 0 to 100, with sacrebleu's defaults: case matters, 13a tokenisation."""
    import sacrebleu

    if len(translations) != len(references):
        raise ValueError(f"{len(translations)} translations for {len(references)} references.")
    ours, theirs = list(map(spaced, translations)), list(map(spaced, references))
    return sacrebleu.corpus_bleu(ours, [theirs], force=True).score


def _runs_of_words(text: str, n: int) -> Counter[tuple[str, ...]]:
    """The package rouge-score keeps only a to z and digits. This keeps every script."""
    bare = re.sub(ACCENT, "", unicodedata.normalize("NFD", text.casefold()))
    words = WORD.findall(bare.replace("_", " "))
    return Counter(tuple(words[at : at + n]) for at in range(len(words) - n + 1))


def rouge(outputs: Sequence[str], references: Sequence[str], kind: str = "rouge1") -> list[float]:
    """Each output's F1 from 0 to 100, without stemming. `kind` may also be "rouge2"."""
    if len(outputs) != len(references):
        raise ValueError(f"{len(outputs)} outputs for {len(references)} references.")
    if kind not in ("rouge1", "rouge2"):
        raise ValueError(f"There is rouge1 and rouge2, but no {kind!r}.")
    runs = partial(_runs_of_words, n=int(kind[-1]))
    pairs = zip(map(runs, outputs), map(runs, references), strict=True)
    return [200 * (a & b).total() / max(1, a.total() + b.total()) for a, b in pairs]


def words_of(text: str) -> set[str]:
    return set(WORD.findall(text.lower()))


def commonest(labels: Iterable[str]) -> str:
    return Counter(labels).most_common(1)[0][0]


def bag_of_words(train: Sequence[LabelledText], test: Sequence[LabelledText]) -> list[str]:
    """Naive Bayes: each known word votes, by how much commoner it is under one label."""
    sizes = Counter(row.label for row in train)
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in train:
        seen[row.label].update(words_of(row.both_texts()))
    known = set().union(*seen.values())
    totals = {label: seen[label].total() + max(1, len(known)) for label in sizes}

    def best(words: list[str]) -> str:
        def log_prob(label: str) -> float:  # adding 1 to each count makes nothing impossible
            votes = sum(math.log((seen[label][word] + 1) / totals[label]) for word in words)
            return math.log(sizes[label]) + votes

        return max(sorted(sizes), key=log_prob)

    return [best(sorted(words_of(row.both_texts()) & known)) for row in test]


def look_up_tags(train: Sequence[TaggedSentence], test: Sequence[list[str]]) -> list[list[str]]:
    """Each word's commonest tag in training, and the commonest tag of all for a new word."""
    seen = defaultdict(list)
    for sentence in train:
        for word, tag in zip(*sentence, strict=True):
            seen[word].append(tag)
    table = {word: commonest(tags) for word, tags in seen.items()}
    otherwise = commonest(tag for sentence in train for tag in sentence.tags)
    return [[table.get(word, otherwise) for word in words] for words in test]


def by_neighbour(train: Sequence[tuple[str, str]], test: Sequence[str]) -> list[str]:
    """The answer that most often went with each clue. A tie goes to the commonest of all."""
    together, usual = Counter(train), Counter(answer for _, answer in train).most_common()
    return [max(usual, key=lambda found: together[word, found[0]])[0] for word in test]


def closest_sentence(question: Question) -> str:
    """The sentence that shares the most words with the question, less those words."""
    asked = words_of(question.question)
    sentences = re.split(r"(?<=[.?!])\s+|(?<=[。！？।؟])", question.passage)
    closest = max(sentences, key=lambda sentence: len(words_of(sentence) & asked))
    return " ".join(word for word in spaced(closest).split() if not words_of(word) <= asked)


def by_popularity(train: Int[Tensor, "fact 3"], entities: int) -> Distances:
    """A baseline that prefers the entities which stand most often at that end of the relation."""

    def distances(facts: Tensor, end: int) -> Tensor:
        relations, rows = facts[:, 1].unique(return_inverse=True)
        ends = [train[train[:, 1] == relation, end] for relation in relations]
        return -torch.stack([found.bincount(minlength=entities) for found in ends]).float()[rows]

    return distances


def lead(sources: Sequence[str], words: int) -> list[str]:
    """A summary that is just the first so many words."""
    return [" ".join(spaced(source).split()[:words]) for source in sources]


def best_lead(pairs: Sequence[SentencePair]) -> int:
    """The number of words with which `lead` gets its best ROUGE-1."""
    sources, references = zip(*pairs, strict=True)
    choices = (1, 2, 4, 6, 8, 10, 12, 14, 16, 20, 30, 50)
    return max(choices, key=lambda words: sum(rouge(lead(sources, words), references)))


RESAMPLES, MISTAKES, LONGEST = 1000, 20, 300


def bootstrap(cases: Any, score: Callable[[Any], float] = float) -> list[float]:
    """The 95% interval of `score(mean of the cases)`, over test sets drawn again from this one."""
    values, rng = np.asarray(cases, dtype=float), np.random.default_rng(0)
    draws = (rng.integers(len(values), size=len(values)) for _ in range(RESAMPLES))
    return np.percentile([score(values[d].mean(axis=0)) for d in draws], [2.5, 97.5]).tolist()


def _mistake(text: str, wanted: str, predicted: str, **measure: float) -> dict[str, Any]:
    texts = {"text": text, "wanted": wanted, "predicted": predicted}
    return {name: value[:LONGEST] for name, value in texts.items()} | measure


def of_labels(
    texts: Sequence[str],
    wanted: Sequence[str],
    chosen: Sequence[tuple[str, float]],
    guessed: Sequence[str],
) -> Report:
    """`chosen` has each label with its probability, and `guessed` has the baseline's labels."""
    predicted = [label for label, _ in chosen]
    pairs = Counter(zip(wanted, predicted, strict=True))
    asked, said = Counter(wanted), Counter(predicted)
    labels = sorted(asked | said, key=lambda label: (-asked[label], label))
    classes = {
        label: {
            "precision": 100 * pairs[label, label] / said[label] if said[label] else None,
            "recall": 100 * pairs[label, label] / asked[label] if asked[label] else None,
            "count": asked[label],
        }
        for label in labels
    }
    rows = dict.fromkeys(zip(texts, wanted, chosen, strict=True))
    wrong = [_mistake(t, w, label, probability=p) for t, w, (label, p) in rows if label != w]
    return Report(
        {"accuracy": (score := accuracy(predicted, wanted))},
        {"accuracy": accuracy(guessed, wanted)},
        {"accuracy": list(interval(score, len(set(texts))))},  # copies of a text are one case
        classes,
        {a: {b: pairs[a, b] for b in labels if pairs[a, b]} for a in labels},
        sorted(wrong, key=lambda mistake: -mistake["probability"])[:MISTAKES],  # the surest
    )


def worst(scores: Sequence[float], *texts_wanted_written: Sequence[str]) -> list[dict[str, Any]]:
    """For a metric that gives each text a score from 0 to 100."""
    rows = sorted(zip(scores, *texts_wanted_written, strict=True))[:MISTAKES]
    return [_mistake(*texts, score=score) for score, *texts in rows if score < 99.99]


def bleu_by_sentence(
    outputs: Sequence[str], references: Sequence[str]
) -> tuple[list[float], list[float]]:
    """Each sentence's score, and an interval for the whole, which comes from its n-gram counts."""
    from sacrebleu import BLEU

    scorer, pairs = BLEU(effective_order=True), zip(outputs, references, strict=True)
    each = [scorer.sentence_score(spaced(output), [spaced(wanted)]) for output, wanted in pairs]

    def corpus_bleu(means: Any) -> float:
        sums = (means * len(each)).round().astype(int).tolist()
        return BLEU.compute_bleu(sums[:4], sums[4:8], sums[8], sums[9], "exp").score

    counts = [[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in each]
    return [s.score for s in each], bootstrap(counts, corpus_bleu)


def likeliest_labels(labels: Sequence[str], probabilities: Tensor) -> list[tuple[str, float]]:
    """For each row, the label and its probability."""
    return [(labels[row.argmax()], float(row.max())) for row in probabilities]


def best_threshold(answers: Sequence[Answer], wanted: Sequence[Sequence[str]]) -> float:
    """The margin that an answer should have to exceed, for the highest F1 on these questions."""

    def score(threshold: float) -> float:
        return answer_f1([a.text if a.margin > threshold else "" for a in answers], wanted)

    margins = sorted(a.margin for a in answers)
    return max([margins[0] - 1, *margins[:: 1 + len(margins) // 200]], key=score)
