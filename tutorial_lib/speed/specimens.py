"""Every model of the course with every objective, on random data, at any size."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tutorial_lib.core.objective import Batch, Loss, Objective
from tutorial_lib.models import contest, gpt, heads, transe
from tutorial_lib.models.bert import objective as bert
from tutorial_lib.models.bert.inputs import frame
from tutorial_lib.models.bert.model import Bert, BertConfig, MaskedLM
from tutorial_lib.models.ernie.heads import LabelledMentions, MentionClassifier
from tutorial_lib.models.ernie.inputs import Slot, framed
from tutorial_lib.models.ernie.model import Ernie, ErnieConfig
from tutorial_lib.models.ernie.objective import Denoising, ErniePretrainer
from tutorial_lib.models.finetuning import Labelled
from tutorial_lib.models.near_misses import WithNearMisses
from tutorial_lib.models.transformer.model import Transformer, TransformerConfig
from tutorial_lib.models.transformer.objective import Translation
from tutorial_lib.models.unilm.model import PseudoMaskedLM, UniLM
from tutorial_lib.models.unilm.objective import PseudoMasked
from tutorial_lib.models.unilm.seq2seq import Writing
from tutorial_lib.models.xlnet.model import PermutationLM, XLNet
from tutorial_lib.models.xlnet.objective import PermutedWords, RunningText
from tutorial_lib.models.xlnet.streams import XLNetConfig
from tutorial_lib.text.markers import Markers, markers_of
from tutorial_lib.text.vocabulary import MARKERS
from tutorial_lib.text.wordpiece import WordPiece

Specimen = tuple[nn.Module, Objective]


@dataclass(frozen=True)
class Shape:
    """Of a model and its batches. The defaults are the benchmark's."""

    vocab_size: int = 8000
    d_model: int = 256
    heads: int = 4
    d_ff: int = 1024
    layers: int = 4
    dropout: float = 0.0
    rows: int = 32
    length: int = 64

    def config(self, kind: type, **more: Any) -> Any:
        sizes = {key: n for key, n in asdict(self).items() if key not in ("rows", "length")}
        return kind(**sizes | more)

    def tokenizer(self) -> WordPiece:
        return WordPiece([*MARKERS, *map(str, range(len(MARKERS), self.vocab_size))], True)

    def markers(self) -> Markers:
        return markers_of(self.tokenizer())

    def tokens(self, *axes: int) -> Tensor:
        return torch.randint(len(MARKERS), self.vocab_size, axes or (100 * self.length,))

    def texts(self, longest: int) -> list[list[int]]:
        """Enough for ten batches, from half of `longest` to all of it."""
        lengths = torch.randint(longest // 2, longest + 1, (10 * self.rows,)).tolist()
        return [self.tokens(length).tolist() for length in lengths]


class Prepared(Objective):
    """Another objective's loss, on batches that were made beforehand."""

    def __init__(self, inner: Objective, *batches: Batch) -> None:
        self.inner, self.batches = inner, batches

    def batch(self, step: int) -> Batch:
        return self.batches[step % len(self.batches)]

    def losses(self, model: Any, batch: Batch) -> dict[str, Loss]:
        return self.inner.losses(model, batch)


def _bert(shape: Shape, kind: type = Bert) -> Any:
    return kind(shape.config(BertConfig, max_length=shape.length))


def _xlnet(shape: Shape) -> Any:
    return XLNet(shape.config(XLNetConfig))


def _ernie(shape: Shape) -> Ernie:
    below = shape.layers // 2
    sizes = {"layers": below, "aggregators": shape.layers - below, "entities": shape.vocab_size}
    return Ernie(shape.config(ErnieConfig, **sizes))


def _with_entities(text: list[int]) -> list[Slot]:
    """Every fourth token has an entity, and the first is the mention to be labelled."""
    return [Slot(token, 0 if at % 4 else token, int(at == 0)) for at, token in enumerate(text)]


def translation(shape: Shape) -> Specimen:
    pairs = [(text, text[::-1]) for text in shape.texts(shape.length - 1)]
    model = Transformer(shape.config(TransformerConfig))
    return model, Translation(pairs, shape.rows * shape.length, smoothing=0.1)


def next_token(shape: Shape) -> Specimen:
    model = gpt.GPT(shape.config(gpt.GPTConfig, max_length=shape.length))
    return model, gpt.NextToken(shape.tokens(), shape.rows, shape.length)


def masked_words(shape: Shape) -> tuple[MaskedLM, bert.MaskedWords]:
    sizes = shape.rows * shape.length, shape.length - 2, 0.15
    return MaskedLM(_bert(shape)), bert.MaskedWords(shape.tokens(), shape.tokenizer(), *sizes)


def widening_view(shape: Shape) -> Specimen:
    model, objective = masked_words(shape)
    return model, bert.WideningView(objective, steps_per_widening=100)


def permuted_words(shape: Shape) -> Specimen:
    sizes = shape.rows, shape.length, shape.length // 6
    return PermutationLM(_xlnet(shape)), PermutedWords(shape.tokens(), *sizes)


def running_text(shape: Shape) -> Specimen:
    sizes = shape.rows, shape.length, shape.length // 6, shape.length
    return PermutationLM(_xlnet(shape)), RunningText(shape.tokens(), *sizes)


def denoising(shape: Shape) -> Specimen:
    documents = [list(map(_with_entities, shape.texts(shape.length // 2))) for _ in range(2)]
    sizes = shape.vocab_size, shape.rows, shape.length
    return ErniePretrainer(_ernie(shape)), Denoising(documents, shape.tokenizer(), *sizes)


def pseudo_masked(shape: Shape) -> Specimen:
    objective = PseudoMasked(shape.tokens(), shape.tokenizer(), shape.rows, shape.length - 3)
    return PseudoMaskedLM(_bert(shape, UniLM)), objective


def writing(shape: Shape) -> Specimen:
    pairs = [(text, text[: len(text) // 3]) for text in shape.texts(shape.length // 2)]
    return PseudoMaskedLM(_bert(shape, UniLM)), Writing(pairs, shape.markers(), shape.rows, 0.1)


def contestant(shape: Shape) -> Specimen:
    windows, ids = shape.tokens(100, shape.length), (shape.markers().mask, shape.vocab_size)
    objective = contest.Contestant(contest.pseudo_masked, windows, shape.rows, ids, widening=100)
    return PseudoMaskedLM(_bert(shape, UniLM)), objective


def _labelled(shape: Shape, labels: Callable[[list[int]], list[int]]) -> Labelled:
    markers = shape.markers()
    rows = [frame(markers, text) for text in shape.texts(shape.length - 2)]
    return Labelled([(row, labels(row.tokens)) for row in rows], shape.rows)


def sentence_labels(shape: Shape) -> Specimen:
    return heads.SentenceClassifier(_bert(shape), "ab"), _labelled(shape, lambda t: [t[1] % 2])


def token_labels(shape: Shape) -> Specimen:
    return heads.Tagger(_xlnet(shape), "ab"), _labelled(shape, lambda ids: [i % 2 for i in ids])


def spans(shape: Shape) -> Specimen:
    return heads.SpanFinder(_bert(shape, UniLM)), _labelled(shape, lambda ids: [1, len(ids) - 2])


def mention_labels(shape: Shape) -> Specimen:
    markers, texts = shape.markers(), shape.texts(shape.length - 2)
    examples: list = [(framed(markers, _with_entities(text)), [text[0] % 2]) for text in texts]
    return MentionClassifier(_ernie(shape), "ab", 1), LabelledMentions(examples, shape.rows)


def true_and_false(shape: Shape, kind: type = transe.TrueAndFalse) -> Specimen:
    model = transe.TransE(transe.TransEConfig(shape.vocab_size, shape.vocab_size, shape.d_model))
    facts = shape.tokens(shape.vocab_size, 3)
    return model, kind(facts, shape.vocab_size, shape.rows * shape.length, margin=1.0)


def near_misses(shape: Shape) -> Specimen:
    return true_and_false(shape, WithNearMisses)


SPECIMENS: dict[str, Callable[[Shape], Specimen]] = {
    make.__name__: make
    for make in (
        translation,
        next_token,
        masked_words,
        widening_view,
        permuted_words,
        running_text,
        denoising,
        pseudo_masked,
        writing,
        contestant,
        sentence_labels,
        token_labels,
        spans,
        mention_labels,
        true_and_false,
        near_misses,
    )
}
