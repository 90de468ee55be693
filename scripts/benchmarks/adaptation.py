"""What `train --from english` gains with about ten minutes of speech. Give `dev` to tune without saving."""

import shutil
import sys
from pathlib import Path

from channels import degraded_store, telephone
from workbench import LIBRISPEECH, SCRATCH, figures, phonepipe, prepared, save

from pipeline import audio
from pipeline.datasets import synthetic

PART = sys.argv[1] if sys.argv[1:] else "test"
SPEAKERS = 3


def compare(train: Path, test: Path, *, bundled_fits: bool) -> dict[str, object]:
    result = {"bundled": figures("english", test)["phone_error_rate"]} if bundled_fits else {}
    for name, options in (("adapted", ("--from", "english")), ("from scratch", ())):
        timed = phonepipe("train", train, "-o", SCRATCH / "adapted", "--overwrite", *options)
        result[name] = figures(SCRATCH / "adapted", test)["phone_error_rate"]
        result[f"{name}, seconds"] = round(timed.seconds)
    return result


def same_speakers() -> dict[str, object]:
    """Ten minutes from the three speakers who have most, scored on the rest of their speech."""
    durations = {path: audio.inspect(path).duration_s for path in audio.find_audio(LIBRISPEECH / PART)}
    by_speaker = [audio.find_audio(folder) for folder in sorted((LIBRISPEECH / PART).iterdir())]
    for recordings in sorted(by_speaker, key=lambda paths: sum(map(durations.get, paths)))[-SPEAKERS:]:
        seconds = 0
        for path in recordings:
            folder = SCRATCH / f"{PART}-{'first' if seconds < 600 / SPEAKERS else 'rest'}-audio" / path.parts[-3]
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / path.name)
            seconds += durations[path]
    train, test = (prepared(SCRATCH / f"{PART}-{name}-audio", f"{PART}-{name}", PART) for name in ("first", "rest"))
    return compare(train, test, bundled_fits=True)


def telephone_speech() -> dict[str, object]:
    """Ten minutes of the dev speakers through a telephone, scored on this part's speakers through the same."""
    degraded_store("dev", telephone)
    corpus = SCRATCH / "telephone-ten-minutes-audio"
    for path in audio.find_audio(SCRATCH / "dev-telephone-audio")[::4]:
        (corpus / path.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, corpus / path.parts[-3] / path.name)
    return compare(prepared(corpus, "telephone-ten-minutes", "dev"), degraded_store(PART, telephone), bundled_fits=True)


def synthetic_voices(language: str) -> dict[str, object]:
    """14 voices to adapt on and 6 others to score. Catalan has transcripts and an IPA lexicon only."""
    corpus = SCRATCH / f"{PART}-{language}-audio"
    if not corpus.exists():
        synthetic.generate(corpus, language=language, speakers=20, sentences_per_speaker=15, seed=1 + (PART != "test"))
        for number, voice in enumerate(sorted(path for path in corpus.iterdir() if path.is_dir())):
            shutil.move(voice, corpus / ("test" if number % 10 < 3 else "train") / voice.name)
    lexicon = ("--lexicon", corpus / "lexicon.txt") if language == "catalan" else ()
    store = SCRATCH / f"{PART}-{language}"
    phonepipe("prepare", corpus, "-o", store, *lexicon)
    return compare(store, store, bundled_fits=language == "english")


(save if PART == "test" else print)(
    "adaptation",
    {
        "the same LibriSpeech speakers": same_speakers(),
        "other speakers, by telephone": telephone_speech(),
        "synthetic English": synthetic_voices("english"),
        "synthetic Catalan": synthetic_voices("catalan"),
    },
)
