"""Phone and word edges against TIMIT's, alignment speed, and an hour-long recording. Run training.py first."""

import json
import shutil
from pathlib import Path

import numpy as np
import soundfile
from workbench import DATA, LIBRISPEECH, SCRATCH, phonepipe, save

from pipeline import audio
from pipeline.corpus.reading import read_corpus
from pipeline.scoring.boundaries import accuracy
from pipeline.scoring.results import EdgeAccuracy

TIMIT = DATA / "timit-sample"
OUTPUT = SCRATCH / "aligned"
MODELS = {"bundled": "english", "fast": SCRATCH / "fast", "fast from transcripts": SCRATCH / "transcripts"}


def align(corpus: Path, model: object, **options: bool):
    shutil.rmtree(OUTPUT, ignore_errors=True)
    return phonepipe("align", corpus, "-o", OUTPUT, "--model", model, "--format", "json", **options)


def word_edges(recording: str) -> np.ndarray:
    words = json.loads((OUTPUT / f"{recording}.json").read_text())["tiers"][0]["segments"]
    return np.array([(word["start_s"], word["end_s"]) for word in words])


def agreement(figures: dict) -> dict[str, float]:
    return {key: round(figures[key], 1) for key in EdgeAccuracy._fields}


def on_timit(model: object) -> dict[str, dict[str, float]]:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    phonepipe("align", TIMIT, "-o", OUTPUT, "--model", model)
    phonepipe("prepare", TIMIT, "-o", SCRATCH / "timit")
    scores = json.loads(phonepipe("score", OUTPUT, SCRATCH / "timit", "--split", "all", "--json").output)
    return {unit: agreement(figures) for unit, figures in scores["boundaries"].items()}


def speed_and_hour(model: object) -> dict[str, object]:
    """The test part on one core, and then an hour of it joined into one recording with one transcript."""
    utterances = read_corpus(LIBRISPEECH / "test", for_alignment=True).utterances
    ends_s = np.cumsum([utterance.end_s for utterance in utterances])
    speed = ends_s[-1] / align(LIBRISPEECH / "test", model, one_core=True).seconds

    joined = utterances[: np.searchsorted(ends_s, 3600) + 1]
    separate = [
        word_edges(each.recording.name) + end_s - each.end_s for each, end_s in zip(joined, ends_s, strict=False)
    ]
    hour = SCRATCH / "hour"
    hour.mkdir(exist_ok=True)
    with soundfile.SoundFile(hour / "hour.wav", "w", audio.SAMPLE_RATE, 1) as file:
        for utterance in joined:
            file.write(audio.read(utterance.recording.path))
    (hour / "hour.txt").write_text(" ".join(word.spelling for utterance in joined for word in utterance.words))
    cost = align(hour, model).cost()
    beside_separate = agreement(accuracy(word_edges("hour") - np.concatenate(separate))._asdict())
    return {"times_real_time_on_one_core": round(speed), "hour": cost | {"beside_separate_files": beside_separate}}


save(
    "alignment",
    {
        "timit_edges": {name: on_timit(model) for name, model in MODELS.items()},
        "speed": {name: speed_and_hour(MODELS[name]) for name in ("fast", "bundled")},
    },
)
