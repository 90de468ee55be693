"""What `transcribe`, `align`, `posteriors` and `export` may replace, and how they resume."""

import shutil
from pathlib import Path

import pytest

from pipeline.base.files import LEDGER_FILE, write_lock
from pipeline.formats import ledger
from pipeline.model.model import BUNDLED_MODEL

pytestmark = pytest.mark.usefixtures("_unrendered_plots")

COMMANDS = {
    "transcribe": (["transcribe"], ".TextGrid"),
    "align": (["align"], ".TextGrid"),
    "align-csv": (["align", "--format=csv"], ".csv"),
    "posteriors": (["posteriors", "--format=ark"], ".ark"),
}


@pytest.fixture
def corpus(tmp_path, sentence):
    """Three recordings whose transcripts are phones, which need no lexicon."""
    folder = tmp_path / "in"
    folder.mkdir()
    for name in "abc":
        shutil.copy(sentence, folder / f"{name}.wav")
        (folder / f"{name}.txt").write_text("sh iy hh ae d")
    return folder


@pytest.fixture(params=COMMANDS)
def job(request, phonepipe, corpus, tmp_path):
    """A command on the corpus, and its three files."""
    command, suffix = COMMANDS[request.param]
    options = ["--transcripts=phones"] if "align" in command else []

    def run(*more):
        return phonepipe(*command, corpus, "-o", tmp_path / "out", *options, *more)

    return run, [tmp_path / f"out/{name}{suffix}" for name in "abc"]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path):
    path.write_bytes(path.read_bytes().replace(b"sil", b"aa") + b"\n")
    return path.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_file_of_the_users_stops_the_command_and_no_flag_is_recommended(job, flags):
    run, files = job
    files[1].parent.mkdir()
    files[1].write_text("mine")
    status, _, err = run(*flags)
    assert status == 1
    assert str(files[1]) in err
    assert "--overwrite" not in err
    assert contents(files[1].parent) == {Path(files[1].name): b"mine"}


def test_other_results_need_the_flag_and_corrections_outlive_it(job):
    run, files = job
    run()
    corrected, before = edit(files[0]), contents(files[0].parent)
    status, _, err = run("--channel=1")
    assert (status, "--overwrite" in err) == (1, True)
    assert contents(files[0].parent) == before
    status, out, err = run("--channel=1", "--overwrite")
    assert (status, files[0].read_bytes()) == (0, corrected)
    assert f"edited: {files[0]}" in out + err
    assert run("--channel=1").status == 0


def test_changed_audio_is_not_taken_for_done(job, corpus, tiny_corpus):
    run, files = job
    run()
    before = [file.read_bytes() for file in files]
    shutil.copy(max(tiny_corpus.rglob("*.wav")), corpus / "b.wav")
    assert "--overwrite" in run().err
    assert run("--overwrite").status == 0
    assert [file.read_bytes() == old for file, old in zip(files, before, strict=True)] == [True, False, True]


@pytest.mark.parametrize("is_recorded", [False, True])
def test_an_interrupted_command_resumes_to_the_same_files(job, monkeypatch, is_recorded):
    run, files = job
    output, record = files[0].parent, ledger.record
    run()
    whole = contents(output)
    shutil.rmtree(output)

    def interrupted(path, *details):
        if is_recorded or path != files[1]:
            record(path, *details)
        if path == files[1]:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ledger, "record", interrupted)
        assert run().status != 0
    assert {path.name for path in output.iterdir()} == {files[0].name, LEDGER_FILE}
    first = files[0].stat().st_ino
    assert run().status == 0
    assert files[0].stat().st_ino == first
    assert contents(output) | {Path(LEDGER_FILE): b""} == whole | {Path(LEDGER_FILE): b""}


def test_a_second_command_on_the_folder_is_refused(job):
    run, files = job
    with write_lock(files[0].parent, inside=True):
        assert "Another phonepipe command" in run().err
    assert not files[0].parent.exists()


def test_a_file_saved_while_the_command_runs_is_kept(job, monkeypatch):
    run, files = job
    record = ledger.record
    monkeypatch.setattr(ledger, "record", lambda *details: (files[2].write_text("mine"), record(*details)))
    run()
    assert files[2].read_text() == "mine"


def test_a_manifest_is_not_replaced_by_its_alignment(phonepipe, corpus):
    manifest = corpus / "a.csv"
    manifest.write_text("audio,text\na.wav,sh iy\n")
    status, _, err = phonepipe("align", manifest, "-o", corpus, "--format=csv", "--transcripts=phones", "--overwrite")
    assert (status, manifest.read_text()) == (1, "audio,text\na.wav,sh iy\n")
    assert "is an input" in err


def test_aligning_in_place_can_be_repeated_after_a_correction(phonepipe, corpus):
    command = ("align", corpus, "-o", corpus, "--transcripts=phones")
    assert phonepipe(*command).status == 0
    corrected = edit(corpus / "a.TextGrid")
    (corpus / "c.TextGrid").unlink()
    assert phonepipe(*command).status == 0
    assert (corpus / "a.TextGrid").read_bytes() == corrected
    assert (corpus / "c.TextGrid").read_bytes() == (corpus / "b.TextGrid").read_bytes()


def test_lists_are_kept_when_edited_or_of_another_corpus(phonepipe, corpus, tmp_path):
    options = ("-o", tmp_path / "out", "--transcripts=phones")
    (corpus / "c.wav").write_text("not audio")
    phonepipe("align", corpus, *options)
    assert "left-out.csv is an earlier result" in phonepipe("align", corpus / "a.wav", *options).err
    corrected = edit(tmp_path / "out/left-out.csv")
    assert "left-out.csv" in phonepipe("align", corpus / "a.wav", *options, "--overwrite").out
    assert (tmp_path / "out/left-out.csv").read_bytes() == corrected


def test_an_index_grows_unasked_but_loses_no_line(phonepipe, corpus, tmp_path):
    options = ("-o", tmp_path / "out", "--format=ark")
    assert phonepipe("posteriors", corpus / "a.wav", *options).status == 0
    assert phonepipe("posteriors", corpus, *options).status == 0
    assert "--overwrite" in phonepipe("posteriors", corpus / "b.wav", *options).err
    assert len((tmp_path / "out/posteriors.scp").read_text().splitlines()) == 3


def test_an_export_replaces_only_an_export(phonepipe, tmp_path):
    pytest.importorskip("onnx")
    model = Path(shutil.copy(BUNDLED_MODEL, tmp_path))
    assert "is a model" in phonepipe("export", model, "-o", model, "--overwrite").err
    assert phonepipe("export", "-o", tmp_path / "x.onnx").status == 0
    (tmp_path / LEDGER_FILE).unlink()
    assert "--overwrite" in phonepipe("export", "-o", tmp_path / "x.onnx").err
    assert phonepipe("export", "-o", tmp_path / "x.onnx", "--overwrite").status == 0
    edit(tmp_path / "x.onnx")
    assert "edited" in phonepipe("export", "-o", tmp_path / "x.onnx", "--overwrite").err
