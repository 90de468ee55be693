import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline.api import run as demo
from pipeline.cli import printing, terminal
from pipeline.formats.tensors import MODEL_FILE
from pipeline.model.model import Model
from pipeline.text import espeak
from tests.builders import ABC, TINY_OPTIONS, copy_corpus, files_in
from tests.corpus.builders import labelled, write

pytestmark = pytest.mark.usefixtures("_unrendered_plots")


@pytest.fixture(autouse=True)
def _work_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(phonepipe, tiny_corpus, tiny_store, tiny_run):
    """Runs a command line in which CORPUS, VOICE, STORE, RUN and TINY stand for the shared samples."""
    voice = tiny_corpus / tiny_store.speakers[0]
    samples = {"CORPUS": [tiny_corpus], "VOICE": [voice], "STORE": [tiny_store.path], "RUN": [tiny_run]}
    samples["TINY"] = TINY_OPTIONS
    return lambda line: phonepipe(*(part for word in line.split() for part in samples.get(word, [word])))


def test_help_lists_the_commands_without_importing_numpy():
    shown = subprocess.run([sys.executable, "-X", "importtime", "-m", "pipeline", "--help"], capture_output=True)
    assert set(b"demo run prepare train score align download".split()) <= set(shown.stdout.split())
    assert b"numpy" not in shown.stderr


@pytest.mark.parametrize(
    ("flag", "commands"),
    [
        ("--device", "demo,run,train,score,transcribe,align,posteriors"),
        ("--scheduler", "demo,run,prepare,transcribe,align,posteriors,compare"),
        ("--scheduler", "words evaluate,words train,words recognize,words demo"),
    ],
)
def test_commands_have_the_shared_options(command, flag, commands):
    assert all(flag in command(f"{name} --help").out for name in commands.split(","))


@pytest.mark.parametrize("name", ["transcribe", "align", "posteriors"])
def test_the_device_reaches_the_model(command, name):
    status, _, err = command(f"{name} VOICE -o out --device abacus")
    assert status == 1
    assert "abacus" in err


@pytest.mark.parametrize("setting", ["output=elsewhere", "bands=23", "strict=true"])
def test_a_setting_is_never_taken_for_an_option(command, setting):
    assert "Use the option --" in command(f"run CORPUS -o out --set {setting}").err


def test_prepare_train_and_score_chain(command):
    assert "48 utterances, 6 speakers" in command("prepare CORPUS -o store").out
    trained = command("train store -o run TINY --optimizer adamw --seed 3")
    assert trained.out == f"Model: {Path('run', MODEL_FILE)}\n"
    assert "Held out for dev" in trained.err
    assert "--from english" in trained.err
    assert Model.load(Path("run")).provenance.recipe.items() >= {"optimizer": "adamw", "seed": 3}.items()
    scores = json.loads(command("score run store --json").out)
    assert scores.keys() >= {"cross_entropy", "state_accuracy", "phone_accuracy", "phone_error_rate", "speakers"}
    assert scores["held_out"] is False
    text = command("score run store").out
    assert "NOT held out" in text
    assert f"{scores['phone_error_rate']:.1f}%" in text


def test_run_scores_speakers_that_it_held_out_and_can_be_repeated(command):
    scores = json.loads(command("run CORPUS -o out TINY --json").out)
    heard = Model.load(Path("out")).provenance
    assert scores["held_out"]
    assert not {row["speaker"] for row in scores["speakers"]} & {*heard.train.speakers, *heard.dev.speakers}
    assert json.loads(Path("out/scores.json").read_bytes()) == scores
    assert Path("out/report.html").is_file()
    again = command("run CORPUS -o out TINY")
    assert "already finished" in again.err
    assert "--from english" in again.out


def test_only_a_model_of_little_english_gets_advice(tiny_model, bundled_model):
    foreign = replace(tiny_model, inventory=ABC)
    assert [bool(printing._better_start(each)) for each in (tiny_model, bundled_model, foreign)] == [True, False, False]


def test_run_takes_dev_and_test_corpora(command, tiny_corpus, tiny_store):
    train, dev, test = tiny_store.speakers[:3]
    for part, speaker in zip("abc", (train, dev, test), strict=True):
        copy_corpus(tiny_corpus / speaker, Path(part, speaker), without=["*.txt"])
    result = command("run a -o out --dev b --test c --speakers 1 TINY --json")
    assert result.status == 0, result.err
    scores = json.loads(result.out)
    heard = Model.load(Path("out")).provenance
    assert (heard.train.speakers, heard.dev.speakers) == ([train], [dev])
    assert [row["speaker"] for row in scores["speakers"]] == [test]


def test_run_works_with_one_speaker_but_calls_nothing_held_out(command):
    result = command("run VOICE -o out TINY")
    assert "NOT held out" in result.out
    assert "--speakers" in result.err


def test_demo_says_that_its_voices_are_synthetic(command, monkeypatch):
    monkeypatch.setattr(demo, "VOICES", 4)
    monkeypatch.setattr(demo, "SENTENCES_PER_VOICE", 3)
    shown = command("demo -o out TINY").out
    assert all(phrase in shown for phrase in ("Held-out speakers", "synthetic", "phonepipe run"))
    assert Path("out", MODEL_FILE).is_file()


def test_align_renews_all_but_a_corrected_file_for_another_model(command):
    assert "aligned 8 recordings" in command("align VOICE -o out --model RUN").out
    corrected = write(next(Path("out").glob("*.TextGrid")), "by hand")
    assert "--overwrite" in command("align VOICE -o out").err
    assert corrected.name in command("align VOICE -o out --overwrite").out
    assert corrected.read_text() == "by hand"
    assert "Already done: 7 files" in command("align VOICE -o out").out


def test_download_without_a_name_lists_the_corpora(phonepipe):
    assert "mini-librispeech" in phonepipe("download").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("prepare nowhere -o out", "nowhere"),
        ("prepare small -o out --bands 0", "--bands"),
        ("prepare small -o out --labels nowhere", "nowhere"),
        ("prepare small -o mine", "not a store's"),
        ("prepare small -o mine --overwrite", "not a store's"),
        ("prepare small -o mine/notes.txt/out", "notes.txt"),
        ("train CORPUS -o out", "phonepipe prepare"),
        ("train STORE -o out --dev nowhere", "nowhere does not exist"),
        ("train STORE -o out --recipe clasic", "Did you mean classic"),
        ("train STORE -o out --seed -1", "seed cannot be -1"),
        ("train STORE -o mine --overwrite", "not a phonepipe run"),
        ("train STORE -o mine/notes.txt", "not a phonepipe run"),
        ("transcribe VOICE --model large", "a run folder, or english"),
        ("score STORE RUN", "expected a phone model"),
        ("score mine/notes.txt STORE", "not a phone model"),
        ("score RUN STORE --split test", "no test part"),
        ("score RUN STORE --report mine/notes.txt", "never replaced"),
        ("run small -o mine", "not a phonepipe run"),
        ("demo -o mine", "not a phonepipe run"),
        ("synthesize -o mine", "already in use"),
        ("synthesize -o out --sentences 0", "not 0"),
        ("synthesize -o out --language catalan --phone-times", "English only"),
        ("align mine -o out --model RUN", "mine"),
        ("align CORPUS -o out --model RUN --format praat", "textgrid"),
    ],
)
def test_a_usual_mistake_gets_a_message_and_changes_nothing(command, tmp_path, line, message):
    write(tmp_path / "mine/notes.txt", "mine")
    labelled(tmp_path / "small")
    before = files_in(tmp_path)
    status, out, err = command(line)
    assert (status, out) == (1, "")
    assert message in err
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_wait_shows_in_a_terminal_only(is_terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(is_terminal)))
    monkeypatch.setenv("TERM", "xterm")
    with terminal.shown() as progress:
        progress.advance("Thinking", 0, 1)
        monkeypatch.setattr(terminal, "_WORTH_A_LINE_SECONDS", -1)
    assert ("Thinking" in capsys.readouterr().err) == is_terminal


def test_the_demo_leaves_nothing_without_its_extra(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "espeakng_loader", None)
    monkeypatch.setattr(espeak, "library", espeak.library.__wrapped__)
    assert "demo extra" in command("demo -o out").err
    assert not Path("out").exists()
