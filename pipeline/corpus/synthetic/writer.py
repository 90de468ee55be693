"""Writes a synthetic corpus: one folder per voice, with audio and labels."""

import random
import re
import signal
from collections.abc import Iterator
from itertools import groupby, islice, repeat
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
import soxr
from joblib.externals.loky import ProcessPoolExecutor

from pipeline.audio.reading import SAMPLE_RATE
from pipeline.corpus.synthetic import espeak, grammar
from pipeline.corpus.synthetic.espeak import Speech
from pipeline.corpus.synthetic.labels import english_tiers
from pipeline.corpus.synthetic.voices import choose_voices
from pipeline.errors import SettingError
from pipeline.files import whole_folder
from pipeline.formats import textgrid
from pipeline.progress import SILENT, Progress
from pipeline.segments import Annotation

_LEAD_IN_S = (0.1, 0.3)
_SIGNAL_TO_NOISE_DB = (30, 45)
_PEAK = 0.5


def generate(
    folder: Path,
    *,
    language: Literal["english", "catalan"] = "english",
    speakers: int,
    sentences_per_speaker: int,
    seed: int = 0,
    progress: Progress = SILENT,
) -> None:
    """Fill `folder`, which must be absent or empty, with sentences of about three seconds, all different.

    Every recording gets a transcript. English also gets TextGrids, and Catalan one `lexicon.txt` that
    lists each word in IPA in all the ways that it was spoken.
    """
    require_unused(folder)
    if sentences_per_speaker < 1:
        raise SettingError(f"Each speaker needs at least one sentence, not {sentences_per_speaker}.")
    rng = random.Random(seed)
    noise_rng = np.random.default_rng(rng.getrandbits(64))
    voices = choose_voices(language, speakers, rng)
    sentences = grammar.sentences(language, rng)
    scripts = [list(islice(sentences, sentences_per_speaker)) for _ in voices]
    lexicon: set[str] = set()
    with whole_folder(folder) as scratch, new_process() as synthesizer:
        readings = synthesizer.map(espeak.speak, voices, scripts, repeat(rng.getrandbits(31)))
        for done, (voice, script, reading) in enumerate(zip(voices, scripts, readings, strict=True), 1):
            speaker = f"espeak-{voice.variant.lower()}"
            (scratch / speaker).mkdir()
            for number, (sentence, bare_speech) in enumerate(zip(script, reading, strict=True), 1):
                stem = scratch / speaker / f"{speaker}-{number:03}"
                speech = with_lead_in(bare_speech, rng.uniform(*_LEAD_IN_S))
                words = re.findall(r"\w+", sentence)
                write_audio(stem.with_suffix(".wav"), speech, noise_rng)
                stem.with_suffix(".txt").write_text(f"{sentence}\n", encoding="utf-8")
                if language == "english":
                    _write_textgrid(stem.with_suffix(".TextGrid"), speech, words)
                else:
                    lexicon.update(_lexicon_lines(speech, words))
            progress.advance("Synthesizing speech", done, speakers)
        if lexicon:
            (scratch / "lexicon.txt").write_text("".join(sorted(lexicon)), encoding="utf-8")


def require_unused(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise SettingError(f"{folder} is already in use. Choose a new or empty folder.")


def new_process() -> ProcessPoolExecutor:
    """espeak-ng keeps state that no call resets, so only a new process repeats a corpus exactly.

    It leaves Ctrl-C to its parent, because inside a ctypes callback that only prints a traceback.
    """
    return ProcessPoolExecutor(1, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))


def with_lead_in(speech: Speech, seconds: float) -> Speech:
    lead = round(seconds * espeak.SAMPLE_RATE)
    phonemes = [phoneme._replace(onset=phoneme.onset + lead) for phoneme in speech.phonemes]
    return Speech(np.pad(speech.samples, (lead, 0)), phonemes)


def write_audio(path: Path, speech: Speech, rng: np.random.Generator) -> None:
    """Faint noise is added, since digital silence would give away every pause and closure."""
    samples = soxr.resample(speech.samples, espeak.SAMPLE_RATE, SAMPLE_RATE)
    samples *= _PEAK / np.abs(samples).max()
    noise_level = samples.std() * 10 ** (-rng.uniform(*_SIGNAL_TO_NOISE_DB) / 20)
    samples += noise_level * rng.standard_normal(len(samples), dtype=np.float32)
    soundfile.write(path, samples, SAMPLE_RATE, subtype="PCM_16")


def _write_textgrid(path: Path, speech: Speech, words: list[str]) -> None:
    annotation = Annotation(path.stem, len(speech.samples) / espeak.SAMPLE_RATE, english_tiers(speech, words))
    path.write_text(textgrid.render(annotation), encoding="utf-8")


def _lexicon_lines(speech: Speech, words: list[str]) -> Iterator[str]:
    for word, phonemes in groupby(speech.phonemes, key=lambda phoneme: phoneme.word):
        yield f"{words[word].lower()}\t{' '.join(phoneme.symbol for phoneme in phonemes)}\n"
