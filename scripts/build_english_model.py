"""Rebuild the bundled English model. PHONEPIPE_DATA is as in docs/benchmarks.md; the same command resumes."""

import os
import subprocess
import sys
from pathlib import Path

from pipeline.model.model import BUNDLED_MODEL, Model

librispeech = Path(os.environ.get("PHONEPIPE_DATA") or sys.exit("Set PHONEPIPE_DATA.")) / "librispeech"
work = Path(sys.argv[1] if len(sys.argv) > 1 else "data/english-model")


def phonepipe(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pipeline", *map(str, arguments)], check=True)


for part in ("train", "dev"):
    phonepipe("prepare", librispeech / part, "-o", work / part, "--labels", librispeech / f"alignments/{part}.mlf.gz")
train = ("train", work / "train", "--dev", work / "dev", "--recipe", "best")
phonepipe(*train, "-o", work / "run")
Model.load(work / "run").save(work / "first.safetensors", half_precision=True)

# Training on with more babble helps there and hurts on clean speech. The mean of both weights keeps only the gain.
more_babble = ("--set=babble=0.8", "--set=narrowband=0.3", "--set=noise=0.1", "--epochs=5", "--rate=0.002", "--seed=1")
phonepipe(*train, "-o", work / "babble", "--from", work / "first.safetensors", *more_babble)
first, second = Model.load(work / "first.safetensors"), Model.load(work / "babble")
for layer, other in zip(first.classifier.network.parameters, second.classifier.network.parameters, strict=True):
    layer[:] = (layer + other) / 2
first.save(BUNDLED_MODEL, half_precision=True)
print(f"{BUNDLED_MODEL}: {BUNDLED_MODEL.stat().st_size / 1e6:.2f} MB")
