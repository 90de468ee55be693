"""Listing the files under a folder."""

import os
from pathlib import Path

SYSTEM_LITTER = frozenset(
    {".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}
)


def files_under(folder: Path) -> list[Path]:
    """Every visible file, sorted. A folder that links lead to twice is searched once."""
    found = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        place = Path(parent)
        if (real_place := place.resolve()) in visited:
            folders.clear()
            continue
        visited.add(real_place)
        # Links come last, so that a folder is found under its own name rather than its alias.
        folders[:] = sorted(filter(is_visible, folders), key=lambda name: ((place / name).is_symlink(), name))
        found += [place / name for name in names if is_visible(name)]
    return sorted(found, key=str)


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in SYSTEM_LITTER
