"""The bundled model's errors on a quiet talker after a loud one, after a beep, and within a minute of room tone."""

import kaldialign
import numpy as np
from workbench import LIBRISPEECH, save

import pipeline
from pipeline import audio
from pipeline.base.phones import LEE_HON_FOLD
from pipeline.formats import htk

RATE, PAIRS = 16000, 40
model, random = pipeline.load(), np.random.default_rng(0)
states = htk.read_mlf(LIBRISPEECH / "alignments" / "test.mlf.gz")
paths = random.permutation(audio.find_audio(LIBRISPEECH / "test"))[: 2 * PAIRS]
speech = [0.1 * samples / samples.std() for samples in map(audio.read, paths)]
references = [[s.label[:-3] for s in states[path.stem] if s.label.endswith("_s2")] for path in paths]


def scored(phones: list[str]) -> list[str]:
    return [LEE_HON_FOLD.get(phone, phone) for phone in phones if phone != "sil"]


def error_rate(make) -> float:
    """`make(other, own)` gives a recording and the sample from which its phones are scored."""
    errors = total = 0
    for other, own, reference in zip(speech[:PAIRS], speech[PAIRS:], references[PAIRS:], strict=True):
        samples, start = make(other, own)
        heard = [phone.label for phone in model.transcribe(samples, RATE) if phone.start_s * RATE >= start]
        counts = kaldialign.edit_distance(scored(reference), scored(heard))
        errors, total = errors + counts["total"], total + counts["ref_len"]
    return round(100 * errors / total, 1)


def after_talker(down_db: float):
    return lambda other, own: (np.append(other, own * 10 ** (-down_db / 20)), len(other))


def after_beep(_other, own):
    return np.append(0.5 * np.sin(2 * np.pi * 1000 * np.arange(RATE) / RATE), 0.03 * own), 0


def in_room_tone(_other, own):
    padded = np.pad(own, 30 * RATE)
    return padded + 0.001 * random.standard_normal(len(padded)), 0


cases = {f"after a talker {down_db} dB louder": after_talker(down_db) for down_db in (0, 20, 30)}
cases = {"alone": lambda _other, own: (own, 0), **cases, "after a beep": after_beep, "in room tone": in_room_tone}
save("levels", {name: error_rate(make) for name, make in cases.items()})
