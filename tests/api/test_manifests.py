"""`transcribe` and `posteriors` on corpora that list their recordings, and what is said beside the results."""

import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import soxr


@pytest.fixture
def call(tmp_path, samples):
    """Four seconds, with speech in the second channel from 1 s to 3 s."""
    signal = np.zeros((4 * 16000, 2), np.float32)
    signal[16000:48000, 1] = np.resize(samples, 32000)
    soundfile.write(tmp_path / "call.wav", signal, 16000, "FLOAT")
    return signal[16000:48000, 1]


@pytest.fixture
def kaldi(tmp_path, call):
    folder = tmp_path / "data"
    folder.mkdir()
    (folder / "wav.scp").write_text(f"rec {tmp_path / 'call.wav'}\ngone {tmp_path / 'gone.wav'}\n")
    (folder / "segments").write_text("one rec 1 3\ntwo rec 2.5 4\nlate rec 9 11\nlost gone 0 1\n")
    (folder / "utt2spk").write_text("one ann\ntwo bo\nlate bo\nlost bo\n")
    return folder


def test_segments_are_transcribed_in_the_recordings_time(phonepipe, model, kaldi, call):
    status, out, err = phonepipe("transcribe", kaldi, "--format=json", "--channel=2")
    assert status == 1
    assert "late" in err
    assert "gone.wav" in err
    (document,) = json.loads(out)
    assert (document["recording"], document["duration_s"]) == ("rec", 4)
    assert [tier["speaker"] for tier in document["tiers"]] == ["ann", "bo"]
    expected = [(round(phone.start_s + 1, 6), phone.label) for phone in model.transcribe(call, 16000)]
    assert [(phone["start_s"], phone["label"]) for phone in document["tiers"][0]["segments"]] == expected


def test_each_segment_gets_a_matrix_under_its_id(model, kaldi, call, tmp_path):
    done = model.write_posteriors(kaldi, tmp_path / "out", channel=2)
    assert (list(done.results), len(done.failures)) == (["one", "two"], 2)
    np.testing.assert_allclose(np.load(done.results["one"]), model.posteriors(call, 16000), atol=1e-4)
    assert len(np.load(done.results["two"])) == 150


def test_a_manifests_channel_is_heard_and_written(phonepipe, tmp_path, call):
    (tmp_path / "list.csv").write_text("audio,channel,start,end\ncall.wav,2,1,3\n")
    status, out, _ = phonepipe("transcribe", tmp_path / "list.csv")
    rows = [line.split() for line in out.splitlines()]
    assert (status, rows[0][:3]) == (0, ["call", "2", "1"])
    assert len({row[4] for row in rows}) > 3


def test_recordings_that_a_folders_manifest_omits_are_done_whole(model, tmp_path, call):
    (tmp_path / "list.csv").write_text("audio,text,start,end\ncall.wav,hello,1,3\n")
    soundfile.write(tmp_path / "other.wav", call, 16000)
    done = model.write_posteriors(tmp_path, tmp_path / "out")
    assert {name: len(np.load(file)) for name, file in done.results.items()} == {"call": 200, "other": 200}


def test_narrowband_speech_is_named_for_a_model_that_has_heard_none(model, samples, tmp_path):
    corpus = tmp_path / "in"
    corpus.mkdir()
    soundfile.write(corpus / "phone.wav", soxr.resample(samples, 16000, 8000), 8000)
    (corpus / "phone.txt").write_text("sh iy")
    wide = replace(model, provenance=replace(model.provenance, recipe={}))
    for _ in range(2):
        for done in (
            wide.transcribe_files(corpus, tmp_path / "phones"),
            wide.write_posteriors(corpus, tmp_path / "posteriors"),
            wide.align_corpus(corpus, tmp_path / "times", transcripts="phones"),
        ):
            (caveat,) = done.caveats
            assert "narrow-band" in caveat
    assert not model.transcribe_files(corpus, tmp_path / "used to it").caveats


def test_an_unknown_word_is_noise_in_the_phones(model, samples, tmp_path):
    (tmp_path / "words.dict").write_text("she SH IY1\n")
    aligned = model.align(samples, "she zzyzx", 16000, lexicon=tmp_path / "words.dict", ipa=True)
    assert (*aligned.words[1][:2], "spn", 0) in aligned.phones
    assert [phone.start_s for phone in aligned.phones[1:]] == [phone.end_s for phone in aligned.phones[:-1]]
