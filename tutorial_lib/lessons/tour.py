"""The ready-made model of lesson 00, which rewrites dates such as "3 May 1871" as 1871-05-03."""

import random
from datetime import date, timedelta

from tutorial_lib.core.hooks import AttentionRecord, record_attention
from tutorial_lib.models.transformer.model import Transformer, TransformerConfig
from tutorial_lib.models.transformer.objective import Translation, labels_of, teacher_forcing
from tutorial_lib.models.transformer.translate import greedy_translate
from tutorial_lib.text.bpe import BPE
from tutorial_lib.training.loop import Callback, Trainer
from tutorial_lib.training.metrics import evaluate, frequency_loss
from tutorial_lib.training.scales import size_of

# Spelled out, because strftime would follow the machine's language.
MONTHS = "January February March April May June July August September October November December"
FORMS = ("{day} {month} {year}", "{month} {day}, {year}", "{day} {month:.3} {year}")


def date_examples(count: int, seed: int = 0) -> list[tuple[str, str]]:
    """Different days between the years 1000 and 2999, each in one of three written forms."""
    draw, first = random.Random(seed), date(1000, 1, 1)
    offsets = draw.sample(range((date(3000, 1, 1) - first).days), count)

    def written(day: date) -> str:
        return draw.choice(FORMS).format(
            day=day.day, month=MONTHS.split()[day.month - 1], year=day.year
        )

    return [(written(day), day.isoformat()) for day in (first + timedelta(n) for n in offsets)]


class DateModel:
    """A one-layer Transformer that reads and writes one character at a time."""

    def __init__(self, examples: list[tuple[str, str]]) -> None:
        self.size = size = size_of("dates")
        self.tokenizer = BPE.train([], size.vocab_size)
        self.network = Transformer(size.config(TransformerConfig, size.vocab_size))
        self.objective = Translation(self._encoded(examples), 16 * size.batch, smoothing=0.0)

    def _encoded(self, examples: list[tuple[str, str]]) -> list[tuple[list[int], list[int]]]:
        return [(self.tokenizer.encode(text), self.tokenizer.encode(iso)) for text, iso in examples]

    def trainer(self, held_out: list[tuple[str, str]], curve: Callback) -> Trainer:
        size, batch = self.size, teacher_forcing(self._encoded(held_out))
        return Trainer(
            self.network,
            self.objective,
            size.plan(),
            held_out=lambda network: evaluate(network, self.objective, [batch]),
            callbacks=[curve],
        )

    def guessing_loss(self, held_out: list[tuple[str, str]]) -> float:
        """The loss of guessing each character by how common it is in the training answers."""
        seen, unseen = labels_of(self.objective.pairs), labels_of(self._encoded(held_out))
        return frequency_loss(seen, unseen, len(self.tokenizer))

    def rewrite(self, texts: list[str]) -> list[str]:
        outputs = greedy_translate(self.network, [self.tokenizer.encode(text) for text in texts])
        return [self.tokenizer.decode(ids) for ids in outputs]

    def attention(self, text: str) -> tuple[dict[str, AttentionRecord], list[str], list[str]]:
        """Where the model looks in `text` while it writes: the weights, queries and keys."""
        source = self.tokenizer.encode(text)
        [output] = greedy_translate(self.network, [source])
        batch = teacher_forcing([(source, output)])
        records = record_attention(self.network, batch["source"], batch["target"])
        layers = {"writer reads input": records["decoder.layers.0.cross_attention.sublayer"]}
        written = [self.tokenizer.decode([token]) for token in output]
        return layers, [*written, "end"], [*self.tokenizer.tokenize(text), "end"]
