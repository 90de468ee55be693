import pytest

from pipeline.base.errors import CorpusError
from pipeline.base.phones import ENGLISH
from pipeline.formats import lab
from tests.corpus.builders import (
    field,
    phones,
    read,
    read_words,
    spellings,
    wav,
)


@pytest.fixture
def pair(real_data, tmp_path):
    """A corpus of one sample recording and one sample label file."""

    def link(audio, labels):
        for source in (real_data / "formats" / audio, real_data / "formats" / labels):
            (tmp_path / f"x{source.suffix}").symlink_to(source)
        return tmp_path

    return link


def test_librispeech_with_state_labels(real_data, tmp_path):
    alignments = real_data / "librispeech" / "alignments"
    corpus = read(real_data / "librispeech" / "dev" / "121", labels=tuple(alignments.glob("dev.*")))
    assert set(field(corpus, "speaker")) == {"121"}
    assert phones(corpus)[2:7] == ["sil", "ao", "ao", "ao", "l"]
    assert corpus.utterances[0].times.state[:6].tolist() == [0, 1, 2, 0, 1, 2]
    assert spellings(corpus)[:2] == ["ALSO", "A"]
    assert corpus.findings.left_out == []


def test_timit_words_pair_with_their_times(real_data):
    corpus = read(real_data / "timit-sample", inventory=ENGLISH, for_alignment=True)
    assert (len(corpus.utterances), len(set(field(corpus, "speaker")))) == (79, 8)
    for utterance in corpus.utterances:
        timed = lab.read_times(utterance.recording.path.with_suffix(".WRD"), 16000)
        assert [word.spelling.lower().strip('.,?!";:') for word in utterance.words] == [s.label for s in timed]


@pytest.mark.parametrize(
    ("audio", "labels", "start"),
    [
        ("hts-lab/arctic_a0009.wav", "hts-lab/arctic_a0009_phone.lab", "sil hh iy t"),
        ("hts-lab/arctic_a0009.wav", "hts-lab/arctic_a0009_state.lab", "sil sil sil hh hh hh iy"),
        ("praatio/bobby.wav", "praatio/bobby_phones.TextGrid", "sil B AA1 B"),
        ("praatio/damon_set_test.wav", "praatio/damon_set_test.TextGrid", "sil d eI m @"),
        ("praatio/mary.wav", "praatio/mary.TextGrid", "sil m ə r"),
        ("mfa/wav/mfa_michael.flac", "mfa/textgrid/mfa_michael.TextGrid", "m ɑ n tʲ"),
    ],
)
def test_sample_phone_labels(pair, audio, labels, start):
    assert " ".join(phones(read(pair(audio, labels)))).startswith(start)


@pytest.mark.parametrize(
    ("audio", "labels", "start"),
    [
        ("praatio/bobby.wav", "praatio/bobby_words.TextGrid", "BOBBY RIPPED THE LEDGER"),
        ("mfa/wav/61-70968-0000.flac", "mfa/lab/61-70968-0000.lab", "HE BEGAN A CONFUSED"),
        ("mfa/wav/61-70968-0000.flac", "mfa/textgrid/61-70968-0000.TextGrid", "HE BEGAN A CONFUSED"),
    ],
)
def test_sample_transcripts(pair, audio, labels, start):
    corpus = read_words(pair(audio, labels))
    assert " ".join(spellings(corpus)).upper().startswith(start)
    assert field(corpus, "times") == [None]


def test_sample_interview(real_data, tmp_path):
    wav(tmp_path / "x.wav", 60, rate=8000)
    (tmp_path / "x.TextGrid").symlink_to(real_data / "formats/mfa/textgrid/michaelandsickmichael.TextGrid")
    assert field(read_words(tmp_path), "speaker") == ["michael"] * 3 + ["sickmichael"] * 4


@pytest.mark.parametrize("folder", ["mini_librispeech", "mini_librispeech/lhotse"])
def test_sox_pipes_are_refused_by_name(real_data, folder):
    with pytest.raises(CorpusError, match=r"lbi-1272-135031-0000: the command 'sox .* is never run"):
        read(real_data / "formats" / "lhotse" / folder)
