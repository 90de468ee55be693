import json

import pytest

from pipeline import compare, score, train
from pipeline.base.errors import SettingError
from pipeline.studies.study import Study
from tests.builders import TINY

SETTINGS = {key: value for key, value in TINY.items() if key != "rate"} | {"epochs": 3}


def test_arms_are_ranked_by_the_errors_that_score_counts(tiny_store, tmp_path):
    study = {"optimizers": ["adamw"], "seeds": 1, "tries": 1, "test": tiny_store.path, **SETTINGS}
    (by_loss,) = compare(tiny_store.path, tmp_path / "study", **study).cells
    (by_errors,) = compare(tiny_store.path, tmp_path / "study", measure="phone-error-rate", **study).cells
    assert (by_loss.measure, by_errors.measure) == ("test cross-entropy", "phone error rate (%)")
    model = train(tiny_store.path, tmp_path / "run", optimizer="adamw", **SETTINGS | by_errors.chosen[0])
    assert by_errors.mean == pytest.approx(score(model, tiny_store.path).phone_error_rate, abs=1.5)


def test_both_measures_come_from_one_run_and_rates_from_a_part_of_the_speech(tiny_store, tmp_path):
    design = Study(measure="both", search_hours=tiny_store.hours / 3, seeds=1, tries=2)
    study = {"study": design, "optimizers": ["adamw"], "test": tiny_store.path, **SETTINGS}
    by_loss, by_errors = compare(tiny_store.path, tmp_path, **study).cells
    runs = [json.loads(file.read_text()) for file in tmp_path.glob("runs/*.json")]
    (reported,) = (run for run in runs if run["decoded"])
    assert (by_loss.mean, by_errors.mean) == (reported["test"], reported["decoded"]["test"])
    assert by_errors.measure == "phone error rate (%)"
    (tried,) = (run for run in runs if run["recipe"] == reported["recipe"] | {"seed": 1000})
    assert tried["inputs"].endswith(" h")
    assert compare(tiny_store.path, tmp_path, dry_run=True, **study).runs_left == 0


def test_toy_problems_have_no_phone_error_rate(tmp_path):
    with pytest.raises(SettingError, match="--measure is for a store"):
        compare(None, tmp_path, task="xor", measure="phone-error-rate")
