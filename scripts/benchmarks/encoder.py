"""A pretrained encoder: learning from ten minutes, its speed beside `transformers`, its memory, and the cost of int8.

Name the measurements to make; without names, all are made. The others use the first one's model, or `--model`.
"""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import soundfile
from training import TEN_MINUTES
from workbench import LIBRISPEECH, SCRATCH, figures, phonepipe, save, timed

ENCODER = "facebook/wav2vec2-base-960h"
RUN = SCRATCH / "encoder-ten-minutes"
DEV_UTTERANCES = 20


def transcribed(split: str, count: int, first: int = 0) -> Path:
    """A corpus of utterances from all over a part of LibriSpeech, with nothing but their words."""
    corpus, recordings = SCRATCH / f"transcribed-{split}-{first}", sorted((LIBRISPEECH / split).rglob("*.ogg"))
    for recording in recordings[first :: len(recordings) // count][:count]:
        (folder := corpus / recording.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(recording, folder / recording.name)
        lines = next(recording.parent.glob("*.trans.txt")).read_text().splitlines()
        (folder / f"{recording.stem}.txt").write_text(dict(line.split(" ", 1) for line in lines)[recording.stem])
    return corpus


def encoded(split: str, every: int, name: str) -> Path:
    """A store with the encoder's features, of every so many utterances of a part of LibriSpeech."""
    corpus, store = SCRATCH / f"{split}-by-{every}", SCRATCH / f"{name}-by-{every}"
    for recording in sorted((LIBRISPEECH / split).rglob("*.ogg"))[::every]:
        (folder := corpus / recording.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(recording, folder / recording.name)
    labels = LIBRISPEECH / f"alignments/{split}.mlf.gz"
    phonepipe("prepare", corpus, "-o", store, "--labels", labels, "--encoder", ENCODER)
    return store


def encoder_ten_minutes(options: argparse.Namespace) -> dict[str, object]:
    """The run gets no label, and tests on more of dev. Its model is then scored against the usual reference."""
    parts = ("--dev", transcribed("dev", DEV_UTTERANCES), "--test", transcribed("dev", DEV_UTTERANCES, 5))
    corpus = transcribed("train", TEN_MINUTES)
    done = phonepipe("run", corpus, *parts, "-o", RUN, "--encoder", ENCODER, "--json")
    test = figures(RUN, encoded("test", options.every, "encoder-test"))
    return {
        "dev_error_rate": round(json.loads(done.output)["phone_error_rate"], 3),
        "every": options.every,
        "test": test,
    }


def encoder_int8(options: argparse.Namespace) -> dict[str, object]:
    """One model's figures on dev, with the encoder in each type."""
    result: dict[str, object] = {"model": Path(options.model).name, "every": options.every}
    for precision in ("float32", "int8"):
        with patch.dict(os.environ, PHONEPIPE_ENCODER_PRECISION=precision):
            result[precision] = figures(options.model, encoded("dev", options.every, f"encoder-dev-{precision}"))
    return result


def encoder_speed(options: argparse.Namespace) -> dict[str, object]:
    """CPU seconds on one thread, with both models loaded and warm, and taking turns."""
    import torch
    from threadpoolctl import threadpool_limits
    from transformers import Wav2Vec2ForCTC

    import pipeline

    torch.set_num_threads(1)
    model, peer = pipeline.load(options.model), Wav2Vec2ForCTC.from_pretrained(ENCODER).eval()
    clips = [soundfile.read(file, dtype="float32")[0] for file in sorted(LIBRISPEECH.glob("dev/*/*/*.ogg"))[::60]]
    works = {
        "transcribe": lambda clip: model.transcribe(clip, 16000),
        "transformers": lambda clip: peer(torch.tensor((clip - clip.mean()) / clip.std())[None]).logits.argmax(-1),
    }
    seconds = np.zeros((len(clips) + 1, len(works)))
    with threadpool_limits(1), torch.inference_mode():
        for row, clip in zip(seconds, [clips[0][:16000], *clips], strict=True):
            for column, work in enumerate(works.values()):
                began = time.process_time()
                work(clip)
                row[column] = time.process_time() - began
    cpu_seconds = dict(zip(works, seconds[1:].sum(axis=0).round(2).tolist(), strict=True))
    return {"files": len(clips), "audio_seconds": round(sum(map(len, clips)) / 16000, 1), "cpu_seconds": cpu_seconds}


ENCODING_ONCE = """
import numpy, pipeline.cli
from pipeline.features.encoder import Encoder
encode, first = Encoder._encode, []
def once(self, pieces):
    first[:] = first or encode(self, pieces)
    return [first[0].take(numpy.arange(-(-len(each) // 320)), axis=0, mode="wrap") for each in pieces]
Encoder._encode = once
pipeline.cli.main()
"""


def encoder_memory(options: argparse.Namespace) -> dict[str, object]:
    """The peak of `transcribe`. To spare the time, the three hours repeat the encoder's rows for their first piece."""
    minute = np.concatenate([soundfile.read(each)[0] for each in sorted(LIBRISPEECH.glob("dev/*/*/*.ogg"))[:30]])
    peaks, recording = {}, SCRATCH / "long.wav"
    for name, minutes, program in (("1_minute", 1, ["-m", "pipeline"]), ("3_hours", 180, ["-c", ENCODING_ONCE])):
        with soundfile.SoundFile(recording, "w", 16000, 1) as file:
            for _ in range(minutes):
                file.write(minute[: 16000 * 60])
        peaks[name] = timed([sys.executable, *program, "transcribe", recording, "-m", options.model]).peak_mb
    recording.unlink()
    return {"peak_mb": peaks}


RUNS = {
    run.__name__.replace("_", "-"): run for run in (encoder_ten_minutes, encoder_speed, encoder_memory, encoder_int8)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(RUNS))
    parser.add_argument("--model", default=RUN)
    parser.add_argument("--every", type=int, default=1, help="score every so many utterances")
    arguments = parser.parse_args()
    for name in arguments.names or RUNS:
        save(name, RUNS[name](arguments))
