"""Lesson 14: its sizes, `course study ernie`, figures and checks."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tutorial_lib.checks import add_part, floats
from tutorial_lib.data import semcor, wordnet
from tutorial_lib.data.splits import split_documents
from tutorial_lib.models import start_from_frequencies
from tutorial_lib.models.ernie.model import (
    Aggregator,
    Ernie,
    ErnieConfig,
    Fusion,
    MentionClassifier,
    align,
    from_bert,
    probabilities,
)
from tutorial_lib.models.ernie.objective import (
    Denoising,
    ErniePretrainer,
    corrupt_entities,
    denoising_losses,
    linked_sentences,
)
from tutorial_lib.pretrained.folders import load
from tutorial_lib.recipes.ernie import TYPING, Denoise, objective_for, rows_for, wordnet_knowledge
from tutorial_lib.text import NO_ENTITY, Linker, Marked, Mention
from tutorial_lib.training import Size, Sizes, Trainer, accuracy
from tutorial_lib.viz import style
from tutorial_lib.viz.boxes import Canvas, Cell, box_rows
from tutorial_lib.viz.style import BLUE, GREEN, GREY, ORANGE, PURPLE, Picture

_GRAPH = Size(400, 0.02, 10, batch=2048, d_model=64)
_SMALL = Size(600, 5e-3, 30, batch=32, d_model=64, layers=1, weight_decay=1.0, muon=True)
_USES = Size(60, 1e-3, 6, batch=16)
WORLD_GRAPH = Sizes(replace(_GRAPH, steps=5, warmup=1), _GRAPH)  # the generated world's TransE
WORLD = Sizes(replace(_SMALL, steps=5, warmup=1), _SMALL)  # and its ERNIEs
USES = Sizes(replace(_USES, steps=2, warmup=0), _USES)  # what one does with a thing


def look_up_types(texts: Sequence[Marked], otherwise: str) -> list[str]:
    """The type that WordNet gives to each mention's linked concept. Nothing is learned."""
    linker, concepts = wordnet.linker(), wordnet.nouns().concepts
    ids = [linker.look_up(text.words[slice(*text.spans[0])]) for text in texts]
    return [otherwise if i == NO_ENTITY else concepts[linker.name(i)].type for i in ids]


class ErnieStudy:
    """Typing from few labels and from many. Every fine-tuning gets the same number of steps."""

    name = "ernie"
    tables = {"ernie": Denoise.sizes, "typing": TYPING}

    def __init__(self, scale: str | None = None) -> None:
        self.sizes = {name: sizes.current(scale) for name, sizes in self.tables.items()}
        self.bert, self.tokenizer = load(self.sizes["ernie"].model, head="none")
        self.vectors, self.linker = wordnet_knowledge(scale)
        documents = semcor.unlabelled()[: self.sizes["ernie"].examples]
        self.documents = split_documents(documents, "SemCor").train
        typing = self.sizes["typing"]
        self.nouns = semcor.typed_nouns().first(typing.examples, typing.held_out)

    def parts(self, seed: int) -> Iterator[tuple[str, Callable[[], dict[str, float]]]]:
        yield "ERNIE", partial(self.scores, self.linker, seed)
        yield "no entities", partial(self.scores, Linker(self.linker.entities, {}), seed)

    def scores(self, linker: Linker, seed: int) -> dict[str, float]:
        ernie, counts = (
            self.pretrained(linker, seed),
            [len(self.nouns.train) // n for n in (16, 4, 1)],
        )
        return {f"typing from {n}": self.typing(ernie, self.nouns.train[:n], seed) for n in counts}

    def pretrained(self, linker: Linker, seed: int) -> Ernie:
        size = self.sizes["ernie"]
        torch.manual_seed(seed)
        model = ErniePretrainer(from_bert(self.bert, self.vectors, linker, size.aggregators))
        linked = [linked_sentences(document, self.tokenizer, linker) for document in self.documents]
        start_from_frequencies(model, torch.tensor([x.token for d in linked for s in d for x in s]))
        objective = Denoising(linked, self.tokenizer, len(self.vectors), size.batch, size.length)
        Trainer(model, objective, size.plan(seed)).run()
        return model.encoder

    def typing(self, ernie: Ernie, texts: list[Marked], seed: int) -> float:
        torch.manual_seed(seed)
        size, test = self.sizes["typing"], self.nouns.test
        model = MentionClassifier(copy.deepcopy(ernie), sorted({text.label for text in texts}), 1)
        objective = objective_for(model, self.tokenizer, texts, size.batch, seed)
        Trainer(model, objective, size.plan(seed)).run()
        best = probabilities(model, rows_for(model, self.tokenizer, test)).argmax(dim=-1)
        return accuracy([model.labels[index] for index in best], [text.label for text in test])


def draw_entity_slots(tokens: Sequence[str], rows: Mapping[str, Sequence[str]]) -> Picture:
    """Rows of entities beneath their tokens. "" is an empty slot."""
    drawn, described = [("token", [Cell(token, PURPLE) for token in tokens])], []
    for name, row in rows.items():
        drawn.append((name, [Cell(entity, GREEN if entity else style.PALE) for entity in row]))
        filled = [f"{token} has {e}" for token, e in zip(tokens, row, strict=True) if e]
        described.append(f"{name}: {', '.join(filled) or 'none'}")
    return box_rows(drawn, "; ".join(described) + ".")


def draw_ernie() -> Picture:
    """The T-Encoder in grey, under one aggregator whose new parts are in colour."""
    canvas = Canvas()
    canvas.box(1.35, 2.05, "", GREY, 5.2, 1.5, strength=0.05)
    canvas.text(4.05, 2.05, "one aggregator.\nA stack of them\nis the K-Encoder", ha="left")
    fusion = canvas.box(1.35, 2.42, "fusion: one feed-forward layer for both", ORANGE, 4.9)

    def side(x: float, name: str, below: str, letter: str, onward: str, *colours: str) -> None:
        first = canvas.box(x, 0, name, colours[0], 2.2)
        second = canvas.box(x, 0.72, below, colours[1], 2.2, 0.5)
        third = canvas.box(x, 1.65, f"self-attention among {name}", colours[2], 2.2)
        stream = GREEN if name == "entities" else BLUE
        canvas.chain(first, second, third, colour=stream)
        canvas.arrow(third.top, (x, fusion.bottom[1]), colour=stream)
        canvas.arrow((x, fusion.top[1]), (x, 3.05), colour=stream)
        canvas.text(x + 0.15, 1.13, letter, style="italic")
        canvas.text(x, 3.18, f"to the next aggregator{onward}")

    side(0, "tokens", "T-Encoder:\nBERT's lower layers", "w", ", or a head", PURPLE, GREY, GREY)
    side(2.7, "entities", "look up TransE's\nvectors (frozen)", "e", "", GREEN, GREEN, ORANGE)
    return canvas.finish(
        "Tokens pass through BERT's lower layers, and entities through a table of vectors. In each "
        "aggregator the two have separate self-attentions, and then meet in the fusion layer."
    )


TINY = ErnieConfig(11, 12, 3, 10, layers=1, max_length=7, dropout=0.25, norm_eps=0.1,
                   aggregators=2, entities=9, d_entity=6, entity_heads=2)  # fmt: skip
TOKENS = torch.tensor([[2, 5, 9, 7, 3], [2, 8, 4, 3, 0], [2, 6, 10, 5, 3]])
ENTITIES = torch.tensor([[0, 4, 7, 4, 0], [0, 9, 2, 0, 0], [0, 0, 0, 0, 0]])
SEGMENTS, REAL = torch.tensor([[0, 0, 0, 1, 1]] * 3), (TOKENS != 0)[:, None, :]


def _slots(answer: Callable, *case: list) -> list:
    return [[(slot.token, slot.entity, slot.role) for slot in word] for word in answer(*case)]


def _fused_and_fresh(fusion: Any, w: Tensor, e: Tensor) -> dict:
    new = type(fusion)(replace(TINY, d_entity=100, d_ff=50)).entity_expand
    start = {
        "entity_expand's weights start at a size of 0.1": 0.09 < new.weight.std().item() < 0.11,
        "entity_expand's bias starts at 0": not new.bias.any(),
    }
    return dict(zip("we", fusion(w, e), strict=True)) | start


def _encoded(model: Any, tokens: Tensor, named: dict) -> Tensor:
    nn.init.zeros_(model.vectors.weight[NO_ENTITY])  # as `from_bert` leaves it
    return model(tokens, **named)


def _corruption_cases() -> list[tuple]:
    entities = torch.tensor([7, 7, 7, 7, 7, 7, 0, 0])
    luck = torch.tensor([0.045, 0.055, 0.17, 0.195, 0.205, 0.9, 0.02, 0.1])
    case = entities, luck, torch.arange(20, 28)
    return [case, tuple(tensor.flip(0).view(2, 4) for tensor in case)]


def _entity_chances(model: Any, states: Tensor, originals: Tensor) -> Tensor:
    """After a softmax, all very low scores are alike. A text without entities is never scored."""
    return model.entity_logits(states, originals)[originals.any(dim=1)].softmax(dim=-1)


def _denoising_cases() -> list[tuple]:
    model, chosen = ErniePretrainer(Ernie(TINY)), TOKENS > 7
    batch = {"tokens": TOKENS.masked_fill(chosen, 1), "segments": SEGMENTS, "mask": REAL}
    batch |= {"words": TOKENS, "chosen": chosen.nonzero().T, "follows": torch.tensor([1, 0, 0])}
    return [
        (model, batch | {"entities": e * (TOKENS != 5), "originals": e, "aligned": e.nonzero().T})
        for e in (ENTITIES, 0 * ENTITIES)
    ]


def _totals(answer: Callable, *case: Any) -> dict:
    return {name: (loss.total, loss.count) for name, loss in answer(*case).items()}


part = add_part(
    align,
    lambda: [
        ([[5, 6], [7], [8]], [Mention(1, 3, 31)]),
        ([[5, 6], [7], [8, 9, 10], [11]], [Mention(2, 4, 44), Mention(0, 1, 31)]),
        ([[5, 6], [7]], []),
    ],
    use=_slots,
)
FIRST = "words[start][0] = LinkedToken(subwords[start][0], entity)"
part.mistakes = {
    "Every word of the mention has the entity. Only the first should.": (
        FIRST, "for w in words[start:_]: w[0] = w[0]._replace(entity=entity)"),
    "Every subword of the first word has the entity. Only the first subword should.": (
        FIRST, "words[start] = [LinkedToken(token, entity) for token in subwords[start]]"),
    "The entity belongs to the mention's first word, not its last.": ("[start]", "[_ - 1]"),
    "Keep one list for each word.": ("return words", "return sum(words, [])"),
}  # fmt: skip

part = add_part(
    Fusion,
    lambda: [(floats(2, 3, 12), floats(2, 3, 6))],
    build=lambda: (TINY,),
    use=_fused_and_fresh,
)
part.mistakes = {
    "Add each input to what comes out for it: the residual connections are missing.": (
        "(w + ", "(", "(e + ", "("),
    "The GELU is missing.": ("nn.functional.gelu", ""),
    "Add the two before the GELU. Apart, neither could change what the other means.": (
        "(w) + self.entity_expand", "(w)) + nn.functional.gelu(self.entity_expand"),
    "Give both layer norms `config.norm_eps`.": (", config.norm_eps", ""),
    "The bias of `entity_expand` has to start at 0.": ("nn.init.zeros_", ""),
    "The weights of `entity_expand` start from a normal distribution with `std=0.1`.": (
        "nn.init.normal_", "# "),
    "Set the starting weights and bias of `entity_expand`.": ("nn.init.", "# "),
    "The entities' norm needs `config.norm_eps` too.": ("d_entity, config.norm_eps", "d_entity"),
}  # fmt: skip

part = add_part(
    Aggregator,
    lambda: [(floats(3, 5, 12), floats(3, 5, 6), mask, ENTITIES != 0) for mask in (None, REAL)],
    build=lambda: (TINY,),
    use=lambda layer, w, e, mask, held: layer(w, e, mask, held=held),
)
part.mistakes = {
    "Set the empty slots to zero before the fusion.": (" * held[:, :, None]", ""),
    "Attention fills the empty slots again, so set them to zero after it, not before.": (
        " * held[:, :, None]", "", "attention(e,", "attention(e * held[:, :, None],"),
    "The entities attend under `entity_mask(held)`.": ("entity_mask(held)", "mask"),
    "The tokens' mask is not passed on.": ("mask=mask", "mask=None"),
    "The entities' attention has `config.entity_heads` heads.": (".entity_heads", ".heads"),
    "Set `norm.eps` of both attentions to `config.norm_eps`.": ("config.norm_eps", "1e-5"),
    "You zero the slots that hold an entity. Zero the others.": ("* held[", "* ~held["),
}  # fmt: skip

part = add_part(
    Ernie,
    lambda: [
        (TOKENS, {"entities": ENTITIES}),
        (TOKENS, {"segments": SEGMENTS, "mask": REAL, "entities": ENTITIES}),
        (TOKENS, {}),
    ],
    build=lambda: (TINY,),
    use=_encoded,
    needs=["config", "linker"],
)
part.mistakes = {
    "Each aggregator reads the `e` that the one before it returned.": ("w, e =", "w, _ ="),
    "`held` is True where there is an entity.": ("!= NO_ENTITY", "== NO_ENTITY"),
    "The T-Encoder needs the segments and the mask too.": ("(tokens, segments, mask)", "(tokens)"),
    "The aggregators need the mask too.": ("(w, e, mask,", "(w, e, None,"),
    "Without entities the aggregators still run, since they are BERT's upper layers.": (
        "in self.aggregators:", "in self.aggregators if entities.any() else []:"),
    "The T-Encoder needs the mask too.": ("(tokens, segments, mask)", "(tokens, segments)"),
}  # fmt: skip

part = add_part(corrupt_entities, _corruption_cases)
part.mistakes = {
    "An empty slot got a random entity. Only a slot that holds one is corrupted.": (
        "(entities != NO_ENTITY) & ", ""),
    "Only 10% are removed. The 15% come after the 5%, so they reach up to 0.2.": ("0.2", "0.15"),
    "The lowest 5% are replaced, and the next 15% removed, not the other way round.": (
        "random_entities, NO_ENTITY", "NO_ENTITY, random_entities"),
}  # fmt: skip

part = add_part(
    ErniePretrainer,
    lambda: [(floats(3, 5, 12), ENTITIES)],
    build=lambda: (Ernie(TINY),),
    use=_entity_chances,
)
part.mistakes = {
    "The candidates are the last axis. You rule out tokens instead.": ("None, :]", ":, None]"),
    "The mask is inverted. Rule out the slots that are not candidates.": ("~allowed", "allowed"),
    "A score of 0 still gets some probability. Make it very low.": (
        "torch.finfo(scores.dtype).min", "0"),
    "An entity that occurs twice is a candidate only once. Use `candidates_of`.": (
        "candidates_of(originals)", "originals != NO_ENTITY, None"),
    "Rows are tokens and columns are candidates. Yours are swapped.": ("scores.m", "scores.mT.m"),
}  # fmt: skip

part = add_part(denoising_losses, _denoising_cases, use=_totals)
part.mistakes = {
    "The encoder reads the original entities, which are the answers.": (
        'batch["entities"]', 'batch["originals"]'),
    "The candidates and the answers come from the entities before corruption.": (
        'batch["originals"]', 'batch["entities"]'),
    "The labels are the words before corruption.": ('batch["words"]', 'batch["tokens"]'),
    "An entity's label is a slot, which `candidates_of` gives, and not its id.": (
        "answers[aligned]", "originals[aligned]"),
    "The encoder is not given the entities.": (', batch["entities"]', ""),
    "The encoder is not given the mask.": ('batch["mask"]', "None"),
}  # fmt: skip
