"""The one training loop, for phones, words and any rows of features, and its checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from pipeline.base.arrays import Floats, Ints, to_host
from pipeline.base.errors import DivergedError, SettingError
from pipeline.base.messages import SILENT, Progress
from pipeline.base.parallel import Threads, threads
from pipeline.formats import tensors
from pipeline.network.initialization import cure_paralysis, initial_parameters
from pipeline.network.layers import MOST_SWEEPS
from pipeline.network.losses import Fit
from pipeline.network.mlp import Architecture, Network
from pipeline.training.batches import Examples, RowExamples, Shuffler, keyed_random
from pipeline.training.heads import copy_without_hints, with_hint_outputs
from pipeline.training.learner import Learner, Snapshot
from pipeline.training.recipe import Recipe
from pipeline.training.schedules import Newbob, Restarts, Schedule, make_schedule, period_end
from pipeline.training.workers import ALONE, Workers

CHECKPOINT_VERSION = 1
_KIND = "checkpoint"

History = list[dict[str, float]]


@dataclass
class LoopState:
    """`snapshots` holds the `accepted` weights to fall back on and, once there are any, the `best`."""

    schedule: Schedule
    snapshots: dict[str, Snapshot]
    step: int = 0
    seconds: float = 0.0
    since_check: Fit = field(default_factory=Fit)
    since_record: Fit = field(default_factory=Fit)
    history: History = field(default_factory=list)
    unsettled: int = 0
    is_finished: bool = False


def save_checkpoint(path: Path, state: LoopState, current: Snapshot) -> None:
    snapshots = state.snapshots | {"current": current}
    arrays = {f"{role}/{name}": array for role, snapshot in snapshots.items() for name, array in snapshot.items()}
    counters = {name: value for name, value in vars(state).items() if name != "snapshots"}
    tensors.write(path, _KIND, CHECKPOINT_VERSION, arrays, {"state": counters | {"schedule": asdict(state.schedule)}})


def load_checkpoint(path: Path, schedule_type: type[Schedule]) -> tuple[LoopState, Snapshot]:
    arrays, description = tensors.read(path, _KIND, CHECKPOINT_VERSION)
    snapshots: dict[str, Snapshot] = {}
    for key, array in arrays.items():
        role, name = key.split("/")
        snapshots.setdefault(role, {})[name] = array
    current = snapshots.pop("current")
    saved = description["state"]
    saved |= {name: Fit(*saved[name]) for name in ("since_check", "since_record")}
    saved["schedule"] = schedule_type(**saved["schedule"])
    return LoopState(snapshots=snapshots, **saved), current


CHECKPOINT_SECONDS = 15.0
_RECORDS_PER_CHECK = 5
_PROBE_FRAMES = 4_000
_GLANCE_FRAMES = 20_000
_DEV_FRAMES = 250_000
_STEPS_AT_ONCE = 32
"""Between two looks at the loss, where a look would stall a device or outweigh a tiny step."""
_BLOWN_UP = 10
"""A batch's loss of this many times that of guessing counts as infinite."""
_FEWEST_BLOWN_UP_ROWS = 32
"""One pattern may be that wrong in a sound run, so a smaller batch is allowed the loss of this many rows."""


def new_network(architecture: Architecture, recipe: Recipe, train: Examples | None = None, trial: int = 0) -> Network:
    """`scawi` and `paralysis-free` weights need `train`. Each `trial` of a run with restarts gets its own."""
    random = keyed_random(recipe.seed, "weights", trial) if trial else keyed_random(recipe.seed, "weights")
    initialization = recipe.weight_initialization()
    draw = partial(initial_parameters, architecture, initialization, random, weight_range=recipe.weight_range)
    if initialization not in ("scawi", "paralysis-free"):
        return Network(architecture, draw())
    assert train is not None
    inputs, targets = _probe(train)
    network = Network(architecture, draw(input_power=float(np.mean(np.square(inputs)))))
    if initialization == "paralysis-free":
        cure_paralysis(network, inputs, targets, recipe.weight_range, random)
    return network


def _probe(examples: Examples) -> tuple[Floats, Ints]:
    inputs, targets = examples.batch(examples.spread(_PROBE_FRAMES))
    return to_host(inputs), to_host(targets)


def fit(
    network: Network,
    train: Examples,
    dev: Examples,
    recipe: Recipe,
    *,
    checkpoint: Path | None = None,
    workers: Workers = ALONE,
    after_epoch: Callable[[Network], None] | None = None,
    progress: Progress = SILENT,
) -> History:
    """Train `network` in place. With `checkpoint`, carry on from that file and keep it up to date.

    `after_epoch` is shown the network after each epoch, and after a last one that is not whole.
    The network stays on the host, and the examples must be on the workers' device.
    """
    with threads(1 if workers.device.of_torch else workers.thread_count) as pool:
        loop = _Loop(network, train, dev, recipe, pool, workers, progress)
        if checkpoint and checkpoint.exists():
            loop.resume(checkpoint)
        loop.require_same_step()
        return loop.run(checkpoint if workers.is_leader else None, after_epoch)


def _hint_count(train: Examples, recipe: Recipe) -> int:
    if not recipe.hints:
        return 0
    if train.speaker_count < 2:
        raise SettingError("Hints name the training speakers, so at least two must be known. Use --set hints=0.")
    return train.speaker_count


class _Loop:
    def __init__(
        self,
        network: Network,
        train: Examples,
        dev: Examples,
        recipe: Recipe,
        pool: Threads,
        workers: Workers,
        progress: Progress,
    ) -> None:
        self._network, self._train, self._dev = network, train, dev
        self._recipe, self._pool, self._workers, self._progress = recipe, pool, workers, progress
        self._steps_at_once = _STEPS_AT_ONCE if workers.device.of_torch or 0 < recipe.batch_size < _STEPS_AT_ONCE else 1
        self._learner = learner = self._learner_of(network)
        self._shuffler = Shuffler(train, recipe.batch_size, recipe.seed)
        self._rate = recipe.initial_rate(learner.network.architecture)
        self._untrained = learner.evaluate(train, _PROBE_FRAMES)
        self._useless_loss = max(self._untrained.loss, math.log(network.architecture.outputs))
        # Sigmoid outputs can have a huge cross-entropy and still name the right class, so their own loss decides.
        self._is_judged_by_cost = network.architecture.output == "sigmoid"
        # Only a schedule that acts on the dev loss is worth the time that an exact one takes.
        self._dev_frames = _DEV_FRAMES if recipe.schedule in ("newbob", "newbob+") else _GLANCE_FRAMES
        schedule = make_schedule(
            recipe,
            self._rate,
            self._shuffler.epoch_steps,
            train_loss=self._untrained.loss,
            dev_loss=learner.evaluate(dev, _PROBE_FRAMES).loss,
        )
        self._state = LoopState(schedule, {"accepted": learner.snapshot()})

    def _learner_of(self, network: Network) -> Learner:
        hint_count = _hint_count(self._train, self._recipe)
        placed = with_hint_outputs(network, hint_count).on(self._workers.device)
        return Learner(placed, self._recipe, self._pool, hint_count, self._workers)

    def _trained_network(self) -> Network:
        copy_without_hints(self._learner.network, self._network)
        return self._network

    def resume(self, checkpoint: Path) -> None:
        self._state, current = load_checkpoint(checkpoint, type(self._state.schedule))
        self._learner.restore(current)
        self._progress.note(f"Resuming after step {self._state.step}.")

    def require_same_step(self) -> None:
        """It also keeps the leader from replacing the checkpoint before all have read it."""
        own = np.array([float(self._state.step)])
        total = self._workers.device.put(own.copy())
        self._workers.add_up([total])
        if to_host(total) != own * self._workers.size:
            raise SettingError("The workers found different checkpoints. Put -o on a file system that all share.")

    def run(self, checkpoint: Path | None, after_epoch: Callable[[Network], None] | None) -> History:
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
                after_epoch(self._trained_network())
            if checkpoint and (state.is_finished or now - saved > CHECKPOINT_SECONDS):
                save_checkpoint(checkpoint, state, self._learner.snapshot())
                saved = time.perf_counter()
        if state.unsettled:
            self._progress.note(
                f"The recurrent layer failed {state.unsettled:,} times to settle in {MOST_SWEEPS} sweeps, "
                "so some gradients were inexact. A lower --rate keeps its feedback weaker."
            )
        self._keep_best()
        self._trained_network()
        return state.history

    @property
    def _record_every(self) -> int:
        return math.ceil(self._state.schedule.next_check(0) / _RECORDS_PER_CHECK)

    def _steps(self, check: int) -> int:
        """Go on toward `check`, but not past a record or an epoch's end. Return the number of rows."""
        state = self._state
        periods = (self._steps_at_once, self._record_every, self._shuffler.epoch_steps)
        stop = min(check, *(period_end(state.step, period) for period in periods))
        fits = [
            self._learner.step(self._train, self._shuffler.runs(step), rate=state.schedule.rate(step), step=step)
            for step in range(state.step, stop)
        ]
        result = Fit.total(fits).on_host()
        most_nats = _BLOWN_UP * self._useless_loss * max(result.rows, _FEWEST_BLOWN_UP_ROWS)
        if not result.nats < (math.inf if self._is_judged_by_cost else most_nats):
            result = result._replace(nats=math.inf)
        state.step = stop
        state.unsettled += result.unsettled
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
        train_loss, train_cost, state.since_check = state.since_check.loss, state.since_check.mean_cost, Fit()
        dev = learner.evaluate(self._dev, self._dev_frames) if math.isfinite(train_loss) else Fit(math.inf)
        self._record(rate, dev_loss=dev.loss, dev_accuracy=dev.accuracy)
        decision = state.schedule.judge(state.step, train_loss, dev.loss)
        if decision.accepted and isinstance(state.schedule, Restarts):
            decision = state.schedule.judge_trial(state.step, train_cost, meets_goal=self._meets_goal())
        if decision.is_best:
            state.snapshots["best"] = learner.snapshot()
        if decision.restarts and isinstance(state.schedule, Restarts):
            self._restart(state.schedule.trial)
        if decision.accepted:
            state.snapshots["accepted"] = learner.snapshot()
        else:
            learner.restore(state.snapshots["accepted"])
        state.is_finished = decision.is_last
        if isinstance(state.schedule, Newbob):
            self._progress.note(
                f"Epoch {state.step / self._shuffler.epoch_steps:g} at rate {rate:g}: training loss "
                f"{train_loss:.3f}, dev loss {dev.loss:.3f}, dev accuracy {dev.accuracy:.1f}%"
                + ("" if decision.accepted else "; no better, so undone")
            )

    def _meets_goal(self) -> bool:
        errors = self._trained_network().largest_errors(*_probe(self._train))
        return bool(errors.max() < self._recipe.goal)

    def _restart(self, trial: int) -> None:
        network = new_network(self._network.architecture, self._recipe, self._train, trial)
        self._learner.restore(self._learner_of(network).snapshot())
        epoch = self._state.step // self._shuffler.epoch_steps
        self._progress.note(f"Trial {trial} has not met the goal by epoch {epoch}; restarting from new weights.")

    def _keep_best(self) -> None:
        if "best" in self._state.snapshots:
            self._learner.restore(self._state.snapshots["best"])
            probe = self._learner.evaluate(self._train, _PROBE_FRAMES)
            if probe.cost < self._untrained.cost if self._is_judged_by_cost else probe.loss < self._useless_loss:
                return
        raise DivergedError(
            f"Training diverged at rate {self._rate:g}: the loss rose above the {self._useless_loss:.2f} "
            f"of guessing. Try --rate {self._rate / 5:g}, or another --optimizer."
        )


def train_on_rows(
    train: RowExamples,
    class_count: int,
    recipe: Recipe,
    *,
    dev: RowExamples | None = None,
    workers: Workers = ALONE,
    after_epoch: Callable[[Network], None] | None = None,
) -> tuple[Network, History]:
    """Without `dev`, a schedule that asks for a dev loss gets the training loss."""
    network = new_network(recipe.architecture(train.feature_count, class_count), recipe, train)
    return network, fit(network, train, dev or train, recipe, workers=workers, after_epoch=after_epoch)
