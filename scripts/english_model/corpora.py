"""The corpora that the English models learn from: where their clips and texts are, and how much each counts."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from pipeline.audio import SAMPLE_RATE, find_audio
from pipeline.features import noises

ALIGNED, LEARNERS, NOT_SPEECH, NOISES = "mini-librispeech", "speechocean762", "not-speech", "ESC-10"
_HELD_OUT_LEARNERS = slice(0, None, 5)
_CREMA_SENTENCES = {
    "IEO": "It's eleven o'clock",
    "TIE": "That is exactly what happened",
    "IOM": "I'm on my way to the meeting",
    "IWW": "I wonder what this is about",
    "TAI": "The airplane is almost full",
    "MTI": "Maybe tomorrow it will be cold",
    "IWL": "I would like a new alarm clock",
    "ITH": "I think I have a doctor's appointment",
    "DFA": "Don't forget a jacket",
    "ITS": "I think I've seen this before",
    "TSI": "The surface is slick",
    "WSI": "We'll stop in a couple of minutes",
}


class Clip(NamedTuple):
    """A recording, with its text and speaker where they are known."""

    audio: Path
    text: str = ""
    speaker: str = ""


class Source(NamedTuple):
    """Clips of one kind.

    Attributes:
        name: What the log calls them.
        clips: All transcribed, or all untranscribed.
        weight: How often an epoch has them.
        shard_clips: How many make about twenty minutes.
        is_varied: Whether their texts are varied enough to count in the phone trigram.
    """

    name: str
    clips: list[Clip]
    weight: float
    shard_clips: int
    is_varied: bool = False


def sources(root: Path, data: Path, scratch: Path) -> list[Source]:
    """List all training speech. `data` is the benchmarks' folder, and synthetic sounds are written to `scratch`."""
    aligned = list(_librispeech(data / "librispeech/train"))
    held_out = {folder.name for part in ("dev", "test") for folder in (data / "librispeech" / part).glob("*")}
    known = {clip.audio.stem for clip in aligned}
    books = [
        clip
        for part in ("train-clean-100", "dev-clean", "dev-other", "test-other")
        for clip in _librispeech(root / "LibriSpeech" / part)
        if clip.audio.stem not in known and clip.speaker not in held_out
    ]
    # The first release does not name its speakers, so its clips of held-out sentences may be the held-out clips.
    sentences = {_letters(file.read_text(encoding="utf-8")) for file in (data / "everyday/crowd").rglob("*.txt")}
    first = [clip for clip in _common_voice_1(root / "common-voice-1") if _letters(clip.text) not in sentences]
    crowd = list(_common_voice(root / "common-voice-13"))
    acted = _named(root / "CREMA-D/AudioWAV", lambda file: _CREMA_SENTENCES[file.stem.split("_")[1]], "crema")
    commands = _named(root / "speech_commands", lambda file: file.parent.name, "commands")
    orders = _named(root / "speech-to-intent-benchmark/data/speech/clean", lambda _: "")
    wake_words = _named(root / "wake-word-benchmark/audio", lambda file: file.parent.name)
    sounds = _named(root / NOISES, lambda _: "")
    return [
        Source(ALIGNED, aligned, 1, 130, is_varied=True),
        Source("librispeech", [clip for clip in books if clip.text], 1, 180, is_varied=True),
        Source("librispeech-untranscribed", [clip for clip in books if not clip.text], 1.5, 90),
        Source("common-voice-1", first, 1.5, 260, is_varied=True),
        Source("common-voice-13", [clip for clip in crowd if clip.text], 2, 200, is_varied=True),
        Source("common-voice-13-untranscribed", [clip for clip in crowd if not clip.text], 1.2, 200),
        Source(LEARNERS, list(_learners(root / LEARNERS)), 2.5, 200, is_varied=True),
        Source("crema-d", acted, 0.7, 450),
        Source("speech-commands", [clip for clip in commands if not clip.text.startswith("_")], 0.5, 750),
        Source("orders", orders, 0.5, 130),
        Source("wake-words", wake_words, 0.3, 400),
        Source(NOT_SPEECH, [*sounds, *_synthetic_sounds(scratch, len(sounds))], 1.5, 270),
    ]


def phone_ratings(root: Path) -> dict[str, list[tuple[str, float]]]:
    """Read each learner's utterance's phones, in ARPAbet, with the raters' mean score from 0 to 2."""
    scores = json.loads((root / LEARNERS / "resource/scores.json").read_bytes())
    return {
        name: [pair for word in each["words"] for pair in zip(word["phones"], word["phones-accuracy"], strict=True)]
        for name, each in scores.items()
    }


def _by_stem(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in _recordings(folder)}


def _recordings(folder: Path) -> list[Path]:
    return find_audio(folder) if folder.is_dir() else []


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower())


def _kaldi_table(files: Iterable[Path]) -> dict[str, str]:
    lines = (line for file in files for line in file.read_text(encoding="utf-8").splitlines())
    return dict(pair for line in lines if len(pair := line.split(None, 1)) == 2)


def _librispeech(folder: Path) -> Iterator[Clip]:
    texts = _kaldi_table(folder.rglob("*.trans.txt"))
    return (Clip(file, texts.get(stem, ""), stem.split("-")[0]) for stem, file in _by_stem(folder).items())


def _common_voice(folder: Path) -> Iterator[Clip]:
    """Only validated clips have their text, and invalidated ones are left out."""

    def rows(name: str) -> dict[str, dict[str, str]]:
        with (folder / name).open(encoding="utf-8", newline="") as file:
            return {Path(row["path"]).stem: row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}

    valid, invalid = rows("validated.tsv"), rows("invalidated.tsv")
    for stem, file in _by_stem(folder / "clips").items():
        if row := valid.get(stem):
            yield Clip(file, row["sentence"], f"cv{row['client_id'][:6]}")
        elif stem not in invalid:
            yield Clip(file)


def _common_voice_1(folder: Path) -> Iterator[Clip]:
    with (folder / "cv-valid-dev.csv").open(encoding="utf-8", newline="") as file:
        texts = {Path(row["filename"]).stem: row["text"] for row in csv.DictReader(file)}
    return (Clip(file, texts[stem]) for stem, file in _by_stem(folder / "cv-valid-dev").items() if stem in texts)


def _learners(folder: Path) -> Iterator[Clip]:
    """The training part, less the speakers that are kept for the pronunciation scorer."""
    texts, speakers = (_kaldi_table([folder / "train" / name]) for name in ("text", "utt2spk"))
    held_out = sorted(set(speakers.values()))[_HELD_OUT_LEARNERS]
    for stem, file in _by_stem(folder / "WAVE").items():
        if stem in speakers and speakers[stem] not in held_out:
            yield Clip(file, texts[stem], f"so{speakers[stem]}")


def _named(folder: Path, text: Callable[[Path], str], speaker_prefix: str = "") -> list[Clip]:
    """List clips whose paths tell their text. With a prefix, their names begin with the speaker."""
    return [
        Clip(file, text(file), speaker_prefix and f"{speaker_prefix}-{file.stem.split('_')[0]}")
        for file in _recordings(folder)
    ]


def _synthetic_sounds(folder: Path, count: int) -> Iterator[Clip]:
    """Write hum, melodies, clicks and noise that set in and stop, in digital silence or over faint noise."""
    folder.mkdir(parents=True, exist_ok=True)
    kinds = (noises.melody, noises.hum, noises.melody, noises.clicks, noises.coloured_noise)
    for number in range(count):
        if not (file := folder / f"sound-{number}.wav").exists():
            random = np.random.default_rng(number)
            sound = kinds[number % len(kinds)](int(SAMPLE_RATE * random.uniform(0.5, 5)), SAMPLE_RATE, random)
            sound = np.pad(sound / (2 * np.abs(sound).max() + 1e-9), random.integers(SAMPLE_RATE, size=2))
            if random.random() < 0.6:
                faint = noises.coloured_noise(len(sound), SAMPLE_RATE, random)
                sound += faint / faint.std() * 10 ** random.uniform(-4, -2)
            soundfile.write(unfinished := file.with_name("unfinished.wav"), sound, SAMPLE_RATE)
            unfinished.replace(file)
        yield Clip(file)
