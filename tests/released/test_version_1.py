"""Files of the first release, made by remake.py. Only the command line and the public API may be used here."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import pipeline

pytestmark = pytest.mark.usefixtures("_unrendered_plots")

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "version-1.json").read_bytes())
COMMANDS = {name: command.split() for name, command in RELEASED["commands"].items()}
TRANSCRIPT_ONLY = "espeak-annie"
WORK = {
    "run": "run/*.safetensors",
    "train": "trained/*.safetensors",
    "study": "study/runs/*",
    "toy study": "xor/runs/*",
}


@pytest.fixture(autouse=True)
def _released_files(tmp_path, monkeypatch):
    """Each test works in its own copy, as if the first release had written it there."""
    with tarfile.open(HERE / "version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for index in tmp_path.rglob("store.json"):
        place = json.dumps(str(tmp_path.resolve()))[1:-1]
        index.write_text(index.read_text(encoding="utf-8").replace(RELEASED["place"], place), encoding="utf-8")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def later_release(tmp_path_factory):
    """Runs a command with a copy of the package that has other defaults and another version."""
    folder = tmp_path_factory.mktemp("later-release")
    shutil.copytree(Path(pipeline.__file__).parent, folder / "pipeline")
    for recipe in folder.rglob("recipes/*.toml"):
        changed = re.sub(r"(?m)^(warmup_steps|mask_bands) = \d+", r"\g<0>1", recipe.read_text(encoding="utf-8"))
        recipe.write_text(changed, encoding="utf-8")
    assert re.search(r"warmup_steps = \d+1\n", next(folder.rglob("fast.toml")).read_text(encoding="utf-8"))
    (folder / "phonepipe-99.dist-info").mkdir()
    (folder / "phonepipe-99.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: phonepipe\nVersion: 99\n")

    def run(*arguments):
        command, environment = [sys.executable, "-m", "pipeline", *arguments], os.environ | {"PYTHONPATH": str(folder)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240, check=False)
        assert done.returncode == 0, done.stderr

    return run


def succeeded(result):
    assert result.status == 0, result.err
    return result


def state_of(pattern):
    files = {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path().glob(pattern)}
    assert files
    return files


def rows(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(("run", "store"), [("run", "run/store"), ("trained", "store")])
def test_a_model_scores_a_store_as_it_did(phonepipe, run, store):
    shutil.rmtree("corpus")
    scores = json.loads(succeeded(phonepipe("score", run, store, "--split", "all", "--json")).out)
    found = {row["speaker"]: row for row in scores["speakers"]}
    released = {row["speaker"]: row for row in RELEASED["scores"][run]}
    assert found.keys() == released.keys()
    assert found[TRANSCRIPT_ONLY]["reference_phones"] > 60
    # The first release let the model choose a transcript's pronunciations, which made the reference its own.
    for speaker in released.keys() - {TRANSCRIPT_ONLY}:
        for figure in released[speaker].keys() - {"speaker"}:
            assert found[speaker][figure] == pytest.approx(released[speaker][figure], rel=1e-4), figure


def test_a_model_knows_whom_it_has_heard():
    model = pipeline.load("run/model.safetensors")
    assert model.score("run/store").held_out
    assert not model.score("store", split="all").held_out


def test_a_store_with_times_and_transcripts_trains_a_new_model():
    shutil.rmtree("corpus")
    model = pipeline.train("store", "new", hidden=[24], bases=4, batch_size=256, min_steps=60, realignments=1)
    assert model.score("store", split="all").phone_accuracy > 35


@pytest.mark.parametrize(("name", "tolerance"), [("lpc", 1e-3), ("posteriors", 0.05)])
def test_a_word_model_names_the_words_as_it_did(name, tolerance):
    """Log-Mel frames are made anew from the audio, so the phone model's input may differ a little."""
    shutil.rmtree("run")
    model = pipeline.load_words(name)
    assert model.vocabulary == list("0123456789")
    for clip, (word, confidence) in RELEASED["words"][name].items():
        assert tuple(model.recognize(f"digits/{clip}")) == (word, pytest.approx(confidence, abs=tolerance))


@pytest.mark.parametrize("name", WORK)
def test_repeating_a_finished_command_trains_nothing(phonepipe, name):
    before = state_of(WORK[name]), state_of("**/frames.f32")
    succeeded(phonepipe(*COMMANDS[name]))
    assert (state_of(WORK[name]), state_of("**/frames.f32")) == before


@pytest.mark.parametrize("name", WORK)
def test_new_defaults_leave_finished_work_alone(later_release, name):
    before = state_of(WORK[name])
    later_release(*COMMANDS[name])
    assert state_of(WORK[name]) == before


@pytest.mark.parametrize(("name", "folder"), [("study", "study"), ("toy study", "xor")])
def test_a_study_gives_the_results_that_it_gave(phonepipe, name, folder):
    before = json.loads(Path(folder, "results.json").read_bytes())
    after = json.loads(succeeded(phonepipe(*COMMANDS[name], "--json")).out)
    for table, keys in {"cells": ("values", "chosen"), "pairs": ("first", "second", "difference")}.items():
        for old, new in zip(before[table], after[table], strict=True):
            assert [new[key] for key in keys] == [old[key] for key in keys]


def test_an_interrupted_run_resumes_and_ends_as_the_uninterrupted_one_did(phonepipe):
    before = state_of("interrupted/labels.safetensors")
    assert re.search(r"Resuming after step [1-9]", succeeded(phonepipe(*COMMANDS["interrupted"])).err)
    assert state_of("interrupted/labels.safetensors") == before
    resumed, whole = (rows(f"{folder}/history.csv")[-1] for folder in ("interrupted", "run"))
    assert resumed["epoch"] == whole["epoch"]
    assert float(resumed["dev_loss"]) == pytest.approx(float(whole["dev_loss"]), rel=0.02)
