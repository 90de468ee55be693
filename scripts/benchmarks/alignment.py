"""Phone and word edges against TIMIT's, alignment speed, and an hour-long recording.

The models of training.py are measured too, if it has been run, and so are the edges of any that are named.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import soundfile
from workbench import DATA, LIBRISPEECH, SCRATCH, TUNING_REGIONS, phonepipe, save

from pipeline import audio
from pipeline.corpus.reading import read_corpus
from pipeline.scoring.boundaries import accuracy
from pipeline.scoring.results import EdgeAccuracy

TIMIT = DATA / "timit-sample"
OUTPUT = SCRATCH / "aligned"
MODELS = {"bundled": "english", "fast": SCRATCH / "fast", "fast from transcripts": SCRATCH / "transcripts"}
MODELS = {name: model for name, model in MODELS.items() if name == "bundled" or model.exists()}
MODELS |= {Path(model).stem: model for model in sys.argv[1:]}


def align(corpus: Path, model: object, **options: bool) -> dict[str, float]:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    before = os.times()
    done = phonepipe("align", corpus, "-o", OUTPUT, "--model", model, "--format", "json", **options)
    return {"cpu_seconds": round(sum(os.times()[2:4]) - sum(before[2:4]), 1), "peak_mb": done.peak_mb}


def word_edges(recording: str) -> np.ndarray:
    words = json.loads((OUTPUT / f"{recording}.json").read_text())["tiers"][0]["segments"]
    return np.array([(word["start_s"], word["end_s"]) for word in words])


def agreement(figures: dict) -> dict[str, float]:
    return {key: round(figures[key], 1) for key in EdgeAccuracy._fields}


def on_timit(model: object, part: str) -> dict[str, dict[str, float]]:
    shutil.rmtree(OUTPUT, ignore_errors=True)
    corpus, store = SCRATCH / f"timit-{part}", SCRATCH / f"timit-{part}-store"
    for region in TIMIT.glob("DR?"):
        if part == "all" or (region.name in TUNING_REGIONS) == (part == "tuning"):
            shutil.copytree(region, corpus / region.name, dirs_exist_ok=True)
    phonepipe("align", corpus, "-o", OUTPUT, "--model", model)
    phonepipe("prepare", corpus, "-o", store)
    scores = json.loads(phonepipe("score", OUTPUT, store, "--split", "all", "--json").output)
    return {unit: agreement(figures) for unit, figures in scores["boundaries"].items()}


def speed_and_hour(model: object) -> dict[str, object]:
    """The test part on one core, and then an hour of it joined into one recording with one transcript."""
    utterances = read_corpus(LIBRISPEECH / "test", for_alignment=True).utterances
    ends_s = np.cumsum([utterance.end_s for utterance in utterances])
    speed = ends_s[-1] / align(LIBRISPEECH / "test", model, one_core=True)["cpu_seconds"]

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
    cost = align(hour, model)
    beside_separate = agreement(accuracy(word_edges("hour") - np.concatenate(separate))._asdict())
    return {"times_real_time_on_one_core": round(speed), "hour": cost | {"beside_separate_files": beside_separate}}


save(
    "alignment",
    {
        "timit_edges": {
            name: {part: on_timit(model, part) for part in ("tuning", "held_out", "all")}
            for name, model in MODELS.items()
        },
        "speed": {name: speed_and_hour(MODELS[name]) for name in ("fast", "bundled") if name in MODELS},
    },
)
