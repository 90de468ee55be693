"""Finding the recordings under a folder."""

from pathlib import Path

from pipeline.walking import files_under

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".m4b", ".mka", ".mp2", ".mp3"}
    | {".nist", ".oga", ".ogg", ".opus", ".rf64", ".sph", ".w64", ".wav", ".weba", ".wma", ".wv1", ".wv2"}
    | {".3g2", ".3gp", ".asf", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts"}
    | {".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv"}
)


def find_audio(folder: Path) -> list[Path]:
    return sorted(path for path in files_under(folder) if path.suffix.lower() in AUDIO_SUFFIXES)


def recordings_at(path: Path) -> list[Path]:
    """Those of a folder. Any other path, and a folder without any, stands for itself, to be read or reported."""
    return (find_audio(path) if path.is_dir() else []) or [path]
