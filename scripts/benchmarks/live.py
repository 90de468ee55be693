"""Live speech with the bundled model: delay, errors beside the file's, CPU time, memory, and sounds that are no speech.

`live.py dev LAG_S=0.6 ...` prints the figures of the dev speakers, with other constants in `pipeline.model.stream`.
"""

import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sounds import RATE, non_speech
from workbench import DATA, SCRATCH, phonepipe, save, store

import pipeline
from pipeline import audio
from pipeline.model import stream as constants
from pipeline.scoring import protocols
from pipeline.scoring.tally import Tally
from pipeline.store.store import StoredUtterance, open_store

PIECE = RATE // 50
CORPORA = ("librispeech", "everyday/crowd", "everyday/learners")
ROOM_S, ROOM_DB = 4, 30
model = pipeline.load()


class Spoken(NamedTuple):
    utterance: StoredUtterance
    samples: np.ndarray


def speech(corpus: str, split: str, seconds: float) -> list[Spoken]:
    """About so many seconds of a corpus, evenly spread over it."""
    path = store(split) if corpus == "librispeech" else SCRATCH / f"{corpus}/{split}".replace("/", "-")
    if not path.exists():
        phonepipe("prepare", DATA / corpus / split, "-o", path)
    stored, files = open_store(path), {file.stem: file for file in audio.find_audio(DATA / corpus / split)}
    chosen = stored.utterances[:: math.ceil(3600 * stored.hours / seconds)]
    return [Spoken(each, audio.read(files[Path(each.name).name])) for each in chosen]


def in_a_room(spoken: list[Spoken]) -> list[Spoken]:
    """Put a pause before each utterance, and low-pass noise over both."""
    random, made = np.random.default_rng(0), []
    for utterance, samples in spoken:
        padded = np.pad(samples, (round(random.uniform(0.5, ROOM_S) * RATE), 0))
        noise = np.convolve(random.standard_normal(len(padded)), 0.9 ** np.arange(50), "same")
        made.append(Spoken(utterance, padded + noise * samples.std() / noise.std() * 10 ** (-ROOM_DB / 20)))
    return made


def live(samples: np.ndarray) -> tuple[list, list[float]]:
    """Feed a stream as a microphone would. A delay lasts until the piece is spoken and the call has returned."""
    stream, phones, delays = model.stream(RATE, per="phone"), [], []
    for first in [*range(0, len(samples), PIECE), None]:
        began = time.process_time()
        settled = stream.finish() if first is None else stream.feed(samples[first : first + PIECE])
        now_s = (len(samples) if first is None else first + PIECE) / RATE + time.process_time() - began
        phones += settled
        delays += [now_s - phone.end_s for phone in settled if phone.label != "sil"]
    return phones, delays


def error_rate(streams: list[list[Spoken]], heard: Iterable[list]) -> float:
    tally = Tally(protocols.choose("default", model.inventory))
    for spoken, phones in zip(streams, heard, strict=True):
        ends = np.cumsum([len(each.samples) / RATE for each in spoken])
        owners = np.searchsorted(ends, [(phone.start_s + phone.end_s) / 2 for phone in phones])
        numbers = np.array([model.inventory.index[phone.label] for phone in phones])
        for number, (utterance, _) in enumerate(spoken):
            if utterance.labels:
                tally.add_phones(None, utterance.labels.phones.phone, numbers[owners == number])
            else:
                tally.add_words(None, utterance.words, numbers[owners == number], len(utterance.frames))
    return round(tally.scores(held_out=None, caveats=()).phone_error_rate, 2)


def compare(streams: list[list[Spoken]]) -> dict[str, float]:
    """Recognize each list of utterances as one file and as one stream."""
    recordings = [np.concatenate([each.samples for each in spoken]) for spoken in streams]
    seconds, began = sum(map(len, recordings)) / RATE, time.process_time()
    heard, delays = zip(*map(live, recordings), strict=True)
    core_share, delays = (time.process_time() - began) / seconds, np.concatenate(delays)
    return {
        "audio_seconds": round(seconds),
        "file_error": error_rate(streams, (model.transcribe(samples, RATE) for samples in recordings)),
        "live_error": error_rate(streams, heard),
        **{f"delay_s_{rank}": round(float(np.percentile(delays, rank)), 2) for rank in (50, 95, 100)},
        "phones_at_time_0": sum(phones[0].label != "sil" for phones in heard),
        "core_share": round(core_share, 3),
    }


def accuracy(split: str, seconds: float) -> dict[str, object]:
    spoken = {corpus: speech(corpus, split, seconds) for corpus in CORPORA}
    mixed = [each for some in spoken.values() for each in some[::3]]
    cases = {corpus: [[each] for each in some] for corpus, some in spoken.items()}
    cases |= {"after room noise": [[each] for each in in_a_room(mixed)], "one stream": [mixed]}
    return {name: compare(streams) for name, streams in cases.items()}


def memory(hours: int = 2) -> dict[str, int]:
    """Resident memory in one stream. Each ten minutes have half a minute of speech, then room noise and zeros."""
    talk = np.concatenate([each.samples for each in speech("librispeech", "dev", 120)])[: 30 * RATE]
    room = 1e-3 * np.random.default_rng(0).standard_normal(30 * RATE, np.float32)
    stream, resident = model.stream(RATE), {}
    for minutes in range(10, 60 * hours + 1, 10):
        for part in [talk, *[room] * 10, *[0 * room] * 9]:
            stream.feed(part)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        resident[f"{minutes} minutes"] = pages * os.sysconf("SC_PAGE_SIZE") >> 20
    return resident


def other_sounds(takes: int, seed: int) -> dict[str, object]:
    """How many takes of each kind give a phone."""
    counts = {"file": Counter(), "live": Counter()}
    for kind, sound in non_speech(takes, seed):
        for way, phones in ("file", model.transcribe(sound, RATE)), ("live", live(sound)[0]):
            counts[way][kind] += any(phone.label != "sil" for phone in phones)
    return {"takes": takes, **counts}


if __name__ == "__main__":
    live(np.random.default_rng(0).standard_normal(RATE))  # Compiles the kernels.
    if sys.argv[1:2] == ["dev"]:
        vars(constants).update({name: float(value) for name, value in (each.split("=") for each in sys.argv[2:])})
        print(*accuracy("dev", 200).items(), other_sounds(10, seed=0), sep="\n")
    else:
        save("live", {"memory_mb": memory(), "speech": accuracy("test", 600), "sounds": other_sounds(20, seed=1)})
