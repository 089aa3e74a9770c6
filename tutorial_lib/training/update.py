"""One update of the weights. Nothing here reads a value from the device, or waits for it."""

from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tutorial_lib.core.hooks import device_of
from tutorial_lib.core.objective import Batch, Loss, Objective
from tutorial_lib.training.devices import to_device
from tutorial_lib.training.plan import Plan
from tutorial_lib.training.team import Team


class Reading(NamedTuple):
    """What an update measured. It stays on the device until someone asks."""

    terms: list[str]
    values: Tensor  # the mean of each term, and then the norm of the gradient


class Scored(nn.Module):
    """A model whose forward pass is its loss. DistributedDataParallel sees only `forward`."""

    def __init__(self, model: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.model, self.objective = model, objective

    def forward(self, batch: Batch) -> dict[str, Loss]:
        return self.objective.losses(self.model, batch)


def adamw(model: nn.Module, plan: Plan) -> torch.optim.Optimizer:
    learning = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in learning if p.dim() > 1], "weight_decay": plan.weight_decay},
        {"params": [p for p in learning if p.dim() <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=plan.betas, eps=plan.eps, fused=True)


class Updater:
    def __init__(
        self, model: nn.Module, objective: Objective, plan: Plan, dtype: torch.dtype, team: Team
    ) -> None:
        self.model, self.objective, self.plan, self.team = model, objective, plan, team
        self.device, self.dtype = device_of(model), dtype
        self.optimizer: Any = adamw(model, plan)
        # Small gradients underflow in float16, so there the loss is scaled up first.
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=dtype == torch.float16)
        self.diverged = torch.zeros((), dtype=torch.bool, device=self.device)
        self.scored: Any = Scored(model, objective)
        if team.size > 1:
            self.scored = DistributedDataParallel(self.scored, find_unused_parameters=True)

    def update(self, step: int) -> Reading:
        """Every target of the step weighs the same, whichever batch and process it is in.

        Accumulated batches are weighted by the targets of the loss's first term.
        """
        self.optimizer.zero_grad()
        terms, sums, first = self._backward(step * self.plan.accumulate, None)
        for part in range(1, self.plan.accumulate):
            sums = sums + self._backward(step * self.plan.accumulate + part, first)[1]
        totals, counts = sums
        if self.plan.accumulate > 1:  # only now do we know how many targets there were
            share = first / counts[0].clamp(min=1)
            for parameter in self.model.parameters():
                if parameter.grad is not None:
                    parameter.grad.mul_(share)
        means = totals / counts.clamp(min=1)
        return Reading(terms, torch.cat([means, self._apply(step, means)[None]]))

    def _backward(self, index: int, first: Tensor | None) -> tuple[list[str], Tensor, Tensor]:
        """Add one batch's gradient, weighted by its targets beside the `first` batch's.

        Returns the terms' names, the team's totals and counts, and the number of targets.
        """
        number = index * self.team.size + self.team.rank  # of this batch, among all the team's
        self._seed(number)
        batch = to_device(self.objective.batch(number), self.device)
        shares_now = self.team.size == 1 or (index + 1) % self.plan.accumulate == 0
        with nullcontext() if shares_now else self.scored.no_sync():
            with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32):
                losses = self.scored(batch)
            totals = torch.stack([total.float() for total, _ in losses.values()])
            counts = torch.stack([totals.new_zeros(()) + count for _, count in losses.values()])
            sums = self.team.total(torch.stack([totals.detach(), counts]))
            counts = sums[1].clamp(min=1)
            weight = 1 if first is None else counts[0] / first
            # The team's gradients will be averaged, and we want their sum.
            self.scaler.scale((totals / counts).sum() * (weight * self.team.size)).backward()
        return list(losses), sums, counts[0]

    def _seed(self, number: int) -> None:
        """Each batch's randomness follows from its number alone, which makes a resume exact."""
        seed = (self.plan.seed * 1_000_003 + number + 1) % 2**63
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(seed)  # far quicker than seeding absent devices
        else:
            torch.manual_seed(seed)

    def _apply(self, step: int, means: Tensor) -> Tensor:
        """Clip the gradient, move the weights unless training has diverged, and give the norm."""
        if self.scaler.is_enabled():  # after a bad loss, every step has to look like an overflow
            self.diverged |= ~means.sum().isfinite()
            gradient = next(p.grad for p in self.model.parameters() if p.grad is not None)
            gradient.masked_fill_(self.diverged, torch.inf)
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.model.parameters(), self.plan.clip)
        for group in self.optimizer.param_groups:
            group["lr"] = self.plan.rate_at(step + 1)
        if self.scaler.is_enabled():  # it expects overflows, and skips those steps itself
            norm = norm.nan_to_num()
        else:  # the switch by which a scaler makes the fused optimiser skip a step
            self.diverged |= ~(means.sum() + norm).isfinite()
            self.optimizer.found_inf = self.diverged.float()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return norm
