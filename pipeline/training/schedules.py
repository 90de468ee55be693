"""Schedules: the learning rate of each step, which steps to keep, and when to stop."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pipeline.network.losses import Fit
from pipeline.training.learner import Learner, Snapshot
from pipeline.training.recipe import Recipe

_CHECKS_PER_RUN = 10
_STALLED_EPOCHS = 30
_STEPS_PER_WARMUP_STEP = 5
"""The warm-up takes at most a fifth of a run, or a short run would end before it reached its rate."""


class Decision(NamedTuple):
    """What a schedule makes of the steps since the last check.

    Attributes:
        accepted: They stand. Otherwise they are undone.
        is_best: They gave the best weights so far, which are the result unless better ones follow.
        is_last: Training ends here.
        note: A sentence for the user, if any.
        go_on_from: Other weights to take the place of the present ones, if any.
    """

    accepted: bool
    is_best: bool
    is_last: bool
    note: str = ""
    go_on_from: Snapshot | None = None


@dataclass(kw_only=True)
class Schedule(ABC):
    """Steers the loop. Its fields are all its state, and go into checkpoints.

    In every method, `step` is the number of finished steps.

    Args:
        total_steps: The most steps that training takes.
    """

    dev_frames: ClassVar[int] = 20_000
    """How many frames the dev loss is measured on. A learning curve needs no more."""

    total_steps: int

    @abstractmethod
    def rate(self, step: int) -> float:
        """Return the learning rate of the next step."""

    @abstractmethod
    def next_check(self, step: int) -> int:
        """Return the step after which the dev loss is next measured and judged."""

    def stage(self, step: int) -> tuple[str, int, int]:
        """Return the progress to show: a name, the steps done, and the steps in all."""
        return "Training", step, self.total_steps

    def judge(self, step: int, train: Fit, dev: Fit, learner: Learner) -> Decision:
        """Decide from the fit of the steps since the last check, and that on dev. By default the last weights win."""
        is_due, finite = step == self.total_steps, math.isfinite(train.loss + dev.loss)
        return Decision(accepted=finite, is_best=is_due and finite, is_last=is_due or not finite)


@dataclass
class WarmupDecay(Schedule):
    """A linear rise to the peak rate, under a linear fall to zero over the whole run.

    Args:
        peak_rate: The rate that the rise heads for and the fall starts from.
        warmup_steps: The length of the rise.

    Example:
        >>> schedule = WarmupDecay(peak_rate=2, warmup_steps=4, total_steps=100)
        >>> [schedule.rate(step) for step in (0, 1, 50)]
        [0.5, 1.0, 1.0]
    """

    peak_rate: float
    warmup_steps: int

    def rate(self, step: int) -> float:
        return self.peak_rate * min((step + 1) / max(self.warmup_steps, 1), 1 - step / self.total_steps)

    def next_check(self, step: int) -> int:
        return min(period_end(step, math.ceil(self.total_steps / _CHECKS_PER_RUN)), self.total_steps)


@dataclass(kw_only=True)
class _ByEpoch(Schedule, ABC):
    """A schedule that judges each epoch, of `epoch_steps` steps."""

    epoch_steps: int

    def next_check(self, step: int) -> int:
        return min(period_end(step, self.epoch_steps), self.total_steps)


@dataclass
class Newbob(_ByEpoch):
    """Kaldi's schedule: undo an epoch that did not help, and halve the rate every epoch once gains are small.

    Args:
        current_rate: The rate of the next epoch.
        watched_loss: The loss to beat, at first the untrained network's.
        watches_dev: Whether that is the dev loss or the training loss.
        patience: The number of poor epochs in a row that start the halving; 2 in Newbob+.
        halve_below: The relative gain under which an epoch is poor.
        stop_below: The relative gain under which training ends, once halving has begun.
        min_epochs: Training does not end for a small gain before this epoch.

    Example:
        >>> schedule = Newbob(0.008, watched_loss=3.0, epoch_steps=10, total_steps=200)
        >>> worse = Fit(nats=3.5, rows=1)
        >>> schedule.judge(10, worse, worse, learner=None).accepted, schedule.rate(10)
        (False, 0.004)
    """

    dev_frames = 250_000

    current_rate: float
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

    def stage(self, step: int) -> tuple[str, int, int]:
        epoch = max(step - 1, 0) // self.epoch_steps
        first = epoch * self.epoch_steps
        name = f"Epoch {epoch + 1} of at most {math.ceil(self.total_steps / self.epoch_steps)}"
        return name, step - first, self.next_check(first) - first

    def judge(self, step: int, train: Fit, dev: Fit, learner: Learner) -> Decision:
        loss = dev.loss if self.watches_dev else train.loss
        accepted = loss < self.watched_loss and math.isfinite(dev.loss)
        gain = 1 - loss / self.watched_loss if accepted else 0
        if accepted:
            self.watched_loss = loss
        is_best = dev.loss < self.best_dev_loss
        if is_best:
            self.best_dev_loss = dev.loss
        note = (
            f"Epoch {step / self.epoch_steps:g} at rate {self.current_rate:g}: training loss {train.loss:.3f}, "
            f"dev loss {dev.loss:.3f}, dev accuracy {dev.accuracy:.1f}%{'' if accepted else '; no better, so undone'}"
        )

        was_halving = self.strikes >= self.patience
        is_spent = was_halving and gain < self.stop_below and step >= self.min_epochs * self.epoch_steps
        if not was_halving:
            self.strikes = self.strikes + 1 if not accepted or gain < self.halve_below else 0
        if self.strikes >= self.patience:
            self.current_rate /= 2
        return Decision(accepted, is_best, is_spent or step == self.total_steps, note)


@dataclass
class Constant(_ByEpoch):
    """One rate throughout, which a rule may adapt by itself. The last weights are the result.

    Args:
        only_rate: The rate of every step.

    Example:
        >>> schedule = Constant(0.1, epoch_steps=10, total_steps=25)
        >>> schedule.rate(20), schedule.next_check(0), schedule.next_check(20)
        (0.1, 10, 25)
    """

    only_rate: float

    def rate(self, step: int) -> float:
        return self.only_rate


@dataclass
class Restarts(Constant):
    """Trials at one rate, each from new weights, until one meets the goal.

    A trial ends when it runs out of epochs or stalls. If none meets the goal, the result is the one that ended
    with the lowest training cost.

    Args:
        trial_epochs: The most epochs of a trial, or 0 for a single trial.
        goal: Every output must come this near to its target of 0 or 1 on the training rows.

    Example:
        >>> from pipeline.training.recipe import load_recipe
        >>> make_schedule(load_recipe(overrides={"optimizer": "ambp"}), 0.002, 1, train_loss=1, dev_loss=1)
        Restarts(total_steps=200, epoch_steps=1, only_rate=0.002, trial_epochs=500, goal=0.4, ...)
    """

    trial_epochs: int
    goal: float
    trial: int = 0
    trial_start: int = 0
    lowest_cost: float = math.inf
    lowest_step: int = 0
    best_trial_cost: float = math.inf

    def judge(self, step: int, train: Fit, dev: Fit, learner: Learner) -> Decision:
        if not (plain := super().judge(step, train, dev, learner)).accepted:
            return plain
        cost = train.mean_cost
        if cost < self.lowest_cost:
            self.lowest_cost, self.lowest_step = cost, step
        is_stalled = step - self.lowest_step >= _STALLED_EPOCHS * self.epoch_steps
        is_spent = step - self.trial_start >= self.trial_epochs * self.epoch_steps
        meets_goal = bool(learner.classifier().largest_errors(*learner.examples.sample()).max() < self.goal)
        is_last = meets_goal or step == self.total_steps
        if not (is_last or (self.trial_epochs and (is_stalled or is_spent))):
            return Decision(accepted=True, is_best=False, is_last=False)
        ended = Decision(accepted=True, is_best=meets_goal or cost < self.best_trial_cost, is_last=is_last)
        self.best_trial_cost = min(self.best_trial_cost, cost)
        self.trial, self.trial_start, self.lowest_cost = self.trial + 1, step, math.inf
        if is_last:
            return ended
        epoch = step // self.epoch_steps
        note = f"Trial {self.trial} has not met the goal by epoch {epoch}; restarting from new weights."
        return ended._replace(note=note, go_on_from=learner.fresh_snapshot(self.trial))


def period_end(step: int, period: int) -> int:
    """Return the first multiple of `period` after `step`."""
    return (step // period + 1) * period


def make_schedule(recipe: Recipe, rate: float, epoch_steps: int, *, train_loss: float, dev_loss: float) -> Schedule:
    """Make the recipe's schedule for a run that starts at `rate`, with the untrained network's losses."""
    asked = recipe.schedule
    total_steps = max(round(asked.epochs * epoch_steps), 1)
    if asked.name == "warmup-decay":
        total_steps = max(total_steps, asked.min_steps)
        warmup_steps = min(asked.warmup_steps, total_steps // _STEPS_PER_WARMUP_STEP)
        return WarmupDecay(rate, warmup_steps, total_steps=total_steps)
    if asked.name == "constant":
        return Constant(rate, epoch_steps=epoch_steps, total_steps=total_steps)
    if asked.name == "restarts":
        return Restarts(rate, asked.trial_epochs, asked.goal, epoch_steps=epoch_steps, total_steps=total_steps)
    return Newbob(
        rate,
        watched_loss=dev_loss if asked.watch == "dev" else train_loss,
        watches_dev=asked.watch == "dev",
        patience=2 if asked.name == "newbob+" else 1,
        halve_below=asked.halve_below,
        stop_below=asked.stop_below,
        min_epochs=asked.min_epochs,
        epoch_steps=epoch_steps,
        total_steps=total_steps,
    )
