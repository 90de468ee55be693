"""Time and peak anonymous memory of prepare, an epoch of train, and score on 5.3 hours and on ten times as much.

The large corpus is librispeech/train copied under new speaker numbers, with one MLF for all copies. The network is
narrow, so that the time is that of moving the data. It needs Linux, psutil and 5 GB in PHONEPIPE_SCRATCH.
"""

import argparse
import gzip
import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil
from workbench import LIBRISPEECH, SCRATCH, phonepipe, save, store

from pipeline.store.store import open_store

COPIES = 10
SPEAKER_STEP = 100_000
NARROW = ("--epochs=1", "--set=min_steps=0", "--set=hidden=[128]")
LOOK_EVERY_SECONDS = 0.05


def copy_corpus(speakers: list[Path], copies: int, folder: Path) -> None:
    """Into `folder/corpus` and `folder/labels.mlf`."""
    header, _, entries = gzip.decompress((LIBRISPEECH / "alignments/train.mlf.gz").read_bytes()).partition(b"\n")
    with (folder / "labels.mlf").open("wb") as labels:
        labels.write(header + b"\n")
        for copy in range(copies):
            labels.write(renumbered(entries, copy))
            for file in (file for speaker in speakers for file in speaker.glob("*/*")):
                name = renumbered(file.name.encode(), copy).decode()
                target = folder / "corpus" / name.partition("-")[0] / file.parent.name / name
                target.parent.mkdir(parents=True, exist_ok=True)
                if file.suffix == ".txt":
                    target.write_bytes(renumbered(file.read_bytes(), copy))
                else:
                    shutil.copyfile(file, target)


def renumbered(text: bytes, copy: int) -> bytes:
    """A name starts with its speaker's number, in a line of a transcript and after the `"*/` of an MLF."""
    return re.sub(rb'(?m)^("\*/)?(\d+)-', lambda m: b"%s%d-" % (m[1] or b"", int(m[2]) + SPEAKER_STEP * copy), text)


def anonymous_kb() -> int:
    """RssAnon of all processes under this one."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError):  # It has just ended.
            total += sum(map(int, re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())))
    return total


def cost(*arguments: object) -> dict[str, float]:
    with ThreadPoolExecutor(1) as pool:
        command, peak_kb = pool.submit(phonepipe, *arguments), 0
        while wait([command], LOOK_EVERY_SECONDS).not_done:
            peak_kb = max(peak_kb, anonymous_kb())
    return {"seconds": round(command.result().seconds, 1), "peak_anonymous_mb": peak_kb // 1024}


def measure(speakers: list[Path], copies: int, folder: Path, model: Path) -> dict[str, object]:
    folder.mkdir()
    copy_corpus(speakers, copies, folder)
    costs = {
        "prepare": cost(
            "prepare", folder / "corpus", "-o", folder / "store", "--labels", folder / "labels.mlf", "--strict"
        ),
        "train": cost("train", folder / "store", "-o", folder / "run", "--dev", store("dev"), *NARROW),
        "score": cost("score", model, folder / "store"),
    }
    return {"hours": round(open_store(folder / "store").hours, 2), **costs}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="copy one speaker twice, and save nothing")
    is_smoke = parser.parse_args().smoke
    speakers = sorted((LIBRISPEECH / "train").iterdir())[: 1 if is_smoke else None]
    store("dev")
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        # The search's time depends on the model, so both sizes are scored with the same one.
        model = Path(scratch, "small", "run")
        small = measure(speakers, 1, model.parent, model)
        large = measure(speakers, 2 if is_smoke else COPIES, Path(scratch, "large"), model)
    ratios = {name: round(large[name]["seconds"] / small[name]["seconds"], 2) for name in ("prepare", "train", "score")}
    (print if is_smoke else save)("size", {"small": small, "large": large, "time_ratios": ratios})
