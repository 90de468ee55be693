"""Finding the recordings under a folder."""

from pathlib import Path

from pipeline.walking import files_under

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mp3", ".mp4", ".nist", ".oga"}
    | {".ogg", ".opus", ".sph", ".w64", ".wav", ".webm", ".wma", ".wv1", ".wv2"}
)


def find_audio(folder: Path) -> list[Path]:
    return sorted(path for path in files_under(folder) if path.suffix.lower() in AUDIO_SUFFIXES)


def recordings_at(path: Path) -> list[Path]:
    """Those of a folder. Any other path, and a folder without any, stands for itself, to be read or reported."""
    return (find_audio(path) if path.is_dir() else []) or [path]
