import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import audio
from pipeline.base.errors import AudioError
from tests.audio.signals import encode, misfit, sweep, write


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.wav", 8000, {"subtype": "ALAW"}),
        ("a.wav", 22050, {"subtype": "PCM_U8"}),
        ("a.wav", 44100, {"subtype": "PCM_24"}),
        ("a.wav", 48000, {"subtype": "PCM_32"}),
        ("a.wav", 16000, {"format": "RF64"}),
        ("A.WAV", 16000, {"format": "NIST"}),
        ("a.flac", 44100, {}),
        ("a.aiff", 16000, {}),
        ("a.ogg", 16000, {}),
        ("a.opus", 48000, {"format": "OGG", "subtype": "OPUS"}),
        ("à b:c.mp3", 44100, {}),
        ("mp3.wav", 16000, {"format": "MP3"}),
    ],
)
def test_every_kind_matches_the_16_khz_mono_copy(tmp_path, name, rate, options):
    path = write(tmp_path / name, np.stack([sweep(rate)] * 2, axis=1), rate, **options)
    assert audio.inspect(path) == (pytest.approx(2), rate, 2)
    samples = audio.read(path)
    assert samples.dtype == np.float32
    assert misfit(samples, sweep()) < 0.08
    assert misfit(audio.read(path, start_s=1.2, end_s=1.7), sweep()[19200:27200]) < 0.08


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.webm", "libopus")])
def test_phone_and_browser_recordings(tmp_path, name, codec):
    path = encode(tmp_path / name, codec, sweep(48000), 48000)
    assert audio.inspect(path).duration_s == pytest.approx(2, abs=0.025)
    assert misfit(audio.read(path)[:32000], sweep()) < 0.1
    found = audio.read(path, start_s=1.25, end_s=1.75)
    lag = np.correlate(sweep()[19900:28100], found).argmax() - 100
    assert abs(lag) <= 16  # WebM counts time in milliseconds


def test_mp3_that_does_not_state_its_length(tmp_path):
    path = encode(tmp_path / "a.mp3", "mp3", sweep(), 16000, write_xing="0")
    samples = audio.read(path)
    assert len(samples) == round(16000 * audio.inspect(path).duration_s) >= 32000
    assert misfit(audio.read(path, start_s=1, end_s=1.5), samples[16000:24000]) < 0.01


def test_flac_written_to_a_pipe(tmp_path):
    data = bytearray(write(tmp_path / "a.flac", sweep()).read_bytes())
    data[22:26] = bytes(4)
    (tmp_path / "a.flac").write_bytes(data)
    assert misfit(audio.read(tmp_path / "a.flac"), sweep()) < 1e-3


def test_seeking_to_the_end_of_ogg_is_exact(tmp_path):
    path = write(tmp_path / "a.ogg", sweep(seconds=70.01))
    whole = audio.read(path)
    for start_s in (2, 69.9):
        start = round(start_s * 16000)
        found = audio.read(path, start_s=start_s, end_s=start_s + 0.1)
        np.testing.assert_allclose(found, whole[start : start + 1600], atol=1e-5)


def test_codec_that_cannot_seek(tmp_path):
    path = write(tmp_path / "a.wav", sweep(8000), 8000, subtype="GSM610")
    whole = audio.read(path, sample_rate=8000)
    np.testing.assert_array_equal(audio.read(path, start_s=1, sample_rate=8000), whole[8000:])


def test_float_peaks_above_one_survive(tmp_path):
    path = write(tmp_path / "a.wav", 6 * sweep(), subtype="FLOAT")
    np.testing.assert_array_equal(audio.read(path), 6 * sweep())


def test_channels_are_chosen_or_averaged(tmp_path):
    path = write(tmp_path / "a.wav", np.stack([0 * sweep(), sweep()], axis=1), subtype="FLOAT")
    np.testing.assert_array_equal(audio.read(path, channel=1), sweep())
    np.testing.assert_array_equal(audio.read(path), sweep() / 2)
    with pytest.raises(AudioError, match=r"no channel 3 .* has 2"):
        audio.read(path, channel=2)


def test_inverted_channel_does_not_cancel_the_other(tmp_path):
    path = write(tmp_path / "a.wav", np.stack([sweep(), -sweep()], axis=1))
    assert misfit(audio.read(path), sweep()) < 1e-3


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_wav_written_to_a_pipe(tmp_path, size):
    path = write(tmp_path / "a.wav", sweep())
    expected = audio.read(path)
    data = bytearray(path.read_bytes())
    data[4:8], data[40:44] = struct.pack("<I", min(size + 36, 0xFFFFFFFF)), struct.pack("<I", size)
    path.write_bytes(data)
    assert audio.inspect(path).duration_s == 2
    np.testing.assert_array_equal(audio.read(path), expected)


@pytest.mark.parametrize(
    ("kind", "use"),
    [("WAV", audio.inspect), ("AIFF", audio.inspect), ("NIST", audio.inspect), ("FLAC", audio.read)],
)
def test_file_cut_short(tmp_path, kind, use):
    path = write(tmp_path / "a.wav", sweep(), format=kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match=r"a\.wav: .*cut short"):
        use(path)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"RIFF\0\0", "not audio"),
        (b"Dear reader,\n" * 50, "not audio"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),
    ],
)
def test_files_that_are_not_audio(tmp_path, capfd, name, data, cause):
    write(tmp_path / "other.wav", sweep())
    (tmp_path / name).write_bytes(data)
    with pytest.raises(AudioError, match=f"{name}: .*{cause}"):
        audio.inspect(tmp_path / name)
    assert capfd.readouterr() == ("", "")


def test_missing_file(tmp_path):
    with pytest.raises(AudioError, match="no such file"):
        audio.inspect(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.array([0, np.nan]), 16000, "NaN"),
        (np.zeros(0), 16000, "no samples"),
        (np.zeros(9), 10, "10 Hz"),
        (np.zeros((99, 65)), 16000, "65 channels"),
    ],
)
def test_unusable_samples_in_files_and_arrays(tmp_path, samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        audio.read(write(tmp_path / "a.wav", samples, rate, subtype="FLOAT"))
    with pytest.raises(AudioError, match=cause):
        audio.to_mono(samples, rate)


def test_duration_limit_is_read_from_the_header(tmp_path):
    path = write(tmp_path / "a.flac", sweep())
    data = bytearray(path.read_bytes())
    data[22:26] = struct.pack(">I", 25 * 3600 * 16000)
    path.write_bytes(data)
    with pytest.raises(AudioError, match=r"25\.0 hours"):
        audio.inspect(path)


def test_tiny_recording_and_stretches_past_the_end(tmp_path):
    path = write(tmp_path / "a.wav", np.zeros(5), 8000)
    np.testing.assert_array_equal(audio.read(path, end_s=9), np.zeros(10))
    assert len(audio.read(path, start_s=1)) == 0


def test_long_recording_streams_in_bounded_memory(tmp_path):
    path = write(tmp_path / "a.wav", np.zeros(16000 * 600, np.int16))
    tracemalloc.start()
    count = sum(map(len, audio.read_blocks(path)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 16000 * 600
    assert peak < 8e6


@pytest.mark.parametrize("name", ["a.wav", "a.ogg", "a.mp3"])
def test_block_edges_leave_no_trace(tmp_path, monkeypatch, name):
    path = write(tmp_path / name, sweep(22050), 22050)
    expected = audio.read(path)
    for decoder in ("sndfile", "ffmpeg"):
        monkeypatch.setattr(f"pipeline.audio.{decoder}.BLOCK_VALUES", 3001)
    assert len(list(audio.read_blocks(path))) > 5
    np.testing.assert_allclose(audio.read(path), expected, atol=1e-5)


def test_integer_arrays_are_scaled_as_files_are(tmp_path):
    samples = (np.stack([sweep(44100), sweep(44100) / 2], axis=1) * 32767).astype(np.int16)
    expected = audio.read(write(tmp_path / "a.wav", samples, 44100))
    np.testing.assert_allclose(audio.to_mono(samples, 44100), expected, atol=1e-6)
    assert audio.to_mono(np.array([0, 128], np.uint8), 16000).tolist() == [-1, 0]


def test_array_with_channels_first_is_explained():
    with pytest.raises(AudioError, match=r"shape \(1, 32000\) looks like \(channels, samples\); transpose"):
        audio.to_mono(sweep()[None], 16000)


def assert_is_sweep_at_a_usable_scale(samples):
    assert 1e-4 < np.abs(samples).max() < 1e13
    assert misfit(samples / np.abs(samples).max(), 2 * sweep()) < 1e-3


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e-6, 1e9, 1e15, 1e20, 1e38, 1e300])
def test_floats_of_any_scale(tmp_path, scale):
    samples = scale * sweep().astype(np.float64)
    path = write(tmp_path / "a.wav", samples, subtype="FLOAT" if 1e-38 < scale < 1e39 else "DOUBLE")
    assert_is_sweep_at_a_usable_scale(audio.read(path))
    assert_is_sweep_at_a_usable_scale(audio.array_to_mono(samples, 16000))
    np.testing.assert_array_equal(audio.read(path, start_s=1), audio.read(path)[16000:])


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [(np.int32, 3e4, 0), (np.int64, 3e4, 0), (np.int64, 1e19, 0), (np.uint32, 3e4, 2**15), (np.uint64, 1e19, 2**63)],
)
def test_wide_integers_of_any_scale(dtype, scale, zero):
    samples = (scale * sweep().astype(np.float64) + float(zero)).astype(dtype)
    found = audio.array_to_mono(samples, 16000)
    assert_is_sweep_at_a_usable_scale(found - (found - np.abs(found).max() * 2 * sweep()).mean())


def test_16_bit_values_in_a_32_bit_file(tmp_path):
    path = write(tmp_path / "a.wav", (30000 * sweep()).astype(np.int32), subtype="PCM_32")
    assert_is_sweep_at_a_usable_scale(audio.read(path))


@pytest.mark.parametrize("position", [5, 30000])
def test_one_huge_sample_does_not_silence_the_rest(tmp_path, position):
    samples = sweep()
    samples[position] = 1e20
    with pytest.raises(AudioError, match=r"a\.wav: holds samples of 1e\+20"):
        audio.read(write(tmp_path / "a.wav", samples, subtype="FLOAT"))
    with pytest.raises(AudioError, match=r"holds samples of 1e\+20"):
        audio.to_mono(samples, 16000)


def test_plain_wav_needs_neither_pyav_nor_soxr(tmp_path):
    code = (
        "import pathlib, sys; from pipeline import audio; audio.read(pathlib.Path(sys.argv[1])); "
        "assert not {'av', 'soxr'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, write(tmp_path / "a.wav", sweep())]).returncode == 0


@pytest.mark.parametrize("kind", ["WAV", "NIST", "FLAC", "MP3"])
@given(position=st.integers(0, 120), noise=st.binary(min_size=1, max_size=8))
def test_damaged_headers_give_samples_or_our_error(tmp_path_factory, kind, position, noise):
    path = write(tmp_path_factory.getbasetemp() / "damaged.wav", sweep(seconds=0.1), format=kind)
    data = path.read_bytes()
    path.write_bytes(data[:position] + noise + data[position + len(noise) :])
    try:
        outcome = np.isfinite(audio.read(path)).all()
    except AudioError as error:
        outcome = str(path) in str(error)
    assert outcome


def test_real_files(real_data):
    sphere = real_data / "formats/sphere"
    for start_s in (0, 1):
        np.testing.assert_allclose(
            audio.read(sphere / "123_1pcle_shn.sph", start_s=start_s),
            audio.read(sphere / "123_1pcle.wav", start_s=start_s),
            atol=1e-6,
        )
    paths = audio.find_audio(real_data / "formats")
    paths.remove(sphere / "123_1ulaw_shn.sph")
    for path in paths:
        assert len(audio.read(path)) == pytest.approx(16000 * audio.inspect(path).duration_s, abs=1)
    with pytest.raises(AudioError, match="sph2pipe"):
        audio.inspect(sphere / "123_1ulaw_shn.sph")


def test_seeking_in_real_ogg_is_exact(real_data):
    path = audio.find_audio(real_data / "librispeech/dev")[0]
    whole = audio.read(path)
    for start in range(1000, len(whole), 4999):
        found = audio.read(path, start_s=start / 16000, end_s=(start + 800) / 16000)
        np.testing.assert_allclose(found, whole[start : start + 800], atol=1e-5)
