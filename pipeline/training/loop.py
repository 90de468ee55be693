"""The one training loop, for phones, words and any rows of features, and its checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from pipeline.base.arrays import to_host
from pipeline.base.errors import DivergedError, SettingError
from pipeline.base.messages import SILENT, Progress
from pipeline.base.parallel import threads
from pipeline.formats import tensors
from pipeline.network.losses import Fit
from pipeline.network.mlp import Architecture, Network
from pipeline.training.batches import SAMPLE_ROWS, Examples, RowExamples, Shuffler
from pipeline.training.learner import Learner, Snapshot
from pipeline.training.recipe import Recipe
from pipeline.training.schedules import Schedule, make_schedule, period_end
from pipeline.training.workers import ALONE, Workers

CHECKPOINT_VERSION = 1
CHECKPOINT_SECONDS = 15.0
_KIND = "checkpoint"
_RECORDS_PER_CHECK = 5
_STEPS_AT_ONCE = 32
"""Between two looks at the loss, where a look would stall a device or outweigh a tiny step."""

History = list[dict[str, float]]
"""Learning curves: rows of epoch, seconds, rate, and the loss and accuracy in training and, at checks, on dev."""


def fit(
    start: Network | Architecture,
    train: Examples,
    dev: Examples,
    recipe: Recipe,
    *,
    checkpoint: Path | None = None,
    workers: Workers = ALONE,
    after_epoch: Callable[[Network], None] | None = None,
    progress: Progress = SILENT,
) -> tuple[Network, History]:
    """Train a classifier.

    Args:
        start: A classifier to train a copy of, or the shape of one to draw new weights for.
        train: The rows to learn from, on the workers' device.
        dev: The rows that the schedule judges by, on the same device.
        recipe: The heads, the loss, the update rule and the schedule.
        checkpoint: A file to resume from, if it exists, and to keep up to date.
        workers: The processes that share each batch.
        after_epoch: Is given a copy of the classifier after each epoch, and after a last one that is not whole.
        progress: Is told of the steps and of the schedule's decisions.

    Returns:
        The classifier with the weights that the schedule chose, on the host, and the learning curves.

    Raises:
        DivergedError: The result is no better than guessing.

    Example:
        >>> from pipeline.training.recipe import load_recipe
        >>> points = np.random.default_rng(0).standard_normal((200, 2), np.float32)
        >>> rows = RowExamples(points, points.argmax(axis=1))
        >>> recipe = load_recipe(overrides={"hidden": [8], "batch_size": 20, "epochs": 10, "rate": 0.03})
        >>> network, history = fit(recipe.architecture(2, 2), rows, rows, recipe)
        >>> print(network.architecture, history[-1]["dev_accuracy"] > 90)
        2-8-2, silu True
    """
    with threads(1 if workers.device.of_torch else workers.thread_count) as pool:
        loop = _Loop(Learner(start, train, recipe, pool, workers), dev, recipe, workers, progress)
        if checkpoint and checkpoint.exists():
            loop.resume(checkpoint)
        loop.require_same_step()
        return loop.run(checkpoint if workers.is_leader else None, after_epoch)


def train_on_rows(
    train: RowExamples,
    class_count: int,
    recipe: Recipe,
    *,
    dev: RowExamples | None = None,
    workers: Workers = ALONE,
    after_epoch: Callable[[Network], None] | None = None,
) -> tuple[Network, History]:
    """Train a new classifier on rows in memory. Without `dev`, the schedule judges by the training rows."""
    architecture = recipe.architecture(train.feature_count, class_count)
    return fit(architecture, train, dev or train, recipe, workers=workers, after_epoch=after_epoch)


@dataclass
class LoopState:
    """How far training has come. `snapshots` holds the `accepted` weights to fall back on, and any `best` ones."""

    schedule: Schedule
    snapshots: dict[str, Snapshot]
    step: int = 0
    seconds: float = 0.0
    since_check: Fit = field(default_factory=Fit)
    since_record: Fit = field(default_factory=Fit)
    history: History = field(default_factory=list)
    is_finished: bool = False


def save_checkpoint(path: Path, state: LoopState, current: Snapshot) -> None:
    """Write the loop's state and the `current` weights."""
    snapshots = state.snapshots | {"current": current}
    arrays = {f"{role}/{name}": array for role, snapshot in snapshots.items() for name, array in snapshot.items()}
    counters = {name: value for name, value in vars(state).items() if name != "snapshots"}
    tensors.write(path, _KIND, CHECKPOINT_VERSION, arrays, {"state": counters | {"schedule": asdict(state.schedule)}})


def load_checkpoint(path: Path, schedule: Schedule) -> tuple[LoopState, Snapshot]:
    """Read the loop's state and the current weights. `schedule` is the run's own, as it began."""
    arrays, description = tensors.read(path, _KIND, CHECKPOINT_VERSION)
    snapshots: dict[str, Snapshot] = {}
    for key, array in arrays.items():
        role, name = key.split("/")
        snapshots.setdefault(role, {})[name] = array
    current = snapshots.pop("current")
    # Older checkpoints hold one more counter, in the state and in each fit.
    saved = {name: value for name, value in description["state"].items() if name in LoopState.__annotations__}
    saved |= {name: Fit(*saved[name][: len(Fit._fields)]) for name in ("since_check", "since_record")}
    saved["schedule"] = replace(schedule, **saved["schedule"])
    return LoopState(snapshots=snapshots, **saved), current


class _Loop:
    """Takes steps until the schedule's next check, has it judge them, and does as it decides."""

    def __init__(self, learner: Learner, dev: Examples, recipe: Recipe, workers: Workers, progress: Progress) -> None:
        self._learner, self._dev, self._workers, self._progress = learner, dev, workers, progress
        batch_size, architecture = recipe.optimization.batch_size, learner.outputs.classifier
        self._steps_at_once = _STEPS_AT_ONCE if workers.device.of_torch or 0 < batch_size < _STEPS_AT_ONCE else 1
        self._shuffler = Shuffler(learner.examples, batch_size, recipe.seed)
        self._rate, self._loss = recipe.initial_rate(architecture), recipe.class_loss()
        self._untrained = learner.evaluate(learner.examples, SAMPLE_ROWS)
        self._guessing = max(self._untrained.loss, math.log(architecture.outputs))
        schedule = make_schedule(
            recipe,
            self._rate,
            self._shuffler.epoch_steps,
            train_loss=self._untrained.loss,
            dev_loss=learner.evaluate(dev, SAMPLE_ROWS).loss,
        )
        if recipe.optimization.precision == "bfloat16" and not learner.is_in_bfloat16:
            progress.note(
                "Training in float32. bfloat16 needs --device cuda or torch-cpu on hardware that has it, and suits "
                "neither a recurrent layer nor an optimizer that compares losses."
            )
        self._state = LoopState(schedule, {"accepted": learner.snapshot()})

    def resume(self, checkpoint: Path) -> None:
        self._state, current = load_checkpoint(checkpoint, self._state.schedule)
        self._learner.restore(current)
        self._progress.note(f"Resuming after step {self._state.step}.")

    def require_same_step(self) -> None:
        """Check that all workers resume at one step, before the leader can replace the checkpoint."""
        own = np.array([float(self._state.step)])
        total = self._workers.device.put(own.copy())
        self._workers.add_up([total])
        if to_host(total) != own * self._workers.size:
            raise SettingError("The workers found different checkpoints. Put -o on a file system that all share.")

    def run(self, checkpoint: Path | None, after_epoch: Callable[[Network], None] | None) -> tuple[Network, History]:
        state = self._state
        began = saved = time.perf_counter()
        seconds_before, frames = state.seconds, 0
        while not state.is_finished:
            check = state.schedule.next_check(state.step)
            frames += self._steps(check)
            rate = state.schedule.rate(state.step - 1)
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
                after_epoch(self._learner.classifier())
            if checkpoint and (state.is_finished or now - saved > CHECKPOINT_SECONDS):
                save_checkpoint(checkpoint, state, self._learner.snapshot())
                saved = time.perf_counter()
        for warning in self._learner.network.warnings():
            self._progress.note(warning)
        return self._best(), state.history

    @property
    def _record_every(self) -> int:
        return math.ceil(self._state.schedule.next_check(0) / _RECORDS_PER_CHECK)

    def _steps(self, check: int) -> int:
        """Go on toward `check`, but not past a record or an epoch's end. Return the number of rows."""
        state = self._state
        periods = (self._steps_at_once, self._record_every, self._shuffler.epoch_steps)
        stop = min(check, *(period_end(state.step, period) for period in periods))
        fits = [
            self._learner.step(self._shuffler.runs(step), rate=state.schedule.rate(step), step=step)
            for step in range(state.step, stop)
        ]
        result = Fit.total(fits).on_host()
        if self._loss.has_blown_up(result, self._guessing):
            result = result._replace(nats=math.inf)
        state.step = stop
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
        train, state.since_check = state.since_check, Fit()
        dev = learner.evaluate(self._dev, state.schedule.dev_frames) if math.isfinite(train.loss) else Fit(math.inf)
        self._record(rate, dev_loss=dev.loss, dev_accuracy=dev.accuracy)
        decision = state.schedule.judge(state.step, train, dev, learner)
        if decision.is_best:
            state.snapshots["best"] = learner.snapshot()
        if decision.go_on_from:
            learner.restore(decision.go_on_from)
        if decision.accepted:
            state.snapshots["accepted"] = learner.snapshot()
        else:
            learner.restore(state.snapshots["accepted"])
        state.is_finished = decision.is_last
        if decision.note:
            self._progress.note(decision.note)

    def _best(self) -> Network:
        learner = self._learner
        if "best" in self._state.snapshots:
            learner.restore(self._state.snapshots["best"])
            if self._loss.has_learnt(learner.evaluate(learner.examples, SAMPLE_ROWS), self._untrained, self._guessing):
                return learner.classifier()
        raise DivergedError(
            f"Training diverged at rate {self._rate:g}: the loss rose above the {self._guessing:.2f} "
            f"of guessing. Try --rate {self._rate / 5:g}, or another --optimizer."
        )
