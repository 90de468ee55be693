"""What `--teacher english` gains with ten minutes of transcripts, alone and with an hour of untranscribed speech.

The students are scored on the dev speakers, on whom the teacher's decoder was tuned but whom no network has heard.
"""

import resource
import shutil
from pathlib import Path

from workbench import LIBRISPEECH, SCRATCH, figures, phonepipe, save, store

from pipeline import audio

TRANSCRIBED_S, UNTRANSCRIBED_S = 600, 3600


def stores() -> tuple[Path, Path]:
    """Take the training speakers' recordings in turn: the first with their transcripts, and the next without."""
    transcribed, bare = SCRATCH / "teacher-transcribed-audio", SCRATCH / "teacher-untranscribed-audio"
    speakers = [audio.find_audio(folder) for folder in sorted((LIBRISPEECH / "train").iterdir()) if folder.is_dir()]
    files = (LIBRISPEECH / "train").rglob("*.trans.txt")
    texts = dict(line.split(" ", 1) for file in files for line in file.read_text(encoding="utf-8").splitlines())
    seconds = 0.0
    for path in (own[turn] for turn in range(max(map(len, speakers))) for own in speakers if turn < len(own)):
        if seconds >= TRANSCRIBED_S + UNTRANSCRIBED_S:
            break
        folder = (transcribed if seconds < TRANSCRIBED_S else bare) / path.parts[-3]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / path.name)
        if seconds < TRANSCRIBED_S:
            (folder / f"{path.stem}.txt").write_text(texts[path.stem], encoding="utf-8")
        seconds += audio.inspect(path).duration_s
    phonepipe("prepare", transcribed, "-o", SCRATCH / "teacher-transcribed", "--speakers", 1)
    phonepipe("prepare", bare, "-o", SCRATCH / "teacher-untranscribed", "--speakers", 1, "--untranscribed")
    return SCRATCH / "teacher-transcribed", SCRATCH / "teacher-untranscribed"


def trained(*arguments: object) -> dict[str, object]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    phonepipe("train", *arguments, "-o", SCRATCH / "student", "--overwrite")
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return figures(SCRATCH / "student", store("dev")) | {"cpu_seconds": round(cpu_seconds)}


transcribed, bare = stores()
save(
    "teacher",
    {
        "teacher and untranscribed speech": trained(transcribed, bare, "--teacher", "english"),
        "teacher": trained(transcribed, "--teacher", "english"),
        "no teacher": trained(transcribed),
        "the teacher itself": figures("english", store("dev")),
    },
)
