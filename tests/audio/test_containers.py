"""Files that were joined, cut or damaged, gaps in timestamps, and videos."""

import os
import re

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from pipeline import audio
from pipeline.base.errors import AudioError
from tests.audio.signals import encode, misfit, sweep, write


def read_checked(path):
    """All samples, once `inspect` and reads of stretches are seen to agree with them."""
    whole = audio.read(path)
    assert audio.inspect(path).duration_s == pytest.approx(len(whole) / 16000, abs=0.003)
    for start in range(3000, len(whole) - 5000, 7000):
        found = audio.read(path, start_s=start / 16000, end_s=(start + 4000) / 16000)
        assert len(found) == pytest.approx(4000, abs=1)
        # WebM counts time in milliseconds.
        errors = [np.abs(found - whole[start + lag :][: len(found)]).mean() for lag in range(-32, 33)]
        assert min(errors) < 0.02
    return whole


def time_of(part, samples):
    return np.correlate(samples, part).argmax() / 16000


def join(path, *parts):
    path.write_bytes(b"".join(part if isinstance(part, bytes) else part.read_bytes() for part in parts))
    return path


@pytest.mark.parametrize(
    ("suffix", "options"),
    [("ogg", {"subtype": "OPUS"})]
    + [(suffix, {}) for suffix in ("ogg", "mp3", "wav", "flac", "aiff", "au", "caf", "w64", "nist", "rf64")],
    ids=str,
)
@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (48000, 1), (8000, 2)])
def test_joined_recordings_are_read_whole(tmp_path, suffix, options, rate, channels):
    first = write(tmp_path / f"1.{suffix}", sweep(), **options)
    second = write(tmp_path / f"2.{suffix}", np.stack([sweep(rate, 1.5)] * channels, axis=1), rate, **options)
    path = join(tmp_path / f"a.{suffix}", first, second, first, first)
    assert audio.inspect(path) == (pytest.approx(7.5), max(rate, 16000), channels)
    assert misfit(read_checked(path), np.concatenate([sweep(), sweep(seconds=1.5), sweep(), sweep()])) < 0.1


@pytest.mark.parametrize(
    ("suffix", "codec", "options"), [("mp3", "mp3", {"write_xing": "0", "id3v2_version": "0"}), ("aac", "aac", {})]
)
@pytest.mark.parametrize(("rate", "layout"), [(16000, "stereo"), (44100, "mono"), (8000, "mono")])
def test_joined_streams_without_headers(tmp_path, suffix, codec, options, rate, layout):
    first = encode(tmp_path / f"1.{suffix}", codec, 0 * sweep(), 16000, **options)
    second = encode(tmp_path / f"2.{suffix}", codec, sweep(rate), rate, layout=layout, **options)
    whole = read_checked(join(tmp_path / f"a.{suffix}", first, second))
    expected = np.concatenate([audio.read(first), audio.read(second)])
    assert len(whole) == pytest.approx(len(expected), abs=2)
    assert misfit(whole[: len(expected)], expected[: len(whole)]) < 0.1


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("wma", "wmav2"), ("caf", "alac"), ("avi", "mp3"), ("flv", "aac"), ("tta", "tta"), ("mka", "flac")],
)
def test_joined_compressed_files_are_read_whole(tmp_path, suffix, codec):
    parts = [encode(tmp_path / f"{n}.{suffix}", codec, sweep(32000, n), 32000) for n in (2, 1)]
    whole, expected = audio.read(join(tmp_path / f"a.{suffix}", *parts)), np.concatenate(list(map(audio.read, parts)))
    assert len(whole) == pytest.approx(len(expected), abs=200)
    assert misfit(whole[:32000], expected[:32000]) < 0.1
    assert np.std(whole[-12000:]) == pytest.approx(np.std(expected[-12000:]), rel=0.05)


def test_cover_art_between_joined_mp3s_is_not_sound(tmp_path):
    part = write(tmp_path / "1.mp3", sweep())
    tag = b"ID3\3\0\0\0\2\0\0" + np.random.default_rng(0).bytes(1 << 15)
    whole = audio.read(join(tmp_path / "a.mp3", tag, part, b"TAG" + bytes(125), tag, part))
    np.testing.assert_array_equal(whole, np.tile(audio.read(part), 2))


ID3_V1, ID3_V2 = b"TAG" + b"title".ljust(125), b"ID3\3\0\0\0\0\0\x20" + b"x" * 32
INFO = b"LIST\x12\0\0\0INFOISFT\6\0\0\0Praat\0"


@pytest.mark.parametrize("suffix", ["flac", "wav"])
@pytest.mark.parametrize("tag", [ID3_V1, ID3_V2], ids=["ID3v1", "ID3v2"])
def test_tags_between_joined_files_are_not_sound(tmp_path, suffix, tag):
    part = write(tmp_path / f"1.{suffix}", sweep())
    whole = audio.read(join(tmp_path / f"a.{suffix}", part, tag, part, tag))
    np.testing.assert_array_equal(whole, np.tile(audio.read(part), 2))


def test_joined_flac_files_that_open_with_tags(tmp_path):
    part = write(tmp_path / "1.flac", sweep())
    whole = audio.read(join(tmp_path / "a.flac", ID3_V2, part, ID3_V2, part))
    np.testing.assert_array_equal(whole, np.tile(audio.read(part), 2))


def crashed(folder, stated, **options):
    """A whole file, and its bytes behind the header that it had after `stated` samples."""
    path = write(folder / "whole.wav", sweep(), **options)
    data, early = path.read_bytes(), write(folder / "early.wav", sweep()[:stated], **options).read_bytes()
    header = data.index(b"SSND" if data.startswith(b"FORM") else b"data") + 8
    return path, early[:header] + data[header:]


@pytest.mark.parametrize("stated", [2, 8000, 31990])
@pytest.mark.parametrize(
    "options",
    [{}, {"subtype": "PCM_U8"}, {"subtype": "FLOAT"}, {"endian": "BIG"}, {"format": "RF64"}, {"format": "AIFF"}],
    ids=str,
)
def test_header_that_states_too_few_samples(tmp_path, stated, options):
    whole, data = crashed(tmp_path, stated, **options)
    np.testing.assert_array_equal(read_checked(join(tmp_path / "a.wav", data)), audio.read(whole))


@pytest.mark.parametrize("stated", [2, 8192, 31000])
@pytest.mark.parametrize(("suffix", "header"), [("au", 24), ("caf", 4096), ("w64", 104), ("nist", 1024), ("flac", 42)])
def test_other_headers_that_state_too_few_samples(tmp_path, stated, suffix, header):
    whole, early = (write(tmp_path / f"{n}.{suffix}", sweep()[:n]) for n in (32000, stated))
    path = join(tmp_path / f"a.{suffix}", early.read_bytes()[:header], whole.read_bytes()[header:])
    np.testing.assert_array_equal(read_checked(path), audio.read(whole))


@pytest.mark.parametrize("name", [b"info", b"pakt"])
def test_chunks_after_the_samples_of_caf_are_not_sound(tmp_path, name):
    whole = write(tmp_path / "1.caf", sweep())
    path = join(tmp_path / "a.caf", whole, name + (24).to_bytes(8) + b"\0" * 23 + b"x")
    assert audio.inspect(path).duration_s == 2


@pytest.mark.parametrize("trailer", [INFO, ID3_V1, ID3_V2, INFO + ID3_V1], ids=range(4))
def test_unstated_samples_end_where_metadata_begins(tmp_path, trailer):
    whole, data = crashed(tmp_path, 8000)
    np.testing.assert_array_equal(audio.read(join(tmp_path / "a.wav", data, trailer)), audio.read(whole))


@pytest.mark.skipif(os.name == "nt", reason="needs a sparse file")
def test_more_samples_than_wav_can_state_are_named(tmp_path):
    path = join(tmp_path / "a.wav", crashed(tmp_path, 8000)[1])
    os.truncate(path, 44 + (5 << 30))
    with pytest.raises(AudioError, match=f"a.wav: its header states 16000 bytes of samples, but {5 << 30} are there"):
        audio.inspect(path)


def test_crashed_recordings_joined(tmp_path):
    whole, data = crashed(tmp_path, 8000)
    np.testing.assert_array_equal(audio.read(join(tmp_path / "a.wav", data, data)), np.tile(audio.read(whole), 2))


@pytest.mark.parametrize("sample_count", [32000, 31999])
@pytest.mark.parametrize(
    "trailer",
    [INFO, INFO[:-5], ID3_V1, ID3_V2, b"APETAGEX" + b"x" * 56, bytes(4096), b"\n", b"minf\3\0\0\0abc\0" * 2 + bytes(9)],
    ids=range(8),
)
def test_what_follows_the_samples_is_not_sound(tmp_path, trailer, sample_count):
    whole = write(tmp_path / "1.wav", sweep()[:sample_count], subtype="PCM_24")
    np.testing.assert_array_equal(audio.read(join(tmp_path / "a.wav", whole, trailer)), audio.read(whole))


def test_timestamps_that_start_again(tmp_path):
    part = encode(tmp_path / "1.ts", "mp2", sweep(), 16000)
    whole = read_checked(join(tmp_path / "a.ts", part, part))
    assert len(whole) == 2 * len(audio.read(part))


@pytest.mark.parametrize("count", [100, 100_000])
def test_mp3_with_a_tail_of_zeros(tmp_path, count):
    part = write(tmp_path / "1.mp3", sweep())
    whole = read_checked(join(tmp_path / "a.mp3", part, bytes(count)))
    np.testing.assert_array_equal(whole[:32000], audio.read(part))
    assert len(whole) < 33000


def spoil(path, packets, kept_bytes=0):
    with av.open(str(path)) as container:
        places = [(packet.pos, packet.size) for packet in container.demux()][packets]
    data = bytearray(path.read_bytes())
    for position, size in places:
        data[position + kept_bytes : position + size] = b"\xfe" * (size - kept_bytes)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "codec", "kept_bytes"), [("a.mp3", "mp3", 4), ("a.mp3", "mp3", 0), ("a.m4a", "aac", 0)]
)
def test_one_bad_packet_moves_nothing(tmp_path, name, codec, kept_bytes):
    path = encode(tmp_path / name, codec, sweep(44100), 44100)
    spoil(path, slice(30, 31), kept_bytes)
    whole = read_checked(path)
    assert misfit(whole[16000:32000], sweep()[16000:]) < 0.1


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus"), ("a.mp3", "mp3")])
def test_much_damage_is_refused(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, sweep(48000, 8), 48000)
    spoil(path, slice(50, 150))
    with pytest.raises(AudioError, match=rf"{name}: damaged: .* cannot be decoded"):
        audio.read(path)


def spoil_byte(path, share):
    data = bytearray(path.read_bytes())
    data[int(share * len(data))] ^= 0xFF
    return join(path, bytes(data))


def test_a_damaged_ogg_page_moves_nothing(tmp_path):
    path = encode(tmp_path / "a.opus", "libopus", sweep(48000), 48000, page_duration="100000")
    whole = read_checked(spoil_byte(path, 0.4))
    assert time_of(sweep()[24000:28000], whole) == pytest.approx(1.5, abs=0.002)


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_a_long_damaged_ogg_page_is_refused(tmp_path, subtype):
    path = spoil_byte(write(tmp_path / "a.ogg", sweep(seconds=20), subtype=subtype), 0.5)
    with pytest.raises(AudioError, match=r"a\.ogg: damaged: .* cannot be decoded"):
        audio.inspect(path)


def test_ogg_whose_download_stopped_in_a_file_of_full_size(tmp_path):
    data = write(tmp_path / "a.ogg", sweep(seconds=20)).read_bytes()
    with pytest.raises(AudioError, match="cut short"):
        audio.inspect(join(tmp_path / "a.ogg", data[: len(data) * 7 // 10].ljust(len(data), b"\0")))


@pytest.mark.parametrize("between", [bytes(20000), b"APETAGEX" + b"x" * 20000], ids=["zeros", "tag"])
def test_padding_between_bare_mp3_files_is_no_damage(tmp_path, between):
    part = encode(tmp_path / "1.mp3", "mp3", sweep(44100), 44100, write_xing="0", id3v2_version="0")
    assert len(audio.read(join(tmp_path / "a.mp3", part, between, part))) == pytest.approx(64000, abs=2000)


def test_joined_m4a_files_are_read_whole(tmp_path):
    part = encode(tmp_path / "1.m4a", "aac", sweep(), 16000)
    np.testing.assert_array_equal(read_checked(join(tmp_path / "a.m4a", part, part)), np.tile(audio.read(part), 2))


@pytest.mark.parametrize(("name", "codec"), [("a.wv", "wavpack"), ("a.tta", "tta"), ("a.ac3", "ac3")])
def test_rarer_kinds_are_found_and_read(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, sweep(48000), 48000)
    assert audio.find_audio(tmp_path) == [path]
    assert time_of(sweep()[8000:24000], read_checked(path)) == pytest.approx(0.5, abs=0.01)


def cut(path, share=0.7):
    return join(path, path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp3", "mp3", {}),
        ("a.webm", "libopus", {}),
        ("a.opus", "libopus", {}),
        ("a.m4a", "aac", {"movflags": "faststart"}),
        ("a.mkv", "aac", {"video_s": 4}),
    ],
)
def test_cut_file_is_named_with_both_durations(tmp_path, name, codec, options):
    path = cut(encode(tmp_path / name, codec, sweep(48000, 4), 48000, **options))
    with pytest.raises(AudioError, match=f"{name}: cut short") as error:
        audio.inspect(path)
    promised_s, present_s = map(float, re.findall(r"(\d+\.\d+) s", str(error.value)))
    assert promised_s == pytest.approx(3 if name == "a.opus" else 4, abs=0.05)  # Ogg tells only of the cut page.
    assert 1.9 < present_s < 3


@pytest.mark.parametrize("name", ["a.m4a", "a.avi", "a.wma", "a.au", "a.caf", "a.w64", "a.rf64"])
def test_cut_file_is_named_with_both_sizes(tmp_path, name):
    codec = {"a.m4a": "aac", "a.avi": "mp3", "a.wma": "mp3"}.get(name)
    path = encode(tmp_path / name, codec, sweep(), 16000) if codec else write(tmp_path / name, sweep())
    assert len(audio.read(path)) >= 32000
    size = cut(path).stat().st_size
    with pytest.raises(AudioError, match=rf"{name}: cut short: .* \d+ bytes, but {size} are there"):
        audio.inspect(path)


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_cut_link_of_a_chain(tmp_path, suffix):
    good, bad = (write(tmp_path / f"{name}.{suffix}", sweep(seconds=20)) for name in "12")
    cut(bad)
    for parts in ((good, bad), (bad, good)):
        with pytest.raises(AudioError, match="cut short"):
            audio.inspect(join(tmp_path / f"a.{suffix}", *parts))


def test_ogg_of_a_recorder_that_was_stopped(tmp_path):
    data = encode(tmp_path / "a.opus", "libopus", sweep(48000, 2.5), 48000).read_bytes()
    whole = read_checked(join(tmp_path / "a.opus", data[: data.rindex(b"OggS")]))
    assert len(whole) == pytest.approx(32000, abs=200)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.m4a", "aac", {}), ("a.webm", "libopus", {}), ("a.opus", "libopus", {"page_duration": "20000"})],
)
@pytest.mark.parametrize("gap_s", [0.04, 0.2, 3])
def test_gap_in_timestamps_is_silence(tmp_path, name, codec, options, gap_s):
    path = encode(tmp_path / name, codec, sweep(48000), 48000, delay_s=lambda time_s: gap_s * (time_s > 1), **options)
    whole = read_checked(path)
    assert len(whole) / 16000 == pytest.approx(2 + gap_s, abs=0.025)
    assert time_of(sweep()[8000:12000], whole) == pytest.approx(0.5, abs=0.002)
    assert time_of(sweep()[24000:28000], whole) == pytest.approx(1.5 + gap_s, abs=0.002)
    assert (np.abs(whole[17500 : round(16000 * (0.98 + gap_s))]) < 1e-3).all()


def test_jitter_in_timestamps_leaves_the_samples_alone(tmp_path):
    rng = np.random.default_rng(0)
    steady = encode(tmp_path / "a.webm", "libopus", sweep(48000), 48000)
    jittery = encode(
        tmp_path / "b.webm",
        "libopus",
        sweep(48000),
        48000,
        delay_s=lambda time_s: rng.uniform(0, 0.018) * (time_s > 0.1),
    )
    np.testing.assert_array_equal(audio.read(jittery)[:30000], audio.read(steady)[:30000])


def test_hours_of_gaps_are_refused(tmp_path):
    path = encode(tmp_path / "a.webm", "libopus", sweep(48000), 48000, delay_s=lambda time_s: 7200 * (time_s > 1))
    with pytest.raises(AudioError, match=r"gaps of 2\.0 hours; the limit is 1"):
        audio.inspect(path)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mov", "aac"), ("a.MKV", "flac"), ("a.avi", "pcm_s16le"), ("a.wmv", "mp3"), ("a.mts", "aac"), ("a.3gp", "aac")],
)
def test_sound_of_a_video(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, sweep(), 16000, video_s=3)
    assert audio.find_audio(tmp_path) == [path]
    assert time_of(sweep()[8000:24000], read_checked(path)) == pytest.approx(0.5, abs=0.08)


def test_sound_that_starts_after_the_picture(tmp_path):
    path = encode(tmp_path / "a.mkv", "flac", sweep(), 16000, video_s=3, delay_s=lambda _: 0.75)
    assert misfit(read_checked(path), np.concatenate([np.zeros(12000), sweep()])) < 1e-3


def test_video_without_sound_is_named(tmp_path):
    with pytest.raises(AudioError, match=r"a\.mov: a video without sound"):
        audio.inspect(encode(tmp_path / "a.mov", None, None, None, video_s=1))


def test_tags_that_are_not_utf_8(tmp_path):
    path = encode(tmp_path / "a.webm", "libopus", sweep(48000), 48000, title="cafe")
    join(path, path.read_bytes().replace(b"cafe", "café".encode("latin-1")))
    assert misfit(audio.read(path)[:32000], sweep()) < 0.1


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.opus", "libopus"), ("a.webm", "libopus"), ("a.m4a", "aac"), ("a.aac", "aac"), ("a.mp3", "mp3")],
)
@given(share=st.floats(0, 1), noise=st.binary(max_size=8), removed=st.integers(0, 2000))
def test_damage_anywhere_gives_samples_or_our_error(tmp_path_factory, name, codec, share, noise, removed):
    folder = tmp_path_factory.getbasetemp()
    if not (intact := folder / f"intact-{name}").exists():
        encode(intact, codec, sweep(seconds=0.5), 16000)
    data = intact.read_bytes()
    position = int(share * len(data))
    path = join(tmp_path_factory.mktemp("damaged") / name, data[:position], noise, data[position + removed :])
    try:
        outcome = abs(len(audio.read(path)) / 16000 - audio.inspect(path).duration_s) < 0.006
    except AudioError as error:
        outcome = str(path) in str(error)
    assert outcome


def test_joined_and_understated_little_endian_au_files_are_read_whole(tmp_path):
    samples, path = np.random.default_rng(0).uniform(-0.5, 0.5, 8000), tmp_path / "a.au"
    soundfile.write(path, samples, 16000, endian="LITTLE")
    data = path.read_bytes()
    path.write_bytes(data * 2)
    np.testing.assert_allclose(audio.read(path), np.tile(samples, 2), atol=1e-4)
    path.write_bytes(data[:8] + (2000).to_bytes(4, "little") + data[12:])
    np.testing.assert_allclose(audio.read(path), samples, atol=1e-4)
