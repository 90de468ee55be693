"""VoxForge: a folder `user-20080416-abc` per submission, with `etc/PROMPTS` and recordings in `wav` or `flac`."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pipeline.corpus.layouts.listing import Entry, Listing, Place
from pipeline.corpus.paths import split_of_folders
from pipeline.errors import CorpusError, FormatError
from pipeline.formats import kaldi

_DATE_AND_CODE = re.compile(r"(?<=.)-\d{8}.*")


def find(place: Place) -> Listing | None:
    lists = [path for path in place.files if path.name == "PROMPTS" and path.parent.name == "etc"]
    if not lists:
        return None
    entries = [entry for path in lists for entry in _entries(place, path)]
    return Listing("VoxForge", "the user name in each submission's folder", entries)


def _entries(place: Place, path: Path) -> Iterator[Entry]:
    submission = path.parent.parent
    folders = path.relative_to(place.root).parts[:-2]
    # Anonymous submissions may share a voice, so they stay one speaker and on one side of a split.
    speaker = _DATE_AND_CODE.sub("", submission.name)
    try:
        prompts = kaldi.read_table(path)
    except FormatError as error:
        place.leave_out(str(path), error)
        return
    for prompt, text in prompts.items():
        line, stem = f"{path}, {prompt}", PurePosixPath(prompt).name  # The folder in an id, `mfc`, is not shipped.
        try:
            audio = place.locate(stem, path, folders=("../wav", "../flac"))
            if not audio.is_relative_to(submission):  # Everyone reads the same prompts, under the same names.
                raise CorpusError(f"the audio file {stem!r} is not in {submission}")
        except CorpusError as error:
            place.leave_out(line, error)
            continue
        name = "/".join((*folders, stem))
        yield Entry(name, name, audio, text=text, speaker=speaker, split=split_of_folders(folders[:-1]), line=line)
