import pytest

from pipeline.errors import FormatError
from pipeline.formats import kaldi


def test_table_keeps_ids_and_inner_spaces(saved):
    assert kaldi.read_table(saved("007\tmy  file.wav \n\n08\n")) == {"007": "my  file.wav", "08": ""}


def test_conflicting_ids(saved):
    with pytest.raises(FormatError, match=r"line 3: .*'a'.* line 1"):
        kaldi.read_table(saved("a x\nb y\na z\n"))


def test_segments(saved):
    assert kaldi.read_segments(saved("a r 0 1.5\nb r 1.5 -1\n")) == {
        "a": ("r", 0, 1.5),
        "b": ("r", 1.5, None),
    }
    with pytest.raises(FormatError, match="line 1: expected"):
        kaldi.read_segments(saved("a r 0\n"))


@pytest.mark.parametrize(
    ("entry", "source"),
    [
        ("audio/a b.wav", ("audio/a b.wav", None)),
        ("flac -c -d -s 'a b.flac' |", ("a b.flac", None)),
        ("flac -cds a.flac|", ("a.flac", None)),
        ("tools/sph2pipe -f wav a.wv1 |", ("a.wv1", None)),
        ("sph2pipe -f wav -p -c 2 a.sph |", ("a.sph", 1)),
    ],
)
def test_audio_sources(entry, source):
    assert kaldi.audio_source(entry) == source


@pytest.mark.parametrize(
    "entry",
    [
        "sox a.wav -t wav - speed 0.9 |",
        "flac -cds a.flac | sox - b.wav |",
        "flac -cds --skip=100 a.flac |",
        "sph2pipe -t 1:2 a.sph |",
        "flac -cds $DATA/a.flac |",
        "feats.ark:39",
    ],
)
def test_other_entries_are_refused_by_name(entry):
    with pytest.raises(FormatError) as refusal:
        kaldi.audio_source(entry)
    assert entry.rstrip(" |") in str(refusal.value)


def test_real_files(real_data):
    folder = real_data / "formats/lhotse/mini_librispeech"
    segments = kaldi.read_segments(folder / "segments")
    assert segments["lbi-1272-135031-0000"].end_s == 10.885
    assert set(segments) == set(kaldi.read_table(folder / "text")) == set(kaldi.read_table(folder / "utt2spk"))
    for entry in kaldi.read_table(folder / "wav.scp").values():
        with pytest.raises(FormatError, match="sox"):
            kaldi.audio_source(entry)
    for line in (real_data / "formats/kaldi-io/feats_ascii.scp").read_text().splitlines():
        with pytest.raises(FormatError, match="archive"):
            kaldi.audio_source(line.split()[1])
