import pytest

from pipeline.base.errors import FormatError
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
        ("sox --norm=-1 a.wav -t wav - |", ("a.wav", None)),
        ("sox a.wav -r 16000 -c 1 -b 16 -t wav - |", ("a.wav", None)),
        ("/usr/bin/sox -V1 -t flac 'a b.flac' -t wav -r16k -e signed-integer - remix 2 |", ("a b.flac", 1)),
        ("sox a.mp3 -t wav - rate -v 16k remix 1 dither 2>/dev/null |", ("a.mp3", 0)),
        ("flac -cds a.flac | sox -t wav - -t wav - remix 2 |", ("a.flac", 1)),
        ("sph2pipe -f wav -c 2 a.sph | sox - -r 16000 -t wav - |", ("a.sph", 1)),
        ("ffmpeg -v 8 -i a#1.m4a -f wav -acodec pcm_s16le -ar 16000 -ac 1 - |", ("a#1.m4a", None)),
        ("ffmpeg -nostdin -i a.mp4 -map_channel 0.0.1 -f wav pipe:1 |", ("a.mp4", 1)),
        ("ffmpeg -i a.mp4 -af 'pan=mono|c0=c0' -f wav - |", ("a.mp4", 0)),
        (r"C:\tools\SoX.exe D:\new\a.wav -t wav - |", (r"D:\new\a.wav", None)),
        (r'"C:\Program Files\flac.exe" -cds "my data\a.flac" |', (r"my data\a.flac", None)),
        (r"sox a\ b.wav -t wav - |", ("a b.wav", None)),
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
        "sox a.wav -t wav - trim 1 2 |",
        "sox -r 8000 a.wav -t wav - |",
        "sox -t raw a.raw -t wav - |",
        "sox a.wav b.wav -t wav - |",
        "sox -m a.wav b.wav -t wav - |",
        "sox a.wav -t wav - channels 1 remix 1 |",
        "sox a.wav -t wav - | sox - -t wav - pad 1 |",
        "ffmpeg -ss 3 -i a.mp3 -f wav - |",
        "ffmpeg -i a.mp3 -t 3 -f wav - |",
        "ffmpeg -i a.mp3 -af atempo=1.1 -f wav - |",
        "ffmpeg -i a.mkv -map 0:a:1 -f wav - |",
        "|",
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
