"""Training on Persian from audio and text alone, with espeak-ng's pronunciations.

The argument is a folder of Common Voice Persian.
"""

import csv
import json
import os
import shutil
import sys
from collections import defaultdict
from pathlib import Path

from workbench import SCRATCH, phonepipe, save

CORPUS = Path(sys.argv[1]).resolve()
CLIPS_PER_SPEAKER = 200


def manifest() -> Path:
    """Two speakers give most of the corpus, so each gives only its first clips."""
    by_speaker = defaultdict(list)
    for name in ("validated.tsv", "other.tsv"):
        with (CORPUS / name).open(encoding="utf-8") as file:
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
                by_speaker[row["client_id"][:8]].append((CORPUS / "clips" / row["path"], row["sentence"]))
    path = SCRATCH / "persian" / "manifest.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [(speaker, *clip) for speaker, clips in by_speaker.items() for clip in clips[:CLIPS_PER_SPEAKER]]
        csv.writer(file).writerows([("speaker", "path", "text"), *rows])
    return path


def run(*options: str) -> dict[str, object]:
    folder = SCRATCH / "persian-run"
    shutil.rmtree(folder, ignore_errors=True)
    before = sum(os.times()[2:4])
    done = phonepipe("run", manifest(), "-o", folder, "--language", "fa", "--json", *options, one_core=True)
    scores = json.loads(done.output)
    return {
        "phone_error_rate": round(scores["phone_error_rate"], 1),
        "error_interval": [round(bound, 1) for bound in scores["intervals"]["phone_error_rate"].values()],
        "test_speakers": len(scores["speakers"]),
        "cpu_seconds": round(sum(os.times()[2:4]) - before),
    }


save("language", {"from scratch": run(), "from english": run("--from", "english")})
