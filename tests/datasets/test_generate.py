import numpy as np
import pytest
import soundfile
from praatio import textgrid

from pipeline.base.errors import SettingError
from pipeline.base.messages import Progress
from pipeline.base.phones import ENGLISH
from pipeline.datasets.synthetic import generate

# The fifth voice uses the Klatt synthesizer, which has random numbers of its own.
SIZE = {"speakers": 5, "sentences_per_speaker": 2}


@pytest.fixture(scope="module")
def english(tmp_path_factory):
    folder = tmp_path_factory.mktemp("english")
    generate(folder, **SIZE)
    return folder


def contents(folder, pattern="*.*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob(pattern)}


def words_of(transcript):
    return [word.strip(",.?") for word in transcript.read_text(encoding="utf-8").split()]


def test_each_voice_has_a_folder_and_sentences_of_its_own(english):
    assert [len(list(speaker.iterdir())) for speaker in english.iterdir()] == [6] * 5
    assert len(set(contents(english, "*.txt").values())) == 10


def test_textgrids_fit_the_audio_and_the_transcript(english):
    for audio in english.rglob("*.wav"):
        samples, rate = soundfile.read(audio)
        grid = textgrid.openTextgrid(audio.with_suffix(".TextGrid"), includeEmptyIntervals=False)
        phones = grid.getTier("phones").entries
        assert [word.label for word in grid.getTier("words").entries] == words_of(audio.with_suffix(".txt"))
        assert {phone.label for phone in phones} <= set(ENGLISH.phones)
        assert phones[-1].end == pytest.approx(len(samples) / rate, abs=1e-3)
        for start, end, label in phones:
            peak = np.abs(samples[round(start * rate) : round(end * rate)]).max()
            assert peak < 0.03 if label == "sil" else peak > 0.003


def test_the_seed_decides_every_byte(english, tmp_path):
    generate(tmp_path / "same", **SIZE)
    generate(tmp_path / "other", **SIZE, seed=1)
    assert contents(tmp_path / "same") == contents(english)
    assert not set(contents(tmp_path / "other").values()) & set(contents(english).values())


def test_catalan_has_transcripts_and_a_lexicon_that_covers_them(tmp_path):
    generate(tmp_path, language="catalan", speakers=2, sentences_per_speaker=20)
    lines = (tmp_path / "lexicon.txt").read_text(encoding="utf-8").splitlines()
    spoken = {word.lower() for transcript in tmp_path.glob("*/*.txt") for word in words_of(transcript)}
    assert {line.split()[0] for line in lines} == spoken
    assert "la\tl ə" in lines
    assert {path.suffix for path in tmp_path.glob("*/*")} == {".wav", ".txt"}


def test_an_interruption_leaves_nothing(tmp_path):
    class Interrupting(Progress):
        def advance(self, *_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        generate(tmp_path / "corpus", **SIZE, progress=Interrupting())
    assert not list(tmp_path.iterdir())


def test_a_folder_in_use_is_refused(english):
    with pytest.raises(SettingError, match="already in use"):
        generate(english, **SIZE)


@pytest.mark.parametrize(("speakers", "sentences"), [(0, 1), (1000, 1), (1, 0)])
def test_impossible_sizes_are_refused(tmp_path, speakers, sentences):
    with pytest.raises(SettingError, match="speaker"):
        generate(tmp_path, speakers=speakers, sentences_per_speaker=sentences)
