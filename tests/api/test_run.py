import shutil

import pytest

from pipeline import run, score
from pipeline.base.errors import DivergedError, SettingError
from pipeline.base.messages import Progress
from pipeline.model.model import Model
from pipeline.training import loop
from tests.builders import Listener, files_in, tiny_recipe
from tests.corpus.builders import write

pytestmark = pytest.mark.usefixtures("_unrendered_plots")


@pytest.fixture
def run_here(tiny_corpus, tmp_path):
    def again(recipe=None, **options):
        return run(tiny_corpus, tmp_path / "run", recipe=recipe or tiny_recipe(), **options)

    return again


def test_a_refusal_changes_nothing(run_here, tiny_corpus, tmp_path):
    run_here()
    before = files_in(tmp_path)
    for change in ({"bands": 20}, {"dev": tiny_corpus}, {"test": tiny_corpus}, {"recipe": tiny_recipe(seed=1)}):
        with pytest.raises(SettingError, match="--overwrite"):
            run_here(**change)
        assert files_in(tmp_path) == before
    with pytest.raises(DivergedError):
        run_here(tiny_recipe(rate=1000), bands=20, overwrite=True)
    assert files_in(tmp_path) == before


def test_a_removed_store_is_made_again_without_training(run_here, tmp_path):
    first, listener = run_here(), Listener()
    shutil.rmtree(tmp_path / "run/store")
    assert run_here(progress=listener).scores == first.scores
    assert "already finished" in listener.notes


def test_the_old_result_stays_until_the_new_one_is_whole(run_here, tmp_path, monkeypatch):
    run_here()
    before = files_in(tmp_path)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    for stop in (Listener(stop_at=5), Listener("Scoring", stop_at=1)):
        with pytest.raises(KeyboardInterrupt):
            run_here(bands=20, overwrite=True, progress=stop)
        assert before.items() <= files_in(tmp_path).items()
    assert "Resuming" in stop.notes
    result = run_here(bands=20, overwrite=True, progress=Listener(stop_at=1))
    model = Model.load(result.model)
    assert model.config.bands == 20
    assert score(model, tmp_path / "run/store").phone_error_rate == result.scores.phone_error_rate
    assert files_in(tmp_path).keys() == before.keys()
    assert run_here(bands=20).scores == result.scores


def test_a_second_run_on_one_folder_is_refused(run_here):
    class Rival(Progress):
        refusals = 0

        def note(self, text):
            if text.startswith(("Training on", "Scoring")) or "utterances" in text:
                with pytest.raises(SettingError, match="Another phonepipe command"):
                    run_here(overwrite=True)
                self.refusals += 1

    rival = Rival()
    run_here(progress=rival)
    assert rival.refusals >= 2


@pytest.mark.parametrize("name", ["report.html", "scores.json"])
def test_a_file_of_the_users_is_never_replaced(run_here, tmp_path, name):
    run_here()
    write(tmp_path / "run" / name, "mine")
    before = files_in(tmp_path)
    with pytest.raises(SettingError, match=f"{name}.*never replaced"):
        run_here(overwrite=True)
    assert files_in(tmp_path) == before


def test_test_speakers_that_differ_only_in_case_are_not_held_out(tiny_corpus, tmp_path):
    first, second, third, *others = sorted(path for path in tiny_corpus.iterdir() if path.is_dir())
    for folder in others:
        shutil.copytree(folder, tmp_path / "main" / folder.name)
    shutil.copytree(first, tmp_path / "main/Ann")
    shutil.copytree(second, tmp_path / "other/ANN")
    shutil.copytree(third, tmp_path / "other/Bea")
    listener = Listener()
    result = run(tmp_path / "main", tmp_path / "run", test=tmp_path / "other", recipe=tiny_recipe(), progress=listener)
    assert "Test shares speakers with training or dev (ANN)" in listener.notes
    assert not result.scores.held_out
