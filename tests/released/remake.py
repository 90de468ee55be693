"""Writes version-1.tar.xz and version-1.json with the first release of phonepipe, from synthetic speech.

    mkdir /tmp/first && git archive dc71e94 pipeline | tar -x -C /tmp/first
    PYTHONPATH=/tmp/first python tests/released/remake.py

The imports are those of that commit.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import chdir, suppress
from pathlib import Path

import soundfile

import pipeline
from pipeline.corpus import synthetic
from pipeline.store import store
from pipeline.training import loop

HERE = Path(__file__).resolve().parent
PLACE = Path("/tmp/released")  # Stores record where their corpus was.
SETTINGS = {"hidden": [24], "bases": 4, "batch_size": 256, "min_steps": 60, "realignments": 1}
SET = " ".join(f"--set={key}={value}" for key, value in SETTINGS.items())
WORDS = "--set=hidden=[12] --set=frames=8"
COMMANDS = {
    "prepare": "prepare corpus -o store",
    "run": f"run corpus -o run {SET}",
    "train": f"train store -o trained {SET} --optimizer adamw",
    "study": f"compare store -o study --optimizer adamw --optimizer sgd --seeds 2 --tries 3 {SET}",
    "toy study": "compare -o xor --set task=xor --optimizer ambp --optimizer quickprop --seeds 2 --epochs 300",
    "lpc": f"words train digits -o lpc {WORDS}",
    "posteriors": f"words train digits -o posteriors --front-end posteriors --phone-model run {WORDS}"
    " --set=frequency_bases=8",
}


def phonepipe(command):
    arguments = [sys.executable, "-m", "pipeline", *command.split()]
    return subprocess.run(arguments, check=True, stdout=subprocess.PIPE, timeout=600).stdout


class CtrlC(pipeline.Progress):
    def advance(self, task, done, total, detail=""):
        if task.startswith("Training") and Path("interrupted/checkpoint.safetensors").exists() and done > total / 2:
            raise KeyboardInterrupt


def write_files():
    synthetic.generate(Path("corpus"), speakers=4, sentences_per_speaker=2)
    synthetic.generate_digits(Path("digits"), speakers=3, takes=2)
    for path in Path().rglob("*.wav"):
        soundfile.write(path, *soundfile.read(path), subtype="ULAW")
    for grid in min(Path("corpus").iterdir()).glob("*.TextGrid"):
        grid.unlink()  # One speaker has transcripts alone.
    for command in COMMANDS.values():
        phonepipe(command)
    loop.CHECKPOINT_SECONDS = -1
    with suppress(KeyboardInterrupt):
        pipeline.run("corpus", "interrupted", progress=CtrlC(), **SETTINGS)
    for clip in set(Path("digits").iterdir()) - set(sorted(Path("digits").iterdir())[::13]):
        clip.unlink()


def results():
    clips = sorted(Path("digits").iterdir())
    return {
        "place": str(PLACE),
        "commands": COMMANDS | {"interrupted": f"run corpus -o interrupted {SET}"},
        "scores": {
            run: json.loads(phonepipe(f"score {run} store --split all --json"))["speakers"]
            for run in ("run", "trained")
        },
        "words": {
            name: {clip.name: tuple(pipeline.load_words(name).recognize(clip)) for clip in clips}
            for name in ("lpc", "posteriors")
        },
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    assert store.STORE_VERSION == 1, __doc__
    PLACE.mkdir()
    try:
        with chdir(PLACE), tarfile.open(HERE / "version-1.tar.xz", "w:xz") as archive:
            write_files()
            (HERE / "version-1.json").write_text(json.dumps(results(), indent=1) + "\n", encoding="utf-8")
            archive.add(os.curdir, filter=anonymous)
    finally:
        shutil.rmtree(PLACE)
