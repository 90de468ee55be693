"""The parts of scripts/build_english_model.py that decide what the English models hear."""

from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pipeline.base.phones import ENGLISH, FrameLabels, PhoneSpans
from pipeline.store.store import StoredUtterance
from pipeline.training.batches import SoftTargets
from pipeline.training.copies import Copy


@pytest.fixture(autouse=True)
def _scripts(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")


def test_held_out_speech_is_not_listed(tmp_path):
    files = {
        "data/librispeech/dev/61/61-1-0.flac": "",
        "LibriSpeech/dev-clean/61/61-2-0.flac": "",
        "LibriSpeech/dev-clean/84/84-1-0.flac": "",
        "LibriSpeech/test-clean/672/672-1-0.flac": "",
        "data/everyday/crowd/test/anna/1.txt": "Held out!",
        "common-voice-1/cv-valid-dev.csv": "filename,text\nsame.mp3,held out\nother.mp3,kept",
        "common-voice-1/cv-valid-dev/same.mp3": "",
        "common-voice-1/cv-valid-dev/other.mp3": "",
        "common-voice-13/validated.tsv": "client_id\tpath\tsentence",
        "common-voice-13/invalidated.tsv": "path\nwrong.mp3",
        "common-voice-13/clips/wrong.mp3": "",
        "speechocean762/train/text": "".join(f"u{number} A\n" for number in range(6)),
        "speechocean762/train/utt2spk": "".join(f"u{number} {number}\n" for number in range(6)),
        **{f"speechocean762/WAVE/u{number}.WAV": "" for number in range(7)},
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    sources = import_module("english_model.corpora").sources(tmp_path, tmp_path / "data", tmp_path / "sounds")
    listed = [clip.audio.stem for source in sources for clip in source.clips]
    assert listed == ["84-1-0", "other", "u1", "u2", "u3", "u4"]


def test_edits_keep_frames_labels_targets_and_copies_together():
    editing = import_module("english_model.editing")

    def example(*phones):
        edges = 50 * np.arange(len(phones) + 1)
        spans = PhoneSpans(edges[:-1], edges[1:], np.array([ENGLISH.index[phone] for phone in phones]))
        column = spans.even_states(edges[-1])[:, None]
        stored = StoredUtterance("u", None, None, 0, 0, column, "states", FrameLabels(column[:, 0], spans), None, None)
        return editing.Example(stored, SoftTargets(column, column, column[:, 0]), [Copy(column, np.ones((2, 1)))])

    examples = [example("sil", "sil", "sil"), *[example("sil", "ah", "s", "sil")] * 200]
    lengths = set()
    for stored, soft, [copy] in editing.edited(examples, np.random.default_rng(0)):
        states, phones = stored.labels
        for column in (stored.frames, *soft, copy.rows):
            assert_array_equal(column.reshape(-1), states)
        assert_array_equal(phones.phone.repeat(phones.end - phones.start), states // 3)
        assert len(copy.sums) == -(-len(states) // 100)
        lengths.add(len(states))
    assert {100, 200, 300} < lengths
    assert any(200 < length < 300 for length in lengths)
