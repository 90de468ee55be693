"""The one training loop."""

import math
import time
from collections.abc import Callable
from pathlib import Path

from pipeline.errors import DivergedError
from pipeline.network.architecture import Architecture
from pipeline.network.initialization import initial_parameters
from pipeline.network.loss import Fit
from pipeline.network.mlp import Network
from pipeline.parallel import threads
from pipeline.progress import SILENT, Progress
from pipeline.training.batches import Examples, Shuffler
from pipeline.training.checkpoint import History, LoopState, load_checkpoint, save_checkpoint
from pipeline.training.learner import Learner
from pipeline.training.randomness import keyed_random
from pipeline.training.recipe import Recipe
from pipeline.training.schedules import Newbob, make_schedule

CHECKPOINT_SECONDS = 15.0
_RECORDS_PER_CHECK = 5
_PROBE_FRAMES = 4_000
_GLANCE_FRAMES = 20_000
_DEV_FRAMES = 250_000
_BLOWN_UP = 10
"""A batch's loss of this many times that of guessing counts as infinite."""


def new_network(architecture: Architecture, recipe: Recipe) -> Network:
    random = keyed_random(recipe.seed, "weights")
    return Network(architecture, initial_parameters(architecture, recipe.weight_initialization(), random))


def fit(
    network: Network,
    train: Examples,
    dev: Examples,
    recipe: Recipe,
    *,
    checkpoint: Path | None = None,
    thread_count: int | None = None,
    after_epoch: Callable[[Network], None] | None = None,
    progress: Progress = SILENT,
) -> History:
    """Train `network` in place. With `checkpoint`, carry on from that file and keep it up to date.

    `after_epoch` is shown the network after each epoch, and after a last one that is not whole.
    """
    with threads(thread_count) as pool:
        loop = _Loop(Learner(network, recipe, pool), train, dev, recipe, progress)
        if checkpoint and checkpoint.exists():
            loop.resume(checkpoint)
        return loop.run(checkpoint, after_epoch)


class _Loop:
    def __init__(self, learner: Learner, train: Examples, dev: Examples, recipe: Recipe, progress: Progress) -> None:
        self._learner, self._train, self._dev, self._progress = learner, train, dev, progress
        self._shuffler = Shuffler(train, recipe.batch_size, recipe.seed)
        self._rate = recipe.initial_rate(learner.network.architecture)
        untrained_loss = learner.evaluate(train, _PROBE_FRAMES).loss
        self._useless_loss = max(untrained_loss, math.log(learner.network.architecture.outputs))
        # Only a schedule that acts on the dev loss is worth the time that an exact one takes.
        self._dev_frames = _GLANCE_FRAMES if recipe.schedule == "warmup-decay" else _DEV_FRAMES
        schedule = make_schedule(
            recipe,
            self._rate,
            self._shuffler.epoch_steps,
            train_loss=untrained_loss,
            dev_loss=learner.evaluate(dev, _PROBE_FRAMES).loss,
        )
        self._state = LoopState(schedule, {"accepted": learner.snapshot()})

    def resume(self, checkpoint: Path) -> None:
        self._state, current = load_checkpoint(checkpoint, type(self._state.schedule))
        self._learner.restore(current)
        self._progress.note(f"Resuming after step {self._state.step}.")

    def run(self, checkpoint: Path | None, after_epoch: Callable[[Network], None] | None) -> History:
        state = self._state
        began = saved = time.perf_counter()
        seconds_before, frames = state.seconds, 0
        while not state.is_finished:
            check = state.schedule.next_check(state.step)
            rate = state.schedule.rate(state.step)
            frames += self._step(rate)
            now = time.perf_counter()
            state.seconds = seconds_before + now - began
            recent = state.since_record
            if math.isfinite(recent.nats):
                detail = f"loss {recent.loss:.3f}, accuracy {recent.accuracy:.1f}%"
                speed = f"{frames / (now - began):,.0f} frames/s"
                self._progress.advance(*state.schedule.stage(state.step), f"{detail}, {speed}")
            else:
                state.step = check
            if state.step == check:
                self._check(rate)
            elif state.step % self._record_every == 0:
                self._record(rate)
            if after_epoch and (state.is_finished or state.step % self._shuffler.epoch_steps == 0):
                after_epoch(self._learner.network)
            if checkpoint and (state.is_finished or now - saved > CHECKPOINT_SECONDS):
                save_checkpoint(checkpoint, state, self._learner.arrays())
                saved = time.perf_counter()
        self._keep_best()
        return state.history

    @property
    def _record_every(self) -> int:
        return math.ceil(self._state.schedule.next_check(0) / _RECORDS_PER_CHECK)

    def _step(self, rate: float) -> int:
        state = self._state
        result = self._learner.step(self._train, self._shuffler.runs(state.step), rate=rate, step=state.step)
        if not result.loss < _BLOWN_UP * self._useless_loss:
            result = result._replace(nats=math.inf)
        state.step += 1
        state.since_check = Fit.total([state.since_check, result])
        state.since_record = Fit.total([state.since_record, result])
        return result.rows

    def _record(self, rate: float, **dev_figures: float) -> None:
        state = self._state
        recent, state.since_record = state.since_record, Fit()
        row = {"epoch": state.step / self._shuffler.epoch_steps, "seconds": state.seconds, "rate": rate}
        row |= {"train_loss": recent.loss, "train_accuracy": recent.accuracy, **dev_figures}
        if all(map(math.isfinite, row.values())):
            state.history.append(row)

    def _check(self, rate: float) -> None:
        state, learner = self._state, self._learner
        train_loss, state.since_check = state.since_check.loss, Fit()
        dev = learner.evaluate(self._dev, self._dev_frames) if math.isfinite(train_loss) else Fit(math.inf)
        self._record(rate, dev_loss=dev.loss, dev_accuracy=dev.accuracy)
        verdict = state.schedule.judge(state.step, train_loss, dev.loss)
        if verdict.is_best:
            state.snapshots["best"] = learner.snapshot()
        if verdict.accepted:
            state.snapshots["accepted"] = learner.snapshot()
        else:
            learner.restore(state.snapshots["accepted"])
        state.is_finished = verdict.is_last
        if isinstance(state.schedule, Newbob):
            self._progress.note(
                f"Epoch {state.step / self._shuffler.epoch_steps:g} at rate {rate:g}: training loss "
                f"{train_loss:.3f}, dev loss {dev.loss:.3f}, dev accuracy {dev.accuracy:.1f}%"
                + ("" if verdict.accepted else "; no better, so undone")
            )

    def _keep_best(self) -> None:
        if "best" in self._state.snapshots:
            self._learner.restore(self._state.snapshots["best"])
            loss = self._learner.evaluate(self._train, _PROBE_FRAMES).loss
            if loss < self._useless_loss:
                return
        raise DivergedError(
            f"Training diverged at rate {self._rate:g}: the loss rose above the {self._useless_loss:.2f} "
            f"of guessing. Try --rate {self._rate / 5:g}, or another --optimizer."
        )
