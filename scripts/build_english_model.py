"""Rebuild the bundled English model. PHONEPIPE_DATA is as in docs/benchmarks.md; the same command resumes."""

import os
import subprocess
import sys
from pathlib import Path

from pipeline.model import BUNDLED_MODEL, Model

librispeech = Path(os.environ.get("PHONEPIPE_DATA") or sys.exit("Set PHONEPIPE_DATA.")) / "librispeech"
work = Path(sys.argv[1] if len(sys.argv) > 1 else "data/english-model")


def phonepipe(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pipeline", *map(str, arguments)], check=True)


for part in ("train", "dev"):
    phonepipe("prepare", librispeech / part, "-o", work / part, "--labels", librispeech / f"alignments/{part}.mlf.gz")
phonepipe("train", work / "train", "--dev", work / "dev", "-o", work / "run", "--recipe", "best")
Model.load(work / "run").save(BUNDLED_MODEL, half_precision=True)
print(f"{BUNDLED_MODEL}: {BUNDLED_MODEL.stat().st_size / 1e6:.2f} MB")
