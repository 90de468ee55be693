"""Whole training commands and their test scores. Name the runs to make; without names, all are made."""

import csv
import json
import shutil
import sys

from workbench import LIBRISPEECH, SCRATCH, figures, phonepipe, save, store

TEN_MINUTES = 50
"""Utterances of the training part, spread over its speakers."""


def trained(name: str, source, *options: object) -> dict[str, object]:
    run = SCRATCH / name
    shutil.rmtree(run, ignore_errors=True)
    cost = phonepipe("train", source, "--dev", store("dev"), "-o", run, *options).cost()
    return cost | {"dev": figures(run, store("dev")), "test": figures(run, store("test"))}


def fast() -> dict[str, object]:
    return trained("fast", store("train"))


def classic_one_epoch() -> dict[str, object]:
    return trained("classic", store("train"), "--recipe", "classic", "--epochs", 1)


def ten_minutes() -> dict[str, object]:
    corpus = SCRATCH / "ten-minutes-audio"
    recordings = sorted((LIBRISPEECH / "train").rglob("*.ogg"))
    for recording in recordings[:: len(recordings) // TEN_MINUTES][:TEN_MINUTES]:
        (corpus / recording.parts[-3]).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(recording, corpus / recording.parts[-3] / recording.name)
    phonepipe("prepare", corpus, "-o", SCRATCH / "ten-minutes", "--labels", LIBRISPEECH / "alignments/train.mlf.gz")
    return trained("fast-ten-minutes", SCRATCH / "ten-minutes")


def transcripts() -> dict[str, object]:
    """No label is given to the run. Its model is then scored on the same reference as the others."""
    run = SCRATCH / "transcripts"
    shutil.rmtree(run, ignore_errors=True)
    parts = ("--dev", LIBRISPEECH / "dev", "--test", LIBRISPEECH / "test")
    timed = phonepipe("run", LIBRISPEECH / "train", *parts, "-o", run, "--json")
    misfits = run / "misfits.csv"
    return timed.cost() | {
        "own_test_error_rate": round(json.loads(timed.output)["phone_error_rate"], 3),
        "utterances_left_out": len(list(csv.DictReader(misfits.read_text().splitlines()))) if misfits.exists() else 0,
        "dev": figures(run, store("dev")),
        "test": figures(run, store("test")),
    }


RUNS = {run.__name__.replace("_", "-"): run for run in (fast, classic_one_epoch, ten_minutes, transcripts)}

if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        save(name, RUNS[name]())
