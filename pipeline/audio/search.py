"""Finding the recordings under a folder."""

import os
from pathlib import Path

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mp3", ".mp4", ".nist", ".oga"}
    | {".ogg", ".opus", ".sph", ".w64", ".wav", ".webm", ".wma", ".wv1", ".wv2"}
)
_SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


def find_audio(folder: Path) -> list[Path]:
    """Every recording under `folder`, sorted. A folder that links lead to twice is searched once."""
    found = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        place = Path(parent)
        if (real_place := place.resolve()) in visited:
            folders.clear()
            continue
        visited.add(real_place)
        # Links come last, so that a folder is found under its own name rather than its alias.
        folders[:] = sorted(filter(_is_visible, folders), key=lambda name: ((place / name).is_symlink(), name))
        paths = (place / name for name in names if _is_visible(name))
        found += [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
    return sorted(found)


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS
