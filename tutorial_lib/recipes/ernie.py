"""Lesson 14's pretraining and fine-tuning, on WordNet and SemCor or on a user's graph and text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tutorial_lib.core import Batch, Objective, device_of, evaluating
from tutorial_lib.data import own, semcor, wordnet
from tutorial_lib.data.graphs import graph_facts
from tutorial_lib.data.splits import Splits, split_documents
from tutorial_lib.data.tables import read_table
from tutorial_lib.errors import CourseError
from tutorial_lib.families import adapter_for, with_head
from tutorial_lib.files import digest
from tutorial_lib.models import inputs_of, start_from_frequencies
from tutorial_lib.models.ernie.model import (
    Ernie,
    Linked,
    MentionClassifier,
    from_bert,
    linked_row,
    probabilities,
)
from tutorial_lib.models.ernie.objective import (
    Denoising,
    ErniePretrainer,
    LabelledMentions,
    candidates_of,
    linked_sentences,
)
from tutorial_lib.pretrained.folders import load, saved_encoder
from tutorial_lib.pretrained.hub import CONFIG, MINILM
from tutorial_lib.progress import notice
from tutorial_lib.recipes.findings import commonest, likeliest_labels, of_labels
from tutorial_lib.recipes.finetuning import Classify
from tutorial_lib.recipes.runner import Preset, Recipe, Report, Request, load_a
from tutorial_lib.recipes.transe import entity_vectors, fact_columns
from tutorial_lib.text import NO_ENTITY, Linker, Marked, Tokenizer
from tutorial_lib.text.names import Names, tidied
from tutorial_lib.training import Size, Sizes, evaluate, frequency_loss, to_device

SIZES = Sizes(  # `examples` are documents, and `held_out` are batches
    quick=Size(4, 5e-4, 1, batch=8, model=MINILM, length=32, examples=4, held_out=1, aggregators=2),
    laptop=Size(160, 8e-4, 20, batch=16, model=MINILM, length=32, examples=90, held_out=25,
                aggregators=2),
)  # fmt: skip
TYPING = Sizes(
    quick=Size(4, 1e-3, 1, batch=8, examples=64, held_out=40),
    laptop=Size(250, 1e-3, 25, batch=16, examples=4000),
)  # fmt: skip
RELATIONS = Sizes(
    quick=Size(4, 1e-3, 1, batch=8, examples=64, held_out=24),
    laptop=Size(128, 1e-3, 12, batch=16),
)  # fmt: skip
# One pass over 4.5 billion subwords. The warm-up is ours.
BASE = Size(
    34_000, 5e-5, 3400, 32, length=256, held_out=25, model="bert-base-uncased", aggregators=6
)


def wordnet_knowledge(scale: str | None = None) -> tuple[Tensor, Linker]:
    """Vectors that were trained without the facts which relation classification asks about."""
    _, facts = semcor.related_nouns()
    return entity_vectors(facts, Names.of(facts), scale), wordnet.linker()


def freeze_below_aggregators(ernie: Ernie) -> None:
    ernie.embedding.requires_grad_(False)
    ernie.layers.requires_grad_(False)


def held_out_scores(
    model: ErniePretrainer, testing: Denoising, stream: Tensor, batches: int
) -> tuple[dict[str, float], dict[str, float]]:
    """The model's scores and the baselines', on masked tokens and on the corrupted entities."""
    torch.manual_seed(0)  # the same targets for every run
    drawn = [testing.batch(step) for step in range(batches)]
    words = torch.cat([batch["words"][batch["chosen"].unbind()] for batch in drawn])
    metrics = {"loss": evaluate(model, testing, drawn)["words"]}
    baselines = {"loss": frequency_loss(stream, words, testing.vocab_size)}
    right, by_chance = map(torch.cat, zip(*(_restored(model, b) for b in drawn), strict=True))
    if len(right):
        metrics["accuracy"] = 100 * float(right.float().mean())
        baselines["accuracy"] = 100 * float(by_chance.mean())
    return metrics, baselines


def _restored(model: ErniePretrainer, batch: Batch) -> tuple[Tensor, Tensor]:
    """For each corrupted entity, whether it is restored, and the chance that a guess would.

    Both choose among the candidates that no slot holds any more, so elimination gains neither.
    """
    batch = to_device(batch, device_of(model))
    originals = batch["originals"]
    (allowed, answers), corrupted = candidates_of(originals), batch["entities"] != originals
    with evaluating(model):
        logits = model.entity_logits(model.encoder(*inputs_of(batch), batch["entities"]), originals)
    missing = allowed & (originals[:, :, None] != batch["entities"][:, None, :]).all(dim=-1)
    choices = torch.where(missing.any(dim=1, keepdim=True), missing, allowed)
    chances = choices.gather(1, answers) / choices.sum(dim=1, keepdim=True)
    best = logits.masked_fill(~choices[:, None, :], -torch.inf).argmax(dim=-1)
    return (best == answers)[corrupted].cpu(), chances[corrupted].cpu()


class Denoise(Recipe):
    task, corpora, sizes = "ernie", ["semcor"], SIZES
    presets = {"ernie-base": Preset(BASE, 512)}
    most_epochs, fewest_steps = 10, 20

    def read(self) -> Splits:
        if self.request.own:
            return own.documents(self.request.own, self.request.text_column, self.request.encoding)
        return split_documents(semcor.unlabelled()[: self.size.examples], "SemCor")

    def knowledge(self) -> tuple[Tensor, Linker]:
        request = self.request
        if request.graph is None or request.graph == "wordnet":
            if request.names:
                raise CourseError("--names gives names to the entities of your own --graph.")
            return wordnet_knowledge(request.scale)
        if Path(request.graph, CONFIG).is_file():
            model, names = load_a("TransE", request.graph)
            return model.entities.weight.detach(), self.linker_for(names)
        facts = graph_facts(request.graph, request.encoding, fact_columns(request))
        linker = self.linker_for(names := Names.of(facts))  # first, so a mistake shows at once
        return entity_vectors(facts, names, request.scale), linker

    def linker_for(self, names: Names) -> Linker:
        file = self.request.names
        if names.entities[0].endswith(".n.01") and names.entities == wordnet.linker().entities:
            if file:
                raise CourseError(
                    f"{self.request.graph} holds WordNet, whose names are fixed. Drop --names."
                )
            return wordnet.linker()
        rows = read_table(Path(file), ["name", "entity"], self.request.encoding) if file else []
        try:
            return Linker.by_name(names.entities, [(name, tidied(e)) for _, (name, e) in rows])
        except CourseError as error:
            raise CourseError(f"{file}: {error}") from None

    def pretrainer(self, start: Any, name: str) -> Any:
        body = adapter_for(start.body).architecture
        if body == "Ernie":
            if self.request.graph or self.request.names:
                raise CourseError(f"{name} has its own graph. Leave out --graph and --names.")
            freeze_below_aggregators(start.body)
            return with_head(start.model, "denoising", None, name)
        if body != "Bert":
            raise CourseError(
                f"ERNIE starts from a BERT or an ERNIE, and {name} is a {start.architecture}."
            )
        vectors, linker = self.knowledge()
        torch.manual_seed(self.request.seed)
        aggregators = min(self.size.aggregators, (start.body.config.layers + 1) // 2)
        model = ErniePretrainer(from_bert(start.body, vectors, linker, aggregators))
        if start.fills_blanks:
            model.transform, model.norm = start.model.transform, start.model.norm
            model.bias.data[: len(start.model.bias)] = start.model.bias.data
        return model

    def build(self) -> None:
        loaded, self.tokenizer = load(name := self.request.init or self.size.model)
        self.model = self.pretrainer(start := adapter_for(loaded), name)
        linker = self.model.encoder.linker
        self.linked = self.splits.map(lambda text: linked_sentences(text, self.tokenizer, linker))
        slots = [slot for text in self.linked.train for sentence in text for slot in sentence]
        if not (found := [slot.entity for slot in slots if slot.entity != NO_ENTITY]):
            raise CourseError(
                f"No entity of the graph is named in {self.request.data or 'SemCor'}. If its "
                "entities are codes, give --names a table with the columns name and entity."
            )
        notice(f"Linked {len(found):,} mentions of {len(set(found)):,} entities.")
        self.stream = torch.tensor([slot.token for slot in slots])
        if not start.fills_blanks:
            start_from_frequencies(self.model, self.stream)

    def identity(self) -> dict[str, Any]:
        """Other facts about the same entities make another run too."""
        ernie = self.model.encoder
        vectors = ernie.vectors.weight.abs().sum(dim=1).tolist() if self.request.graph else []
        return {"graph": digest([ernie.linker.entities, ernie.linker.names, vectors])}

    def denoising(self, documents: Sequence) -> Denoising:
        config = self.model.encoder.config
        length = min(self.size.length, config.max_length)
        return Denoising(documents, self.tokenizer, config.entities, self.size.batch, length)

    def objective(self, folder: Path) -> tuple[Objective, float]:
        objective = self.denoising(self.linked.train)
        return objective, len(self.stream) / (objective.rows * objective.length)

    def score(self) -> Report:
        testing = self.denoising(self.linked.test)
        return Report(*held_out_scores(self.model, testing, self.stream, self.size.held_out or 1))


def rows_for(model: Any, tokenizer: Tokenizer, texts: Sequence[Marked]) -> list[Linked]:
    return [linked_row(text, tokenizer, model.encoder.linker, model.marks()) for text in texts]


def objective_for(
    model: MentionClassifier, tokenizer: Tokenizer, texts: Sequence[Marked], batch: int, seed: int
) -> LabelledMentions:
    labels = [[model.labels.index(text.label)] for text in texts]
    examples: list = list(zip(rows_for(model, tokenizer, texts), labels, strict=True))
    return LabelledMentions(examples, batch, seed)


class ClassifyMentions(Classify):
    """What `classify` does when it starts from an ERNIE."""

    task = "classify"

    @classmethod
    def suits(cls, request: Request) -> bool:
        return bool(request.init and saved_encoder(request.init) == "Ernie")

    def read(self) -> Splits[Any]:
        request = self.request
        if request.own:
            columns = self.columns()[0], request.label_column
            splits = own.mentions(request.own, *columns, request.encoding)
        elif request.data in (None, "semcor", "wordnet"):
            is_wordnet = request.data == "wordnet"
            splits = semcor.related_nouns()[0] if is_wordnet else semcor.typed_nouns()
        else:
            raise CourseError(
                f"{request.data} has no marked mentions, which an ERNIE's head needs."
            )
        self.count = len(splits.train[0].spans)
        self.sizes = TYPING if self.count == 1 else RELATIONS
        return splits.first(self.size.examples, self.size.held_out)

    def build(self) -> None:
        labels = own.label_set([text.label for text in self.splits.train], self.request.data)
        self.model, self.tokenizer = load(str(self.request.init))
        start = adapter_for(self.model)
        knows_labels = set(labels) <= set(getattr(self.model, "labels", []))
        if not knows_labels or getattr(self.model, "mentions", 0) != self.count:
            self.model = MentionClassifier(start.body, labels, self.count)
        freeze_below_aggregators(start.body)
        texts = self.splits.train + self.splits.test
        for text, row in zip(texts, rows_for(self.model, self.tokenizer, texts), strict=True):
            if len(row.tokens) > start.limit:
                raise CourseError(
                    f"{self.request.data}: the text about {text.mention(0)[:40]!r} has "
                    f"{len(row.tokens):,} tokens around its marks, and the limit is {start.limit}."
                )
        linked = [bool(start.body.linker.look_up(t.words[a:b])) for t in texts for a, b in t.spans]
        notice(f"The graph knows {sum(linked):,} of the {len(linked):,} marked mentions.")

    def objective(self, folder: Path) -> tuple[Objective, float]:
        train, batch = self.splits.train, self.size.batch
        objective = objective_for(self.model, self.tokenizer, train, batch, self.request.seed)
        return objective, len(train) / batch

    def score(self) -> Report:
        test, usual = self.splits.test, commonest(text.label for text in self.splits.train)
        which = range(self.count)
        rows = rows_for(self.model, self.tokenizer, test)
        chosen = likeliest_labels(self.model.labels, probabilities(self.model, rows))
        texts = [f"{' and '.join(map(t.mention, which))}: {' '.join(t.words)}" for t in test]
        return of_labels(texts, [text.label for text in test], chosen, [usual] * len(test))
