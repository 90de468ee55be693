import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pipeline.base.errors import DivergedError
from pipeline.base.parallel import threads
from pipeline.base.phones import IGNORED
from pipeline.optim import RULES
from pipeline.training import batches, learner, loop
from pipeline.training.batches import Batch, Examples, Shuffler
from pipeline.training.learner import Learner
from pipeline.training.loop import load_checkpoint
from pipeline.training.recipe import load_recipe
from pipeline.training.schedules import Newbob
from pipeline.training.workers import Workers
from tests.builders import Listener, normal, tiny_recipe

every_rule = pytest.mark.parametrize("optimizer", RULES)
every_mini_batch_rule = pytest.mark.parametrize("optimizer", [n for n, r in RULES.items() if not r.recipe_settings])


class Points(Examples):
    """The class of a point is its largest coordinate. In epoch `spoilt_epoch`, the targets are wrong."""

    def __init__(self, spoilt_epoch=None):
        self.inputs = normal(1024, 1, 4, dtype=np.float32)
        self.spoilt_epoch, self.is_spoilt = spoilt_epoch, False
        super().__init__(np.where(np.arange(1024) % 9, self.inputs[:, 0].argmax(axis=1), IGNORED))

    def begin_pool(self, epoch, runs):
        self.is_spoilt = epoch == self.spoilt_epoch

    def batch(self, runs):
        rows = runs[:, None, None]
        return Batch(self.inputs[runs], self.targets[rows], rows)

    def training_batch(self, runs, random):
        batch = self.batch(runs)
        return batch._replace(targets=(batch.targets + self.is_spoilt) % 4)


def untrained(recipe):
    return recipe.architecture(4, 4)


def trained(train=None, checkpoint=None, progress=None, **settings):
    recipe = tiny_recipe(**{"batch_size": 64, "epochs": 3, "loss": "cross-entropy"} | settings)
    network, history = loop.fit(
        untrained(recipe), train or Points(), Points(), recipe, checkpoint=checkpoint, progress=progress or Listener()
    )
    return np.concatenate(network.parameters, axis=None), history


def test_each_epoch_is_a_new_order_of_the_labelled_rows():
    examples = Points()
    shuffler = Shuffler(examples, batch_size=91, seed=0)
    first, second = np.reshape([shuffler.runs(step) for step in range(2 * shuffler.epoch_steps)], (2, -1))
    assert sorted(first) == sorted(second) == examples.labelled_rows.tolist()
    assert (first != second).any()


@every_mini_batch_rule
@pytest.mark.parametrize("schedule", ["warmup-decay", "newbob"])
def test_every_mini_batch_rule_learns_under_every_schedule(optimizer, schedule):
    _, history = trained(optimizer=optimizer, schedule=schedule, epochs=10)
    assert history[-1]["dev_loss"] < history[0]["train_loss"]
    assert history[-1]["dev_accuracy"] > 50


@every_rule
@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
def test_every_method_learns_at_its_defaults(optimizer, activation):
    length = {"epochs": 60 if RULES[optimizer].recipe_settings.get("batch_size") == 0 else 2}
    plain = {"batch_size": 16, "initialization": "glorot", "epochs": 30}
    own = length if RULES[optimizer].recipe_settings else plain
    recipe = load_recipe(overrides={"hidden": [12], "activation": activation, "optimizer": optimizer} | own)
    assert loop.fit(untrained(recipe), Points(), Points(), recipe)[1][-1]["dev_accuracy"] > 80


def test_a_full_batch_adds_up_over_pieces_and_threads(monkeypatch):
    def weights(piece_rows, thread_count):
        monkeypatch.setattr(learner, "_PIECE_FRAMES", piece_rows)
        recipe = load_recipe(overrides={"hidden": [6], "optimizer": "vogl", "epochs": 5})
        network, _ = loop.fit(untrained(recipe), Points(), Points(), recipe, workers=Workers(thread_count=thread_count))
        return np.concatenate(network.parameters, axis=None)

    assert_allclose(weights(100, 3), weights(5000, 1), atol=1e-4)


def test_a_large_corpus_is_shuffled_in_pools_that_each_sample_all_of_it(monkeypatch):
    monkeypatch.setattr(batches, "POOL_ROWS", 200)
    monkeypatch.setattr(batches, "PIECE_ROWS", 4)
    examples = Points()
    shuffler = Shuffler(examples, batch_size=13, seed=0)
    first, second = np.reshape([shuffler.runs(step) for step in range(2 * shuffler.epoch_steps)], (2, 5, -1))
    assert sorted(first.ravel()) == sorted(second.ravel()) == examples.labelled_rows.tolist()
    assert len(np.intersect1d(first[0], second[0])) < first.shape[1] / 2
    for pool in first:
        assert len(np.unique(pool // 128)) >= 7
        assert len(np.unique(np.searchsorted(examples.labelled_rows, pool) // 4)) <= len(pool) / 4 + 2
        assert np.mean(np.diff(pool) == 1) < 0.05
    assert_array_equal(Shuffler(examples, 13, seed=0).runs(40), shuffler.runs(40))


def test_a_step_shared_among_threads_is_the_same_step():
    recipe = tiny_recipe(optimizer="mn-sgd", batch_size=900)
    with threads() as pool:
        alone, shared = (Learner(untrained(recipe), Points(), recipe, pool._replace(size=size)) for size in (1, 3))
        for each in (alone, shared):
            each.step(np.arange(900), rate=0.001, step=0)
    for name, array in alone.snapshot().items():
        assert_allclose(shared.snapshot()[name], array, atol=1e-5)


@every_mini_batch_rule
def test_a_rejected_epoch_is_undone_bit_for_bit(optimizer, tmp_path):
    def state_after(epochs):
        checkpoint, listener = tmp_path / f"{epochs}.safetensors", Listener()
        trained(Points(spoilt_epoch=2), checkpoint, listener, optimizer=optimizer, schedule="newbob", epochs=epochs)
        assert ("undone" in listener.notes) == (epochs == 3)
        _, current = load_checkpoint(checkpoint, Newbob(0, 0, epoch_steps=0, total_steps=0))
        return {name: array.tobytes() for name, array in current.items()}

    assert state_after(3) == state_after(2)


@every_rule
@pytest.mark.parametrize(("schedule", "task"), [("warmup-decay", "Training"), ("newbob+", "Epoch 2")])
def test_resuming_ends_at_the_same_weights(optimizer, schedule, task, tmp_path, monkeypatch):
    settings = {"optimizer": optimizer, "schedule": schedule, "dropout": 0.1}
    checkpoint, listener = tmp_path / "checkpoint", Listener()
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        with pytest.raises(KeyboardInterrupt):
            trained(None, checkpoint, Listener(task, stop_at=7), **settings)
    assert_array_equal(trained(None, checkpoint, listener, **settings)[0], trained(**settings)[0])
    assert "Resuming" in listener.notes


@pytest.mark.parametrize("schedule", ["warmup-decay", "newbob"])
@pytest.mark.filterwarnings("error")
def test_a_diverging_run_stops_and_suggests_a_lower_rate(schedule):
    with pytest.raises(DivergedError, match=r"diverged at rate 1000.*--rate 200"):
        trained(optimizer="sgd", rate=1000, schedule=schedule)
