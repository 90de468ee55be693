"""Writes a synthetic corpus of Catalan digits, named `<digit>_<speaker>_<take>.wav`."""

import random
from itertools import cycle, product, repeat
from pathlib import Path

import numpy as np

from pipeline.corpus.synthetic import espeak
from pipeline.corpus.synthetic.espeak import Voice
from pipeline.corpus.synthetic.voices import choose_voices
from pipeline.corpus.synthetic.writer import new_process, require_unused, with_lead_in, write_audio
from pipeline.files import whole_folder
from pipeline.progress import SILENT, Progress

_SPELLINGS = "zero u|un dos tres quatre cinc sis set vuit nou"
_DIALECTS = ("ca", "ca-va", "ca-ba", "ca-nw")
_INTONATIONS = ".?!,"
_WORDS_PER_MINUTE = (100, 190)
_PITCH_SPREAD = 15
_LEAD_IN_S = (0.05, 0.25)


def generate_digits(folder: Path, *, speakers: int, takes: int, progress: Progress = SILENT) -> None:
    """Fill `folder`, which must be absent or empty. Speakers take turns at the dialects, and all takes differ."""
    require_unused(folder)
    rng = random.Random(0)
    noise_rng = np.random.default_rng(rng.getrandbits(64))
    names, voices, scripts = [], [], []
    dialects = zip(choose_voices("catalan", speakers, rng), cycle(_DIALECTS))
    for (voice, dialect), take in product(dialects, range(takes)):
        names.append(f"espeak-{voice.variant.lower()}_{take}")
        pitch = voice.pitch + rng.randint(-_PITCH_SPREAD, _PITCH_SPREAD)
        voices.append(Voice(dialect, voice.variant, rng.randint(*_WORDS_PER_MINUTE), pitch))
        scripts.append([rng.choice(ways.split("|")) + rng.choice(_INTONATIONS) for ways in _SPELLINGS.split()])
    with whole_folder(folder) as scratch, new_process() as synthesizer:
        readings = synthesizer.map(espeak.speak, voices, scripts, repeat(rng.getrandbits(31)))
        for done, (name, reading) in enumerate(zip(names, readings, strict=True), 1):
            for digit, speech in enumerate(reading):
                write_audio(scratch / f"{digit}_{name}.wav", with_lead_in(speech, rng.uniform(*_LEAD_IN_S)), noise_rng)
            progress.advance("Synthesizing digits", done, len(names))
