import io
import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import pipeline


class Trickle(io.BytesIO):
    """A pipe that delivers an odd number of bytes at a time."""

    def read1(self, size):
        return super().read1(min(size, 333))


@pytest.fixture
def piped(phonepipe, monkeypatch):
    def run(content, options=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Trickle(content)))
        return phonepipe("transcribe", "-", *options.split())

    return run


@pytest.fixture(scope="module")
def raw(samples):
    return np.round(samples * 2**15).astype("<i2").tobytes()


def as_file(raw, channels=1, **options):
    file = io.BytesIO()
    soundfile.write(file, np.frombuffer(raw, "<i2").repeat(channels).reshape(-1, channels), 16000, **options)
    return file.getvalue()


def test_raw_samples_and_wav_give_the_phones_of_a_stream(piped, raw):
    status, out, _ = piped(raw + b"\1", "--sample-rate 16000")
    phones = pipeline.load().stream().phones_in([np.frombuffer(raw, "<i2")])
    rows = [line.split() for line in out.splitlines()]
    assert status == 0
    assert [(row[0], float(row[2]), row[4]) for row in rows] == [("stdin", p.start_s, p.label) for p in phones]
    wav = as_file(raw, format="WAV")
    unknown_size = wav[:40] + b"\xff" * 4 + wav[44:]
    for content in (wav + b"LIST\4\0\0\0INFO", unknown_size, as_file(raw, 2, format="WAVEX")):
        assert piped(content).out == out


@pytest.mark.parametrize(
    ("make", "options", "cause"),
    [
        (bytes, "", "--sample-rate 16000"),
        (bytes, "--sample-rate 0", "0 Hz"),
        (bytes, "--sample-rate 16000 --channel 2", "no channel 2"),
        (bytes, "other.wav -o out --format json", "other recordings or -o or --format json"),
        (lambda _: b"", "--sample-rate 16000", "no samples"),
        (lambda raw: as_file(raw, format="WAV"), "--sample-rate 8000", "says 16000"),
        (lambda raw: as_file(raw, format="WAV")[:30], "", "cut short"),
        (lambda raw: as_file(raw, format="WAV", subtype="FLOAT"), "", "not 16-bit PCM"),
        (lambda raw: as_file(raw, format="FLAC"), "--sample-rate 16000", "another kind"),
    ],
)
def test_what_cannot_be_read_is_refused(piped, raw, make, options, cause):
    status, out, err = piped(make(raw), options)
    assert (status, out) == (1, "")
    assert cause in err


def test_a_file_takes_no_sample_rate(phonepipe, sentence):
    assert "Files state theirs" in phonepipe("transcribe", sentence, "--sample-rate", 8000).err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["Ctrl-C", "closed output"])
def test_lines_come_while_the_input_is_open_and_the_end_is_quiet(raw, ending):
    command = [sys.executable, "-m", "pipeline", "transcribe", "-", "--sample-rate", "16000"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(raw[:64000].ljust(64000, b"\0"))
        assert process.stdout.readline().startswith(b"stdin 1 0")
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            _, _, start, duration, *_ = process.stdout.readlines()[-1].split()
            assert float(start) + float(duration) == pytest.approx(2)
        else:
            process.stdout.close()
            process.stdin.close()
        assert process.stderr.read() == b""
    assert process.returncode == (130 if ending == "Ctrl-C" else 1)
