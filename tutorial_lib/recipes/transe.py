"""Lesson 13's training, on WordNet, on WN18RR or on a user's own graph."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from jaxtyping import Int
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from tutorial_lib.core import Batch, Loss, Objective
from tutorial_lib.data.graphs import graph
from tutorial_lib.data.splits import Splits
from tutorial_lib.files import cache_folder, digest, write_tensors
from tutorial_lib.models.ranking import Known, distances_to_all, ranks_of, summary
from tutorial_lib.models.transe import TransE, TransEConfig, TrueAndFalse, margin_loss
from tutorial_lib.progress import notice
from tutorial_lib.recipes.findings import bootstrap, by_popularity
from tutorial_lib.recipes.runner import Recipe, Report, Request, load_a
from tutorial_lib.text import Fact, Names
from tutorial_lib.training import Size, Sizes
from tutorial_lib.training.loop import Paused, Trainer

SIZES = Sizes(  # `d_model` is the width of an entity's vector
    quick=Size(20, 0.04, 5, batch=2048, d_model=16, held_out=20),
    laptop=Size(1700, 0.008, 10, batch=8192, d_model=100),
)  # fmt: skip
FOR_ERNIE = Sizes(  # the narrower TransE of lessons 13 and 14
    quick=Size(20, 0.04, 5, batch=2048, d_model=16, held_out=20),
    laptop=Size(600, 0.08, 10, batch=16384, d_model=48),
)  # fmt: skip


RIVALS = 256  # random entities, from which each fact's near miss is chosen
NEAR_MARGIN, NEAR_WEIGHT, PULL = 0.4, 0.5, 0.1  # chosen on WN18RR's validation set


@torch.no_grad()
def near_misses(
    model: TransE,
    facts: Int[Tensor, "fact 3"],
    ends: Int[Tensor, "fact 1"],
    rivals: Int[Tensor, " rival"],
) -> Int[Tensor, "fact 3"]:
    """Each fact with that end (0 or 2) replaced by the rival nearest to where the step leads."""
    given = model.entities(facts.gather(1, 2 - ends)[:, 0])
    vectors = model.entities(rivals)
    arrival = given + (ends - 1) * model.relations(facts[:, 1])  # backwards to a head
    # By the straight-line distance, which is one matrix product and so far quicker than ours.
    closeness = arrival @ vectors.T - vectors.square().sum(dim=1) / 2
    return facts.scatter(1, ends, rivals[closeness.argmax(dim=1, keepdim=True)])


class WithNearMisses(TrueAndFalse):
    """A random false fact is soon too easy. So each fact also has to beat one that is nearly true.

    And a true fact is drawn in a little even after both of its margins are met.
    """

    def batch(self, step: int) -> Batch:
        ends = 2 * torch.randint(2, (self.batch_size, 1))
        batch = super().batch(step)
        rivals = torch.randint(self.entities, (RIVALS,))
        return batch | {"ends": ends, "rivals": rivals}

    def losses(self, model: TransE, batch: Batch) -> dict[str, Loss]:
        misses = near_misses(model, batch["pairs"][0], batch["ends"], batch["rivals"])
        true, false, near = model(torch.cat([batch["pairs"], misses[None]]))
        terms = {
            "random": margin_loss(true, false, self.margin),
            "near misses": NEAR_WEIGHT * margin_loss(true, near, NEAR_MARGIN * self.margin),
            "pull": PULL * true,
        }
        return {name: Loss(values.sum(), len(values)) for name, values in terms.items()}


class Vectors(Recipe):
    task, corpora, sizes = "transe", ["wordnet", "wn18rr"], SIZES
    # Most vectors get no gradient in most steps, so Adam needs a long memory of their sizes.
    plan_options: Mapping[str, Any] = {"betas": (0.9, 0.999)}

    def read(self) -> Splits[Fact]:
        return graph(self.request.data, self.request.encoding, fact_columns(self.request))

    def build(self) -> None:
        everything = [*self.splits.train, *self.splits.dev, *self.splits.test]
        if self.request.init:
            self.model, self.tokenizer = load_a("TransE", self.request.init)
        else:
            self.tokenizer = Names.of(everything)
            self.model = _new_transe(self.tokenizer, self.size)
        self.known = Known(self.tokenizer.encode(everything), self.model.config.entities)

    def objective(self, folder: Path) -> tuple[Objective, float]:
        self.facts = self.tokenizer.encode(self.splits.train)
        return _objective(self.model, self.facts, self.size), 0

    def score(self) -> Report:
        test = self.tokenizer.encode(self.splits.test[: self.size.held_out])
        if unseen := int((~torch.isin(test[:, ::2], self.facts[:, ::2])).any(dim=1).sum()):
            notice(f"{unseen:,} test facts have an entity that training lacks. They count too.")
        ranks = ranks_of(partial(distances_to_all, self.model), test, self.known)  # (end, fact)
        popular = ranks_of(by_popularity(self.facts, self.known.entities), test, self.known)
        by_fact = {"hits@10": (ranks <= 10).float().mean(dim=0), "mrr": (1 / ranks).mean(dim=0)}
        intervals = {name: bootstrap(cases.tolist()) for name, cases in by_fact.items()}
        return Report(summary(ranks), summary(popular), intervals)


def fact_columns(request: Request) -> tuple[str, str, str]:
    return request.source_column, request.label_column, request.target_column


def _new_transe(names: Names, size: Size) -> TransE:
    return TransE(TransEConfig(len(names.entities), len(names.relations), size.d_model))


def _objective(model: TransE, facts: Tensor, size: Size) -> Objective:
    """Two random points of the unit sphere are 1.13 sqrt(d) apart, and the margin is below that."""
    margin = 0.7 * model.config.d_entity**0.5
    return WithNearMisses(facts, model.config.entities, min(size.batch, 4 * len(facts)), margin)


def entity_vectors(facts: Sequence[Fact], names: Names, scale: str | None = None) -> Tensor:
    """TransE's vectors, of the width that ERNIE reads. They are trained once, and then cached."""
    size, ids = FOR_ERNIE.current(scale), names.encode(facts)
    key = digest([ids.tolist(), len(names.entities), size.on_record(), RIVALS])
    file = cache_folder() / "vectors" / f"{key}.safetensors"
    try:
        return load_file(file)["vectors"].clone()
    except (OSError, SafetensorError, KeyError):
        notice(f"Training TransE on {len(facts):,} facts. The vectors are kept for next time.")
    with torch.random.fork_rng([]):  # what follows draws the same numbers, cached or not
        torch.manual_seed(0)
        model = _new_transe(names, size)
        objective = _objective(model, ids, size)
        try:
            Trainer(model, objective, size.plan(**Vectors.plan_options), name="TransE").run()
        except Paused:
            raise Paused("Stopped. TransE's vectors will be trained anew next time.") from None
    vectors = model.entities.weight.detach().cpu()
    with suppress(PermissionError):  # a class may share a cache that it can only read
        write_tensors(file, {"vectors": vectors})
    return vectors
