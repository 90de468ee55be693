"""Working through the recordings that a user names: files, and folders to search."""

import math
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Generic, TypeVar

from pipeline.audio import recordings_at
from pipeline.errors import AudioError
from pipeline.formats.text import one_token
from pipeline.parallel import parallel_map, reachable, worker_count
from pipeline.progress import Progress

Result = TypeVar("Result")

_WORTH_PROCESSES = 1500
"""So many files may well be tiny, and their work then holds the GIL; processes need a second to start."""
_BATCH = 100
"""The model travels with each batch."""


@dataclass(frozen=True)
class Processed(Generic[Result]):
    """By recording name, in the order given: what came of the good ones, and why the others cannot be read."""

    results: dict[str, Result]
    failures: dict[str, AudioError]


def process_recordings(
    recordings: Mapping[str, Path], work: Callable[[str, Path], Result], task: str, progress: Progress
) -> Processed[Result]:
    """Call `work` with each name and path, on all cores or the cluster."""
    named = [(name, reachable(path)) for name, path in recordings.items()]
    is_many = len(named) >= _WORTH_PROCESSES
    size = min(_BATCH, math.ceil(len(named) / worker_count() / 4)) if is_many else 1
    batches = [named[first : first + size] for first in range(0, len(named), size)]
    attempted = parallel_map(
        partial(_attempt_all, work), batches, local="processes" if is_many else "threads", portable=True
    )
    results = chain.from_iterable(attempted)
    processed: Processed[Result] = Processed({}, {})
    for done, (name, result) in enumerate(zip(recordings, results, strict=True), 1):
        if isinstance(result, AudioError):
            processed.failures[name] = result
            progress.note(f"Error: {result}")
        else:
            processed.results[name] = result
        progress.advance(task, done, len(recordings))
    return processed


def _attempt_all(work: Callable[[str, Path], Result], batch: list[tuple[str, Path]]) -> list[Result | AudioError]:
    return [_attempt(work, named) for named in batch]


def _attempt(work: Callable[[str, Path], Result], named: tuple[str, Path]) -> Result | AudioError:
    name, path = named
    if path.is_dir():
        return AudioError(f"{path}: there is no audio file in this folder")
    try:
        return work(name, path)
    except AudioError as error:
        return error.with_traceback(None)


def name_recordings(paths: Iterable[Path]) -> dict[str, Path]:
    """Files by their stems, and those in folders by their relative paths; more of the path where two clash.

    A folder without recordings stays in, to be reported like a file that cannot be read.
    """
    files: dict[Path, Path] = {}
    depths: dict[Path, int] = {}
    for path in paths:
        for file in recordings_at(path):
            place = file.absolute().parent.resolve() / file.name
            files.setdefault(place, file)
            depths.setdefault(place, max(len(file.relative_to(path).parts), 1))
    twins = Counter((place.parent, place.stem) for place in files)
    parts = {
        place: (*place.parent.parts[1:], place.name if twins[place.parent, place.stem] > 1 else place.stem)
        for place in files
    }
    while True:
        names = {place: "/".join(parts[place][-depth:]) for place, depth in depths.items()}
        uses = Counter(name for name, _ in {(names[place], parts[place]) for place in files})
        if not (clashing := [place for place in files if uses[names[place]] > 1]):
            return dict(zip(_told_apart(names.values()), files.values(), strict=True))
        depths |= {place: depths[place] + 1 for place in clashing}


def _told_apart(names: Iterable[str]) -> list[str]:
    """Number the names that would be one on a disk that ignores case, or as a CTM or Kaldi id."""
    claimed: dict[str, str] = {}
    for name in names:
        text = os.fsencode(name).decode(errors="replace")
        for candidate in chain([text], (f"{text}-{number}" for number in count(2))):
            key = one_token(unicodedata.normalize("NFC", candidate.casefold()))
            if key and key not in claimed:
                claimed[key] = candidate
                break
    return list(claimed.values())
