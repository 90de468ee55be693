"""Corpora of synthetic voices, for trying everything out without data or a network."""

import random
import re
import signal
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from itertools import cycle, groupby, islice, product, repeat
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import soundfile
import soxr
from joblib.externals.loky import ProcessPoolExecutor

from pipeline.audio.reading import SAMPLE_RATE
from pipeline.base.errors import SettingError
from pipeline.base.files import whole_folder
from pipeline.base.messages import SILENT, Progress
from pipeline.base.segments import Annotation
from pipeline.datasets import espeak
from pipeline.datasets.espeak import Synthesis, Voice, english_tiers
from pipeline.formats import textgrid
from pipeline.text.espeak import SAMPLE_RATE as ESPEAK_RATE

VARIANTS = (
    "m1", "f1", "m3", "Annie", "klatt", "linda", "m4", "steph", "Andy", "belinda", "m5", "Andrea", "adam",
    "aunty", "m6", "anika", "Denis", "steph2", "m7", "grandma", "Michael", "steph3", "klatt2", "m8", "Alex",
    "benjamin", "boris", "Diogo", "david", "Gene", "grandpa", "gustave", "Henrique", "Hugo", "ian", "iven3",
    "john", "Lee", "marcelo", "Mario", "max", "michel", "miguel", "Mike", "Nguyen", "norbert", "pedro",
    "quincy", "rob", "robert", "sandro", "shelby", "travis", "victor", "zac", "edward",
)  # fmt: skip
"""Male and female voices alternate while they last. None has an echo, which would blur the phone times."""

_LANGUAGE_CODES = {"english": "en-us", "catalan": "ca"}

_LEAD_IN_S = (0.1, 0.3)
_SIGNAL_TO_NOISE_DB = (30, 45)
_PEAK = 0.5

_INTONATIONS = ".?!,"
_WORDS_PER_MINUTE = (100, 190)
_PITCH_SPREAD = 15
_DIGIT_LEAD_IN_S = (0.05, 0.25)


class Digits(NamedTuple):
    """A language's words for 0 to 9, with `|` between the ways to say one, and espeak-ng's dialects of it."""

    words: str
    dialects: tuple[str, ...]


CATALAN_DIGITS = Digits("zero u|un dos tres quatre cinc sis set vuit nou", ("ca", "ca-va", "ca-ba", "ca-nw"))


def generate(
    folder: Path,
    *,
    language: Literal["english", "catalan"] = "english",
    speakers: int,
    sentences_per_speaker: int,
    has_times: bool = True,
    seed: int = 0,
    progress: Progress = SILENT,
) -> None:
    """Fill `folder`, which must be absent or empty, with sentences of about three seconds, all different.

    Every recording gets a transcript. English also gets TextGrids if it `has_times`, and Catalan one `lexicon.txt`
    that lists each word in IPA in all the ways that it was spoken.
    """
    require_unused(folder)
    if language not in _LANGUAGE_CODES:
        raise SettingError(f"Synthetic voices speak {' or '.join(_LANGUAGE_CODES)}, not {language!r}.")
    if sentences_per_speaker < 1:
        raise SettingError(f"Each speaker needs at least one sentence, not {sentences_per_speaker}.")
    rng = random.Random(seed)
    noise_rng = np.random.default_rng(rng.getrandbits(64))
    voices = choose_voices(language, speakers, rng)
    fresh = sentences(language, rng)
    scripts = [list(islice(fresh, sentences_per_speaker)) for _ in voices]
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
                if language != "english":
                    lexicon.update(_lexicon_lines(speech, words))
                elif has_times:
                    _write_textgrid(stem.with_suffix(".TextGrid"), speech, words)
            progress.advance("Synthesizing speech", done, speakers)
        if lexicon:
            (scratch / "lexicon.txt").write_text("".join(sorted(lexicon)), encoding="utf-8")


def generate_digits(
    folder: Path, *, speakers: int, takes: int, digits: Digits = CATALAN_DIGITS, progress: Progress = SILENT
) -> None:
    """Fill `folder`, which must be absent or empty, with spoken digits.

    Speakers take turns at the dialects, and all takes differ.
    """
    require_unused(folder)
    rng = random.Random(0)
    noise_rng = np.random.default_rng(rng.getrandbits(64))
    names, voices, scripts = [], [], []
    dialects = zip(choose_voices("catalan", speakers, rng), cycle(digits.dialects))
    for (voice, dialect), take in product(dialects, range(takes)):
        names.append(f"espeak-{voice.variant.lower()}_{take}")
        pitch = voice.pitch + rng.randint(-_PITCH_SPREAD, _PITCH_SPREAD)
        voices.append(Voice(dialect, voice.variant, rng.randint(*_WORDS_PER_MINUTE), pitch))
        scripts.append([rng.choice(ways.split("|")) + rng.choice(_INTONATIONS) for ways in digits.words.split()])
    with whole_folder(folder) as scratch, new_process() as synthesizer:
        readings = synthesizer.map(espeak.speak, voices, scripts, repeat(rng.getrandbits(31)))
        for done, (name, reading) in enumerate(zip(names, readings, strict=True), 1):
            for digit, speech in enumerate(reading):
                write_audio(
                    scratch / f"{digit}_{name}.wav", with_lead_in(speech, rng.uniform(*_DIGIT_LEAD_IN_S)), noise_rng
                )
            progress.advance("Synthesizing digits", done, len(names))


def choose_voices(language: str, count: int, rng: random.Random) -> list[Voice]:
    """Choose `count` voices, each of a variant of its own, so that a held-out one is really new."""
    if not 1 <= count <= len(VARIANTS):
        raise SettingError(f"A synthetic corpus can have 1 to {len(VARIANTS)} speakers, not {count}.")
    return [
        Voice(
            _LANGUAGE_CODES[language],
            variant,
            words_per_minute=rng.randint(155, 195),
            pitch=rng.randint(40, 60),
        )
        for variant in VARIANTS[:count]
    ]


def sentences(language: str, rng: random.Random) -> Iterator[str]:
    """Yield sentences without end, and none twice."""
    grammar = tomllib.loads(files(__package__).joinpath(f"{language}.toml").read_text(encoding="utf-8"))
    rules = {name: [choice.strip() for choice in choices.split("|")] for name, choices in grammar.items()}

    def expand(name: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda slot: expand(slot[1]), rng.choice(rules[name]))

    seen = set()
    while True:
        sentence = expand("sentence")
        if sentence not in seen:
            seen.add(sentence)
            yield sentence[0].upper() + sentence[1:]


def require_unused(folder: Path) -> None:
    """Raise SettingError unless `folder` is new or empty."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise SettingError(f"{folder} is already in use. Choose a new or empty folder.")


def new_process() -> ProcessPoolExecutor:
    """A fresh process for espeak-ng, which keeps state that no call resets and would not repeat a corpus exactly.

    It leaves Ctrl-C to its parent, because inside a ctypes callback that only prints a traceback.
    """
    return ProcessPoolExecutor(1, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN))


def with_lead_in(speech: Synthesis, seconds: float) -> Synthesis:
    """`speech` with `seconds` of silence before it."""
    lead = round(seconds * ESPEAK_RATE)
    phonemes = [phoneme._replace(onset=phoneme.onset + lead) for phoneme in speech.phonemes]
    return Synthesis(np.pad(speech.samples, (lead, 0)), phonemes)


def write_audio(path: Path, speech: Synthesis, rng: np.random.Generator) -> None:
    """Write a WAV file with faint noise, since digital silence would give away every pause and closure."""
    samples = soxr.resample(speech.samples, ESPEAK_RATE, SAMPLE_RATE)
    samples *= _PEAK / np.abs(samples).max()
    noise_level = samples.std() * 10 ** (-rng.uniform(*_SIGNAL_TO_NOISE_DB) / 20)
    samples += noise_level * rng.standard_normal(len(samples), dtype=np.float32)
    soundfile.write(path, samples, SAMPLE_RATE, subtype="PCM_16")


def _write_textgrid(path: Path, speech: Synthesis, words: list[str]) -> None:
    annotation = Annotation(path.stem, len(speech.samples) / ESPEAK_RATE, english_tiers(speech, words))
    path.write_text(textgrid.render(annotation), encoding="utf-8")


def _lexicon_lines(speech: Synthesis, words: list[str]) -> Iterator[str]:
    for word, phonemes in groupby(speech.phonemes, key=lambda phoneme: phoneme.word):
        yield f"{words[word].lower()}\t{' '.join(phoneme.symbol for phoneme in phonemes)}\n"
