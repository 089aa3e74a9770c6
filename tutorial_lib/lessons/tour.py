"""Lesson 00: a ready-made model that rewrites dates such as "3 May 1871" as 1871-05-03."""

import random
from datetime import date, timedelta
from itertools import product

import torch

from tutorial_lib.checks import add_exercise
from tutorial_lib.core.hooks import AttentionRecord, record_attention
from tutorial_lib.models import TransformerConfig, teacher_forcing
from tutorial_lib.models.transformer import Transformer, Translation, greedy_translate, labels_of
from tutorial_lib.text import BPE
from tutorial_lib.training import Callback, Size, Sizes, Trainer, evaluate, frequency_loss
from tutorial_lib.viz.boxes import Canvas
from tutorial_lib.viz.style import BLUE, GREY, Picture

SIZES = Sizes(
    quick=Size(20, 5e-3, 10, batch=32, d_model=48, layers=1, heads=2, held_out=50),
    laptop=Size(1300, 8e-3, 60, batch=32, d_model=48, layers=1, heads=2, held_out=500),
)  # fmt: skip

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
        self.size = size = SIZES.current()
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


XLNET_TURNS = "421635"  # where each position comes in the order
MODEL_CARDS = [  # a name, a year, a letter for each token, and whether a query may see a key
    ("Transformer", 2017, "sssttt", lambda query, key: key < 3 or key <= query),
    ("BERT", 2018, "wMwwMw", lambda query, key: True),
    ("XLNet", 2019, XLNET_TURNS, lambda query, key: XLNET_TURNS[key] < XLNET_TURNS[query]),
    ("ERNIE", 2019, "wwwwee", lambda query, key: (query < 4) == (key < 4)),
    ("UniLMv2", 2020, "wMwMPaPa", lambda query, key: key < 4 or key == query or query > key == 5),
]
MODEL_IDEAS = [
    "The source (s) sees\nitself. The target (t)\nsees the source and\nits own past.",
    "Everything sees\neverything, so the\nanswers are blanked\nout of the text (M).",
    "Words get a random\nturn (1 to 6), and\nsee those whose turn\ncame earlier.",
    "Words see words, and\nentities (e) from a\ngraph see entities.\nThen the two mix.",
    "Extra slots (P) guess\nthe blanks in turn,\nand see the earlier\nanswers (a).",
]


def draw_course_map() -> Picture:
    """The five models, each as a small picture of who may see whom."""
    canvas, alt = Canvas(), "Five grids that show which token may see which."
    for number, (name, year, letters, may_see) in enumerate(MODEL_CARDS):
        centre, cell = 1.72 * number, 1.2 / len(letters)
        left, size = centre - 0.54 + cell / 2, 0.88 * cell
        canvas.box(centre, -0.66, "", GREY, 1.62, 2.9, outline=False, strength=0.07)
        canvas.text(centre, 0.58, name, weight="bold", fontsize=11)
        canvas.text(centre, 0.39, str(year), color=GREY)
        for i, letter in enumerate(letters):
            canvas.text(left + i * cell, 0.15, letter, fontsize=7.5)
            canvas.text(centre - 0.63, -0.04 - i * cell, letter, fontsize=7.5)
        for i, j in product(range(len(letters)), repeat=2):
            colour, strength = (BLUE, 0.8) if may_see(i, j) else (GREY, 0.2)
            canvas.box(left + j * cell, -0.04 - i * cell, "", colour, size, size, False, strength)
        canvas.text(centre, -1.3, MODEL_IDEAS[number], va="top", fontsize=8.5, linespacing=1.3)
        alt += f" {name}: {' '.join(MODEL_IDEAS[number].split())}"
    caption = "A blue cell means that the token of that row may see the token of that column."
    canvas.text(1.72 * 2, -2.3, caption, color=GREY)
    return canvas.finish(alt)


exercise = add_exercise(
    "blend",
    lambda weights, values: weights @ values,
    lambda: [
        (torch.tensor([0.5, 0.25, 0.25]), torch.tensor([[4.0, 0, 1], [0, 8, 2], [8, 4, 3]])),
        (torch.randn(5).softmax(0), torch.randn(5, 2)),
    ],
)
exercise.mistakes = {
    "You averaged the values equally. Multiply each by its weight.": lambda w, v: v.mean(0),
    "The weights already sum to 1, so take a sum and not a mean.": lambda w, v: w @ v / len(w),
    "There is one weight for each row of `values`. You gave one to each column.": (
        lambda w, v: v @ w
    ),
    "`weights * values` lines the weights up with the columns. Use weights[:, None].": (
        lambda w, v: (w * v).sum(0)
    ),
    "You picked the best value alone. Attention mixes all of them.": lambda w, v: v[w.argmax()],
}

exercise = add_exercise(
    "most_attended",
    lambda weights: weights.argmax(dim=-1),
    lambda: [(torch.randn(4, 4).softmax(-1),), (torch.randn(3, 6).softmax(-1),)],
)
exercise.mistakes = {
    "That is the best row for each column. Search along the other axis.": lambda w: w.argmax(dim=0),
    "Those are the largest weights. Return their positions.": lambda w: w.amax(dim=-1),
    "That is one position for the whole matrix. Say which axis to search with `dim`.": (
        lambda w: w.argmax()
    ),
}

exercise = add_exercise(
    "may_see",
    lambda query, key: key <= query,
    lambda: [(query, key) for query in range(4) for key in range(4)],
)
exercise.mistakes = {
    "A token may also see itself.": lambda query, key: key < query,
    "That shows a token its future. It should see its past.": lambda query, key: key >= query,
    "That is inverted. Return True where the query may see the key.": (
        lambda query, key: key > query
    ),
}
