import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.words.corpus import Clip
from pipeline.words.model import fit_recognizer
from pipeline.words.recipe import load_word_recipe
from pipeline.words.templates import Labelled, Token, plan_folds
from tests.builders import normal


def tokens_of(speakers, takes=4):
    return [Token(Clip("", None, 0, 1, w, s, None), 0) for w, s, _ in itertools.product("ab", speakers, range(takes))]


@pytest.mark.parametrize(("count", "folds"), [(2, 2), (6, 6), (45, 10)])
def test_every_clip_is_scored_once_by_a_fold_that_has_not_heard_its_speaker(count, folds):
    tokens = tokens_of(map(str, range(count)))
    plan = plan_folds(tokens, speaker_dependent=False, with_dev=True)
    assert (len(plan.folds), plan.caveats) == (folds, [])
    assert sorted(np.concatenate([fold.test for fold in plan.folds])) == list(range(len(tokens)))
    for fold in plan.folds:
        train, dev, test = ({tokens[row].speaker for row in rows} for rows in fold)
        assert dev
        assert not test & (train | dev)
        assert count == 2 or not train & dev


def test_speaker_dependent_folds_swap_the_early_and_late_takes():
    first, second = plan_folds(tokens_of("x"), speaker_dependent=True, with_dev=False).folds
    assert first.train.tolist() == second.test.tolist() == [0, 1, 4, 5]


def test_unknown_speakers_are_not_called_held_out():
    assert "--speakers" in " ".join(plan_folds(tokens_of([None]), speaker_dependent=False, with_dev=False).caveats)


def test_the_scored_clips_have_no_say_in_the_transform_the_weights_or_the_stopping_epoch():
    fold = plan_folds(tokens_of("wxyz"), speaker_dependent=False, with_dev=True).folds[0]
    targets, recipe = np.arange(32) // 16, load_word_recipe("paper", {"epochs": 6})
    data = Labelled(
        normal(32, 1, 30, 8, dtype=np.float32) + 0.1 * targets[:, None, None, None].astype("f"), targets, targets
    )
    before = fit_recognizer(data, fold, recipe)
    data.values[fold.test] *= -3
    after = fit_recognizer(data, fold, recipe)
    assert before.errors["dev"][before.epoch - 1] == min(before.errors["dev"])
    assert after.epoch == before.epoch
    assert_array_equal(
        after.recognizer.probabilities(data.values[:, 0]), before.recognizer.probabilities(data.values[:, 0])
    )
