"""What the benchmarks share: the data, scratch stores, timed commands and the result files."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

RESULTS = Path(__file__).parents[2] / "data" / "results"
DATA = Path(os.environ.get("PHONEPIPE_DATA") or sys.exit("Set PHONEPIPE_DATA: see docs/benchmarks.md."))
LIBRISPEECH = DATA / "librispeech"
SCRATCH = Path(os.environ.get("PHONEPIPE_SCRATCH", Path(tempfile.gettempdir()) / "phonepipe-benchmarks"))
TUNING_REGIONS = ("DR1", "DR4", "DR5", "DR8")
"""The placement of boundaries is fitted on the four speakers of these regions of the TIMIT sample."""


class Timed(NamedTuple):
    seconds: float
    peak_mb: int
    output: str

    def cost(self) -> dict[str, float]:
        return {"seconds": round(self.seconds, 2), "peak_mb": self.peak_mb}


def phonepipe(*arguments: object, one_core: bool = False) -> Timed:
    """Run a command as a user would, in a process of its own."""
    return timed([sys.executable, "-m", "pipeline", *arguments], one_core=one_core)


def timed(arguments: list[object], *, one_core: bool = False) -> Timed:
    command = list(map(str, arguments))
    pin = (lambda: os.sched_setaffinity(0, {0})) if one_core else None
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=pin) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return Timed(time.perf_counter() - began, usage.ru_maxrss // 1024, output)


def prepared(corpus: Path, name: str, split: str) -> Path:
    """A store of `corpus` with the state labels of a part of LibriSpeech."""
    path = SCRATCH / name
    if not path.exists():
        phonepipe("prepare", corpus, "-o", path, "--labels", LIBRISPEECH / "alignments" / f"{split}.mlf.gz")
    return path


def store(split: str) -> Path:
    return prepared(LIBRISPEECH / split, split, split)


def figures(model: Path, scored: Path, *options: str) -> dict[str, Any]:
    scores = json.loads(phonepipe("score", model, scored, "--json", *options).output)
    rates = ("phone_error_rate", "phone_accuracy", "state_accuracy", "cross_entropy")
    interval = [round(bound, 1) for bound in scores["intervals"]["phone_error_rate"].values()]
    return {rate: round(scores[rate], 3) for rate in rates if scores[rate] is not None} | {"error_interval": interval}


def save(name: str, result: object) -> None:
    text = json.dumps(result, indent=2)
    (RESULTS / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    print(text)


def set_constant(module: ModuleType, name: str, code: str) -> None:
    """Write a fitted value into the line of a module's source that defines it."""
    path, line = Path(module.__file__), f"{name} = {code}"
    text, count = re.subn(rf"^{name} = .*", line, path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    assert count == 1, f"{path} does not define {name}"
    path.write_text(text, encoding="utf-8")
    print(line)
