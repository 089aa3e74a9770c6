"""Lesson 14's comparisons: ERNIE beside its controls, for several seeds and numbers of labels."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from tutorial_lib.core.objective import Batch, Loss
from tutorial_lib.data import mentions, semcor
from tutorial_lib.data.documents import split_documents
from tutorial_lib.models.bert.objective import start_from_frequencies
from tutorial_lib.models.ernie.heads import MentionClassifier
from tutorial_lib.models.ernie.model import Ernie, from_bert
from tutorial_lib.models.ernie.objective import (
    Denoising,
    ErniePretrainer,
    linked_sentences,
)
from tutorial_lib.pretrained.folders import load
from tutorial_lib.text.linking import Linker, Marked
from tutorial_lib.training.baselines import commonest, look_up_types
from tutorial_lib.training.loop import Plan, Trainer
from tutorial_lib.training.scales import Size, size_of
from tutorial_lib.training.schedules import triangle
from tutorial_lib.training.scores import accuracy
from tutorial_lib.training.tasks.ernie import wordnet_knowledge
from tutorial_lib.training.tasks.mentions import objective_for, predicted

MODELS = ("ERNIE", "no entities", "shuffled vectors", "no entity objective")
Scores = dict[str, float]


class WithoutEntityObjective(Denoising):
    """The entities are read, but never corrupted or predicted."""

    def batch(self, step: int) -> Batch:
        batch = super().batch(step)
        return batch | {"entities": batch["originals"]}

    def losses(self, model: ErniePretrainer, batch: Batch) -> dict[str, Loss]:
        return {k: loss for k, loss in super().losses(model, batch).items() if k != "entities"}


def _plan(size: Size, steps: int, seed: int) -> Plan:
    return Plan(steps, triangle(size.rate, min(size.warmup, 1 + steps // 10), steps), seed=seed)


class ErnieStudy:
    def __init__(self, scale: str | None = None) -> None:
        self.sizes = {task: size_of(task, scale) for task in ("ernie", "typing", "relations")}
        self.bert, self.tokenizer = load(self.sizes["ernie"].model, head="none")
        self.vectors, self.linker = wordnet_knowledge(scale)
        documents = semcor.unlabelled()[: self.sizes["ernie"].examples]
        self.documents = split_documents(documents, "SemCor").train
        typing, relations = self.sizes["typing"], self.sizes["relations"]
        self.nouns = mentions.typed_nouns().first(typing.examples, typing.held_out)
        self.pairs = mentions.related_nouns()[0].first(relations.examples, relations.held_out)
        self.counts = [len(self.nouns.train) // part for part in (16, 4, 1)]
        usual = commonest(text.label for text in self.nouns.train)
        self.lookup = look_up_types(self.nouns.test, usual)

    def parts(self, seed: int) -> Iterator[tuple[str, Callable[[], Scores]]]:
        yield from ((name, partial(self.with_text, name, seed)) for name in MODELS)
        yield "vectors alone", partial(self.without_text, seed)
        yield "look-up", self.without_learning

    def typing_scores(self, guesses: Sequence[str], count: int) -> Scores:
        """On all the nouns, and apart on those whose look-up is right and is wrong."""
        rows = zip(guesses, self.lookup, self.nouns.test, strict=True)
        cases = [(guess, text.label, looked == text.label) for guess, looked, text in rows]
        groups = {"": cases, " where the look-up is right": [c for c in cases if c[2]]}
        groups[" where the look-up is wrong"] = [case for case in cases if not case[2]]
        return {
            f"typing from {count}{where}": accuracy([c[0] for c in group], [c[1] for c in group])
            for where, group in groups.items()
            if group
        }

    def pretrained(self, name: str, seed: int) -> Ernie:
        size, vectors, linker = self.sizes["ernie"], self.vectors, self.linker
        if name == "no entities":
            linker = Linker(linker.entities, {})
        if name == "shuffled vectors":
            vectors = vectors[torch.randperm(len(vectors), generator=torch.manual_seed(seed))]
        torch.manual_seed(seed)
        model = ErniePretrainer(from_bert(self.bert, vectors, linker, size.layers))
        linked = [linked_sentences(document, self.tokenizer, linker) for document in self.documents]
        start_from_frequencies(model, torch.tensor([x.token for d in linked for s in d for x in s]))
        task = WithoutEntityObjective if name == "no entity objective" else Denoising
        objective = task(linked, self.tokenizer, len(vectors), size.batch, size.length)
        Trainer(model, objective, _plan(size, size.steps, seed), name=name).run()
        return model.encoder

    def fine_tuned(
        self, ernie: Ernie, texts: list[Marked], task: str, steps: int, seed: int, **way: bool
    ) -> MentionClassifier:
        torch.manual_seed(seed)
        labels, size = sorted({text.label for text in texts}), self.sizes[task]
        model = MentionClassifier(copy.deepcopy(ernie), labels, len(texts[0].spans), **way)
        objective = objective_for(model, self.tokenizer, texts, size.batch, seed)
        Trainer(model, objective, _plan(size, steps, seed)).run()
        return model

    def with_text(self, name: str, seed: int) -> Scores:
        ernie = self.pretrained(name, seed)
        scores: Scores = {}
        for count, part in zip(self.counts, (4, 2, 1), strict=True):  # fewer labels, more passes
            steps = max(1, self.sizes["typing"].steps // part)
            model = self.fine_tuned(ernie, self.nouns.train[:count], "typing", steps, seed)
            scores |= self.typing_scores(predicted(model, self.tokenizer, self.nouns.test), count)
        return scores | (self.ways_of_reading(ernie, seed) if name in MODELS[:2] else {})

    def ways_of_reading(self, ernie: Ernie, seed: int) -> Scores:
        runs = {
            "typing by marks and [CLS]": (self.nouns, "typing", {"pooled": False}),
            "relations by marks and [CLS]": (self.pairs, "relations", {"pooled": False}),
            "relations by pooling": (self.pairs, "relations", {"marked": False}),
        }
        scores = {}
        for name, (data, task, way) in runs.items():
            model = self.fine_tuned(ernie, data.train, task, self.sizes[task].steps, seed, **way)
            guesses = predicted(model, self.tokenizer, data.test)
            scores[name] = accuracy(guesses, [text.label for text in data.test])
        return scores

    def without_text(self, seed: int) -> Scores:
        """A small network that reads the linked concept's vector, and no word."""
        table = torch.cat([torch.zeros_like(self.vectors[:1]), self.vectors])
        scores: Scores = {}

        def vectors_of(texts: Sequence[Marked]) -> Tensor:
            ids = [self.linker.look_up(text.words[slice(*text.spans[0])]) for text in texts]
            return table[ids] * table.shape[1] ** 0.5  # entries of about 1

        for count in self.counts:
            torch.manual_seed(seed)
            texts = self.nouns.train[:count]
            labels = sorted({text.label for text in texts})
            wanted = torch.tensor([labels.index(text.label) for text in texts])
            network = _small_network(vectors_of(texts), wanted, len(labels))
            best = network(vectors_of(self.nouns.test)).argmax(dim=-1)
            scores |= self.typing_scores([labels[index] for index in best], count)
        return scores

    def without_learning(self) -> Scores:
        return {k: v for n in self.counts for k, v in self.typing_scores(self.lookup, n).items()}


def _small_network(inputs: Tensor, wanted: Tensor, labels: int) -> nn.Module:
    network = nn.Sequential(nn.Linear(inputs.shape[1], 512), nn.GELU(), nn.Linear(512, labels))
    optimizer = torch.optim.AdamW(network.parameters(), 1e-2, weight_decay=0.1)
    for _ in range(150):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(inputs), wanted).backward()
        optimizer.step()
    return network
