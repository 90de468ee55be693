import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

from pipeline.api.recordings import find_recordings
from pipeline.api.transcribe import PLOT_SECONDS
from pipeline.base.messages import SILENT
from pipeline.base.phones import ENGLISH_IPA, Inventory
from pipeline.formats import ctm
from pipeline.model.inference import spellings
from pipeline.report import example

COMMAND = [sys.executable, "-m", "pipeline"]


@pytest.mark.parametrize(
    ("files", "given", "names"),
    [
        (["a/x.wav", "b/x.wav"], ["."], ["a/x", "b/x"]),
        (["a/x.wav", "b/x.wav", "b/y.wav"], ["a", "b"], ["a/x", "b/x", "y"]),
        (["x.flac", "x.wav", "x.wav.wav"], ["."], ["x.flac", "x.wav", "x.wav-2"]),
        (["a/X.wav", "b/x.wav"], ["a", "b"], ["X", "x-2"]),
        (["x y.wav", "x_y.wav"], ["."], ["x y", "x_y-2"]),
        (["a/x.wav"], ["a/x.wav", "a/../a/x.wav", "a"], ["x"]),
        (["con.wav", "who?.wav", "who_.wav"], ["."], ["con_", "who_", "who_-2"]),
    ],
)
def test_every_recording_gets_a_name_of_its_own(tmp_path, files, given, names):
    for file in files:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    found = find_recordings([tmp_path / path for path in given], None, SILENT)
    named = {name: utterance.recording.path for name, (utterance,) in found.recordings.items()}
    assert named == {name: tmp_path / file for name, file in zip(names, files, strict=True)}


@pytest.mark.parametrize("suffix", ["TextGrid", "ctm", "json", "csv", "mlf"])
def test_good_files_are_done_and_bad_ones_named(phonepipe, mixed_folder, tmp_path, suffix):
    (tmp_path / "void").mkdir()
    output = tmp_path / "out"
    status, _, err = phonepipe("transcribe", mixed_folder, tmp_path / "void", "-o", output, "--format", suffix)
    assert status == 1
    assert "broken.wav" in err
    assert "void: there is no audio file" in err
    written = {path.relative_to(output).as_posix() for path in output.rglob("[!.]*.*")}
    assert written == {f"{name}.{suffix}" for name in ("anna/take 1", "björn/take 1", "click")}


def test_a_printed_ctm_keeps_equal_stems_apart(phonepipe, mixed_folder, tmp_path):
    (tmp_path / "all.ctm").write_text(phonepipe("transcribe", mixed_folder).out, encoding="utf-8")
    assert set(ctm.read(tmp_path / "all.ctm")) == {"anna/take_1", "björn/take_1"}


def test_a_picture_is_added_to_finished_output(phonepipe, sentence, tmp_path):
    assert phonepipe("transcribe", sentence, "-o", tmp_path).status == 0
    assert phonepipe("transcribe", sentence, "-o", tmp_path, "--plot").status == 0
    assert imread(tmp_path / f"{sentence.stem}.png").std() > 0.05


@pytest.mark.parametrize("options", [["--plot"], ["--format", "textgrid"]])
def test_what_cannot_be_printed_asks_for_a_folder(phonepipe, mixed_folder, options):
    status, out, err = phonepipe("transcribe", mixed_folder, *options)
    assert (status, out) == (1, "")
    assert "-o" in err


def test_the_plot_of_a_long_recording_shows_its_start(model, samples, tmp_path, monkeypatch):
    soundfile.write(tmp_path / "long.wav", np.resize(samples, 12 * 16000), 16000)
    soundfile.write(tmp_path / "click.wav", samples[:40], 16000)
    drawn = []
    monkeypatch.setattr(example, "save_example", lambda shown, path: drawn.append(shown))
    model.transcribe_files(tmp_path, tmp_path / "out", plot=True)
    (shown,) = drawn
    assert shown.name == "long (the first 10 s of 12.0 s)"
    expected = model.posteriors(tmp_path / "long.wav", per="phone")[: 100 * PLOT_SECONDS]
    np.testing.assert_allclose(shown.phone_posteriors, expected, atol=1e-4)


def test_ipa_respells_only_english(model, sentence):
    plain = [phone.label for phone in model.transcribe(sentence)]
    assert [phone.label for phone in model.transcribe(sentence, ipa=True)] == [ENGLISH_IPA[label] for label in plain]
    other = replace(model, inventory=Inventory(("a", *model.phones[1:])))
    assert "sh" in spellings(other, ipa=True)


def test_one_file_prints_utf8_in_any_locale_and_imports_little(sentence):
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run(
        [*COMMAND, "transcribe", sentence, "--ipa", "--format", "json"],
        env=environment,
        capture_output=True,
        check=True,
    )
    labels = {segment["label"] for segment in json.loads(done.stdout.decode())[0]["tiers"][0]["segments"]}
    assert labels <= set(ENGLISH_IPA.values())
    assert not "".join(labels).isascii()
    imported = {line.split("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {"librosa", "sklearn", "joblib", "matplotlib", "av", "onnx"}


def test_a_closed_pipe_ends_quietly(sentence):
    reader, writer = os.pipe()
    os.close(reader)
    environment = os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run([*COMMAND, "transcribe", sentence], stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize("command", [["transcribe"], ["posteriors", "--format=npy"]])
def test_many_files_in_processes_give_what_few_do_in_threads(phonepipe, mixed_folder, tmp_path, monkeypatch, command):
    few = phonepipe(*command, mixed_folder, "-o", tmp_path / "few")
    monkeypatch.setattr("pipeline.api.recordings._WORTH_PROCESSES", 1)
    monkeypatch.setattr("pipeline.api.recordings._BATCH", 2)
    many = phonepipe(*command, mixed_folder, "-o", tmp_path / "many")
    assert few.status == many.status == 1
    written = [{p.name: p.read_bytes() for p in (tmp_path / name).rglob("[!.]*.*")} for name in ("few", "many")]
    assert written[0] == written[1] != {}
