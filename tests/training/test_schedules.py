import math

import pytest

from pipeline.network.losses import Fit
from pipeline.training.recipe import load_recipe
from pipeline.training.schedules import WarmupDecay, make_schedule


def follow(dev_losses, train_losses=None, **settings):
    """The rates used, the epochs rejected, the best epoch and the last, from rate 1 and loss 5."""
    schedule = make_schedule(load_recipe("classic", settings), 1, 10, train_loss=5, dev_loss=5)
    rates, rejected, best = [], [], None
    for epoch, losses in enumerate(zip(train_losses or dev_losses, dev_losses, strict=True), 1):
        rates.append(schedule.rate(10 * epoch - 1))
        verdict = schedule.judge(10 * epoch, *(Fit(loss, rows=1) for loss in losses), None)
        rejected += [] if verdict.accepted else [epoch]
        best = epoch if verdict.is_best else best
        if verdict.is_last:
            return rates, rejected, best, epoch
    return rates, rejected, best, None


def test_newbob_gives_the_known_answer():
    assert follow([3, 2.5, 2.49, 2.4, 2.41]) == ([1, 1, 1, 0.5, 0.25], [5], 4, 5)


def test_newbob_plus_gives_the_known_answer():
    losses = [3, 3.1, 2.5, 2.49, 2.6, 2.4, 2.399]
    assert follow(losses, schedule="newbob+") == ([1, 1, 1, 1, 1, 0.5, 0.25], [2, 5], 7, 7)


def test_nan_is_a_rejection_and_the_epoch_that_starts_halving_is_never_the_last():
    assert follow([3, math.nan, 2]) == ([1, 1, 0.5], [2], 3, None)


def test_watching_the_training_loss_still_returns_the_best_dev_epoch_even_if_rejected():
    assert follow([3, 2, 4], train_losses=[3, 3.5, 2], watch="train") == ([1, 1, 0.5], [2], 2, None)


def test_newbob_keeps_within_its_least_and_most_epochs():
    assert follow([3] * 9, min_epochs=6)[-1] == 6
    assert follow([4, 3, 2, 1], epochs=3)[-1] == 3


def test_the_rate_warms_up_and_decays_toward_zero():
    schedule = WarmupDecay(peak_rate=2, warmup_steps=4, total_steps=100)
    assert [schedule.rate(step) for step in (0, 1, 3, 50, 99)] == pytest.approx([0.5, 1, 1.94, 1, 0.02])


def test_a_short_run_reaches_its_rate():
    schedule = make_schedule(load_recipe(overrides={"epochs": 1}), 1, 20, train_loss=5, dev_loss=5)
    assert max(map(schedule.rate, range(20))) == pytest.approx(0.85)
