"""Learning-rate schedules. Their fields are all their state, and go into checkpoints.

Given the number of finished steps, a schedule tells the next step's `rate`, after which step its
`next_check` of the dev loss is due, and the `stage` to show (name, steps done, steps in all). At each
check it `judge`s the losses.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.training.recipe import Recipe

_CHECKS_PER_RUN = 10
_STALLED_EPOCHS = 30
_STEPS_PER_WARMUP_STEP = 5
"""The warm-up takes at most a fifth of a run, or a short run would end before it reached its rate."""


class Decision(NamedTuple):
    """Whether the steps since the last check stand, gave the best weights so far, and were the last."""

    accepted: bool
    is_best: bool
    is_last: bool
    restarts: bool = False


@dataclass
class WarmupDecay:
    """A linear rise to the peak rate, under a linear fall to zero over the whole run."""

    peak_rate: float
    warmup_steps: int
    total_steps: int

    def rate(self, step: int) -> float:
        return self.peak_rate * min((step + 1) / max(self.warmup_steps, 1), 1 - step / self.total_steps)

    def next_check(self, step: int) -> int:
        interval = math.ceil(self.total_steps / _CHECKS_PER_RUN)
        return min((step // interval + 1) * interval, self.total_steps)

    def stage(self, step: int) -> tuple[str, int, int]:
        return "Training", step, self.total_steps

    def judge(self, step: int, train_loss: float, dev_loss: float) -> Decision:
        return _keeping_the_last(step == self.total_steps, train_loss + dev_loss)


@dataclass
class Newbob:
    """Kaldi's schedule: undo an epoch that did not help, and halve the rate every epoch once gains are small.

    Newbob+ has a `patience` of 2: halving starts after two poor epochs in a row. `watched_loss` starts as
    the untrained network's.
    """

    current_rate: float
    epoch_steps: int
    total_steps: int
    watched_loss: float
    watches_dev: bool = True
    patience: int = 1
    halve_below: float = 0.01
    stop_below: float = 0.001
    min_epochs: int = 0
    strikes: int = 0
    best_dev_loss: float = math.inf

    def rate(self, step: int) -> float:
        return self.current_rate

    def next_check(self, step: int) -> int:
        return min(period_end(step, self.epoch_steps), self.total_steps)

    def stage(self, step: int) -> tuple[str, int, int]:
        epoch = max(step - 1, 0) // self.epoch_steps
        first = epoch * self.epoch_steps
        name = f"Epoch {epoch + 1} of at most {math.ceil(self.total_steps / self.epoch_steps)}"
        return name, step - first, self.next_check(first) - first

    def judge(self, step: int, train_loss: float, dev_loss: float) -> Decision:
        loss = dev_loss if self.watches_dev else train_loss
        accepted = loss < self.watched_loss and math.isfinite(dev_loss)
        gain = 1 - loss / self.watched_loss if accepted else 0
        if accepted:
            self.watched_loss = loss
        is_best = dev_loss < self.best_dev_loss
        if is_best:
            self.best_dev_loss = dev_loss

        was_halving = self.strikes >= self.patience
        is_spent = was_halving and gain < self.stop_below and step >= self.min_epochs * self.epoch_steps
        if not was_halving:
            self.strikes = self.strikes + 1 if not accepted or gain < self.halve_below else 0
        if self.strikes >= self.patience:
            self.current_rate /= 2
        return Decision(accepted, is_best, is_last=is_spent or step == self.total_steps)


@dataclass
class Constant:
    """One rate throughout, which a rule may adapt by itself. The last weights are the result."""

    only_rate: float
    epoch_steps: int
    total_steps: int

    def rate(self, step: int) -> float:
        return self.only_rate

    def next_check(self, step: int) -> int:
        return min(period_end(step, self.epoch_steps), self.total_steps)

    def stage(self, step: int) -> tuple[str, int, int]:
        return "Training", step, self.total_steps

    def judge(self, step: int, train_loss: float, dev_loss: float) -> Decision:
        return _keeping_the_last(step == self.total_steps, train_loss + dev_loss)


@dataclass
class Restarts(Constant):
    """A trial that runs out of epochs or stalls gives way to one from new weights, until one meets the goal.

    Failing that, the result is the trial that ended with the lowest training cost. With `trial_epochs` of 0
    there is only one.
    """

    trial_epochs: int
    trial: int = 0
    trial_start: int = 0
    lowest_cost: float = math.inf
    lowest_step: int = 0
    best_trial_cost: float = math.inf

    def judge_trial(self, step: int, cost: float, *, meets_goal: bool) -> Decision:
        if cost < self.lowest_cost:
            self.lowest_cost, self.lowest_step = cost, step
        is_stalled = step - self.lowest_step >= _STALLED_EPOCHS * self.epoch_steps
        is_spent = step - self.trial_start >= self.trial_epochs * self.epoch_steps
        is_last = meets_goal or step == self.total_steps
        if not (is_last or (self.trial_epochs and (is_stalled or is_spent))):
            return Decision(accepted=True, is_best=False, is_last=False)
        is_best = meets_goal or cost < self.best_trial_cost
        self.best_trial_cost = min(self.best_trial_cost, cost)
        self.trial, self.trial_start, self.lowest_cost = self.trial + 1, step, math.inf
        return Decision(accepted=True, is_best=is_best, is_last=is_last, restarts=not is_last)


def period_end(step: int, period: int) -> int:
    return (step // period + 1) * period


def _keeping_the_last(is_due: bool, loss: float) -> Decision:
    finite = math.isfinite(loss)
    return Decision(accepted=finite, is_best=is_due and finite, is_last=is_due or not finite)


Schedule = WarmupDecay | Newbob | Constant


def make_schedule(recipe: Recipe, rate: float, epoch_steps: int, *, train_loss: float, dev_loss: float) -> Schedule:
    """The losses are the untrained network's."""
    total_steps = max(round(recipe.epochs * epoch_steps), 1)
    if recipe.schedule == "warmup-decay":
        total_steps = max(total_steps, recipe.min_steps)
        return WarmupDecay(rate, min(recipe.warmup_steps, total_steps // _STEPS_PER_WARMUP_STEP), total_steps)
    if recipe.schedule == "constant":
        return Constant(rate, epoch_steps, total_steps)
    if recipe.schedule == "restarts":
        return Restarts(rate, epoch_steps, total_steps, recipe.trial_epochs)
    return Newbob(
        rate,
        epoch_steps,
        total_steps,
        watched_loss=dev_loss if recipe.watch == "dev" else train_loss,
        watches_dev=recipe.watch == "dev",
        patience=2 if recipe.schedule == "newbob+" else 1,
        halve_below=recipe.halve_below,
        stop_below=recipe.stop_below,
        min_epochs=recipe.min_epochs,
    )
