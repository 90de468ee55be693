"""The bundled model's accuracy, calibration, speed and memory. Name `accuracy` or `speed` to renew only that."""

import json
import shutil
import statistics
import sys
from pathlib import Path

import numpy as np
import soundfile
from channels import babble, degraded_store, telephone
from workbench import DATA, LIBRISPEECH, RESULTS, SCRATCH, figures, phonepipe, save, store

from pipeline import audio
from pipeline.model import inference
from pipeline.model.model import Model
from pipeline.scoring import protocols
from pipeline.scoring.edits import right_phones
from pipeline.store.store import open_store

BINS = 10


def calibration_error(scored: Path) -> float:
    """In points, over the recognized phones but for silence; right means matched in the edit alignment."""
    model = Model.load()
    protocol = protocols.choose("default", model.inventory)
    confidences, rights = [], []
    for utterance in open_store(scored).utterances:
        phones, confidence = inference.recognize(model.classifier, model.recognizer, utterance.frames)
        is_judged, is_right = right_phones(protocol, utterance.labels.phones, phones)
        is_judged &= phones.phone != model.inventory.silence
        confidences.append(confidence[is_judged])
        rights.append(is_right[is_judged])
    confidence, right = np.concatenate(confidences), np.concatenate(rights)
    gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), weights=confidence - right)
    return round(100 * np.abs(gaps).sum() / len(right), 2)


def accuracy() -> dict[str, object]:
    stores = {"dev": store("dev"), "test": store("test")}
    stores |= {f"test, {channel.__name__}": degraded_store("test", channel) for channel in (telephone, babble)}
    result = {
        name: figures("english", path) | {"calibration_error": calibration_error(path)} for name, path in stores.items()
    }
    for name in ("timit-sample", "everyday/crowd/test", "everyday/learners/test"):
        path = SCRATCH / name.replace("/", "-")
        phonepipe("prepare", DATA / name, "-o", path)
        result[name] = figures("english", path)
    return result


def speed() -> dict[str, object]:
    recordings = audio.find_audio(LIBRISPEECH / "test")
    short, long, output = SCRATCH / "five-seconds.wav", SCRATCH / "three-hours.wav", SCRATCH / "transcribed"
    speech = np.concatenate([audio.read(path) for path in recordings])
    soundfile.write(short, speech[: 5 * audio.SAMPLE_RATE], audio.SAMPLE_RATE)
    with soundfile.SoundFile(long, "w", audio.SAMPLE_RATE, 1) as file:
        while (missing := 3 * 3600 * audio.SAMPLE_RATE - file.frames) > 0:
            file.write(speech[:missing])

    def median_seconds(*arguments: object) -> float:
        return round(statistics.median(phonepipe(*arguments).seconds for _ in range(7)), 2)

    def folder_speed(**options: bool) -> int:
        shutil.rmtree(output, ignore_errors=True)
        timed = phonepipe("transcribe", LIBRISPEECH / "test", "-o", output, **options)
        return round(len(speech) / audio.SAMPLE_RATE / timed.seconds)

    return {
        "help_seconds": median_seconds("--help"),
        "five_second_file_seconds": median_seconds("transcribe", short),
        "folder_times_real_time": {"one core": folder_speed(one_core=True), "all cores": folder_speed()},
        "three_hours": phonepipe("transcribe", long, "-o", output).cost(),
    }


results = json.loads((RESULTS / "bundled-model.json").read_bytes())
asked = [part for part in (accuracy, speed) if part.__name__ in sys.argv[1:]] or [accuracy, speed]
save("bundled-model", results | {part.__name__: part() for part in asked})
