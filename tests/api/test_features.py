"""Writing our features, and training on the user's."""

import shutil

import numpy as np
import pytest
import soundfile

import pipeline
from pipeline.base.errors import CorpusError, SettingError
from pipeline.store.store import open_store
from tests.builders import TINY, Listener

pytestmark = pytest.mark.usefixtures("_unrendered_plots")


@pytest.fixture
def few(tiny_corpus, tmp_path):
    return shutil.copytree(min(path for path in tiny_corpus.iterdir() if path.is_dir()), tmp_path / "few")


def write_clocks(corpus, folder, step_ms, lost=0):
    """Features that hold the time of their own centre in ms. `lost` frames are missing, half at each end."""
    folder.mkdir(exist_ok=True)
    for file in corpus.glob("*.wav"):
        count = round(1000 * soundfile.info(file).duration / step_ms) - lost
        np.save(folder / f"{file.stem}.npy", (np.arange(count)[:, None] + 0.5 + lost / 2) * step_ms)
    return folder


def clock_errors(utterance, start_ms=0):
    times = utterance.frames.own_rows[:, 0]
    return np.abs(times - start_ms - (np.arange(len(times)) + 0.5) * 10 * utterance.frames.frames_per_row)[2:-2]


@pytest.mark.parametrize("format", ["npy", "ark", "htk"])
def test_our_frames_come_back_as_they_were(phonepipe, format, few, tmp_path):
    assert phonepipe("features", few, "-o", tmp_path / "mel", "--format", format).status == 0
    features = tmp_path / ("mel/features.scp" if format == "ark" else "mel")
    assert "40 features" in phonepipe("prepare", few, "-o", tmp_path / "store", "--features", features, "--strict").out
    utterances = open_store(tmp_path / "store").utterances
    assert len(utterances) == 8
    for utterance in utterances:
        np.testing.assert_array_equal(utterance.frames.own_rows, np.asarray(utterance.frames))


def test_context_and_hidden_features_lead_to_the_posteriors(few, tiny_run, tmp_path):
    model, file = pipeline.load(tiny_run), min(few.glob("*.wav"))
    inputs, hidden = (
        np.load(pipeline.write_features(file, tmp_path / kind, model=model, kind=kind).results[file.stem])
        for kind in ("context", "hidden")
    )
    network = model.classifier.network
    np.testing.assert_allclose(np.exp(network.log_posteriors(inputs[None])), model.posteriors(file), atol=1e-4)
    np.testing.assert_allclose(hidden, network.hidden_features(inputs[None]), atol=1e-4)


def test_each_layer_of_a_strided_model_has_a_row_per_frame(few, tmp_path):
    file = min(few.glob("*.wav"))
    first, second = (
        np.load(pipeline.write_features(file, tmp_path / str(n), kind="hidden", layer=n).results[file.stem])
        for n in (1, 2)
    )
    assert len(first) == len(second) == len(pipeline.load().posteriors(file))
    assert not np.array_equal(first, second)
    with pytest.raises(SettingError, match="--layer cannot be 99"):
        pipeline.write_features(file, tmp_path / "none", kind="hidden", layer=99)


@pytest.mark.parametrize(
    ("step_ms", "lost", "frames_per_row"), [(10, 2, 1), (5, 4, 1), (12.5, 0, 1), (20, 1, 2), (23.22, -1, 2), (40, 0, 4)]
)
def test_any_step_is_found_and_put_on_our_frames(step_ms, lost, frames_per_row, few, tmp_path):
    features = write_clocks(few, tmp_path / "own", step_ms, lost)
    store = pipeline.prepare(few, tmp_path / "store", features=features, strict=True).store
    assert store.config.source.frames_per_row == frames_per_row
    assert max(clock_errors(utterance).max() for utterance in store.utterances) <= max(1.5 * step_ms, 15)


def test_segments_take_their_part_of_a_recordings_matrix(few, tmp_path):
    data, file = tmp_path / "data", min(few.glob("*.wav"))
    data.mkdir()
    (data / "wav.scp").write_text(f"{file.stem} {file}\n")
    (data / "segments").write_text(f"a {file.stem} 0 0.5\nb {file.stem} 0.6 1.2\n")
    (data / "text").write_text("a one\nb two\n")
    store = pipeline.prepare(data, tmp_path / "store", features=write_clocks(few, tmp_path / "own", 10)).store
    assert clock_errors(store.utterances[1], 600).max() <= 10


def test_misfits_are_named_and_changes_are_noticed(few, tmp_path):
    features = write_clocks(few, tmp_path / "own", 10)
    short, wide, missing, *good = sorted(features.iterdir())
    np.save(short, np.load(short)[:50])
    np.save(wide, np.load(wide).repeat(2, axis=1))
    missing.unlink()
    prepared = pipeline.prepare(few, tmp_path / "store", features=features, progress=(listener := Listener()))
    assert "a frame every 10 ms" in listener.notes
    assert len(prepared.store.utterances) == len(good)
    too_short, too_wide, not_there = (reason for _, reason in prepared.findings.left_out)
    assert f"{short} has 50 frames, which at 10 ms make 0.50 s, but the audio has" in too_short
    assert "of 2 features, not of 1" in too_wide
    assert f"no features under the name {missing.stem}" in not_there

    np.save(good[0], -np.load(good[0]))
    with pytest.raises(CorpusError, match="stale"):
        open_store(tmp_path / "store")
    assert pipeline.prepare(few, tmp_path / "store", features=features).store.utterances[0].frames.own_rows.max() < 0
    with pytest.raises(CorpusError, match="has no features for"):
        pipeline.prepare(few, tmp_path / "none", features=few)


def test_a_model_on_own_features_scores_but_cannot_hear(phonepipe, tiny_corpus, tiny_store, few, tmp_path):
    pipeline.write_features(tiny_corpus, tmp_path / "mel")
    done = pipeline.run(tiny_corpus, tmp_path / "run", features=tmp_path / "mel", **TINY | {"epochs": 4})
    assert done.scores.phone_accuracy > 35
    refused = phonepipe("transcribe", few, "-m", tmp_path / "run")
    assert (refused.status, refused.err.count("cannot compute from audio")) == (1, 1)
    with pytest.raises(CorpusError, match="Prepare it with --features"):
        pipeline.score(tmp_path / "run", tiny_store.path)
