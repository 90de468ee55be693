"""The main job, each extra and each library, once. CI also runs this on the lowest versions that are allowed."""

import json
import shutil

import av
import distributed
import numpy as np
import onnxruntime
import pytest
import soundfile
from sklearn.pipeline import make_pipeline

import pipeline
from pipeline.estimators import LogMel, MlpClassifier
from pipeline.formats.timed_text import parse_subtitles
from tests.builders import TINY, TINY_OPTIONS, normal


@pytest.fixture(scope="module")
def model():
    return pipeline.load()


@pytest.fixture(scope="module")
def recording(tiny_corpus):
    return min(tiny_corpus.glob("*/*.wav"))


def test_run_trains_scores_and_reports(phonepipe, tiny_corpus, tmp_path):
    done = phonepipe("run", tiny_corpus, "-o", tmp_path / "run", *TINY_OPTIONS, "--epochs=5", "--json")
    assert done.status == 0, done.err
    scores = json.loads(done.out)
    assert scores["held_out"]
    assert scores["phone_error_rate"] < 60
    assert "image/svg+xml" in (tmp_path / "run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", [(), ("run",), ("words", "evaluate")])
def test_help_is_shown(phonepipe, command):
    assert "Usage:" in phonepipe(*command, "--help").out


def test_a_wrong_option_is_named(phonepipe):
    assert "--colour" in phonepipe("run", "--colour").err


def test_a_plot_is_drawn(model, recording, tmp_path):
    assert not model.transcribe_files(recording, tmp_path, plot=True).failures
    assert next(tmp_path.glob("*.png")).read_bytes().startswith(b"\x89PNG")


def test_subtitles_are_read(tmp_path):
    [tier] = parse_subtitles(tmp_path / "a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.500\n<v Ann>Yes")
    assert (tier.speaker, tier.segments[0][:3]) == ("Ann", (1, 2.5, "Yes"))


def test_an_mp3_with_latin_1_tags_is_read(model, recording, tmp_path):
    samples, rate = soundfile.read(recording, dtype="float32")
    path = tmp_path / "tagged.mp3"
    with av.open(str(path), "w", options={"id3v2_version": "0"}) as container:
        stream = container.add_stream("mp3", rate=44100, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate = rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    path.write_bytes(path.read_bytes() + "TAGCançó de Núria".encode("latin-1").ljust(128, b"\0"))
    found, expected = (model.posteriors(each, per="phone").argmax(axis=1) for each in (path, recording))
    assert np.mean(found[:200] == expected[:200]) > 0.8


def test_numerals_and_windows_text_are_aligned(model, recording, tmp_path):
    (tmp_path / "corpus").mkdir()
    shutil.copyfile(recording, tmp_path / "corpus/x.wav")
    (tmp_path / "corpus/x.txt").write_bytes("She said “21” to them.".encode("cp1252"))
    model.align_corpus(tmp_path / "corpus", tmp_path / "out")
    assert "“21”" in (tmp_path / "out/x.TextGrid").read_text(encoding="utf-8")
    assert "t w eh n" in " ".join(phone.label for phone in model.align(recording, "21").phones)


def test_a_second_writer_is_refused(tiny_corpus, tmp_path):
    refusals = []

    class Intruder(pipeline.Progress):
        def advance(self, task, done, total, detail=""):
            if task == "Computing features" and not refusals:
                with pytest.raises(pipeline.PhonepipeError, match="Another phonepipe command") as refusal:
                    pipeline.prepare(tiny_corpus, tmp_path / "store")
                refusals.append(refusal)

    pipeline.prepare(tiny_corpus, tmp_path / "store", progress=Intruder())
    assert refusals


@pytest.mark.parametrize("dtw", [False, True])
def test_words_are_recognized(tiny_digits, tmp_path, dtw):
    assert pipeline.evaluate_words(tiny_digits, dtw=dtw, report=tmp_path / "words.html").error_rate < 45


def test_a_study_is_judged_and_drawn(tmp_path):
    results = pipeline.compare(None, tmp_path / "xor", optimizers=["ambp", "quickprop"], task="xor", tries=1)
    assert results.pairs[0].verdict
    assert "image/svg+xml" in (tmp_path / "xor/report.html").read_text(encoding="utf-8")


def test_the_estimators_tell_two_tones_apart():
    labels = [300, 2000] * 10
    clips = np.sin(np.outer(labels, np.arange(4000)) * 2 * np.pi / 16000) + 0.1 * normal(20, 4000)
    assert make_pipeline(LogMel(), MlpClassifier()).fit(clips[:10], labels[:10]).score(clips[10:], labels[10:]) == 1


def test_the_onnx_extra_exports_the_same_posteriors(model, recording, tmp_path):
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    samples, _ = soundfile.read(recording, dtype="float32")
    found = session.run(None, {session.get_inputs()[0].name: samples})[0]
    np.testing.assert_allclose(found, model.posteriors(recording), atol=0.01)


def test_the_dask_extra_prepares_the_same_store(tiny_corpus, tiny_store, tmp_path):
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with pipeline.cluster(cluster.scheduler_address):
            pipeline.prepare(tiny_corpus, tmp_path / "store")
        assert cluster.scheduler.n_tasks
    there, here = (np.fromfile(store / "frames.f32", "<f4") for store in (tmp_path / "store", tiny_store.path))
    np.testing.assert_allclose(there, here, atol=1e-4)


def test_the_torch_extra_trains_and_scores_as_numpy_does(tiny_store, tmp_path):
    pytest.importorskip("torch")
    on_torch = pipeline.train(tiny_store.path, tmp_path / "run", device="torch-cpu", **TINY | {"epochs": 3})
    scores = on_torch.score(tiny_store.path)
    assert scores.phone_accuracy > 40
    assert scores.cross_entropy == pytest.approx(
        pipeline.load(tmp_path / "run").score(tiny_store.path).cross_entropy, 1e-3
    )
