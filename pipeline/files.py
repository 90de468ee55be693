"""Writing files and folders so that they appear whole or not at all."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import SettingError
from pipeline.walking import SYSTEM_LITTER, is_visible


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise _naming(error, path) from None
    finally:
        scratch.unlink(missing_ok=True)


def _naming(error: OSError, path: Path) -> OSError:
    """A failed write, as on a full disk, does not say where it was going."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OSError(error.errno, f"{error.strerror}. Make room and repeat the command", str(path))
    return error


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


@contextmanager
def whole_folder(path: Path, *, replacing: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path`, which may hold no files but those named in `replacing`."""
    path = path.resolve()
    if path == Path.cwd() or os.path.ismount(path):
        raise SettingError(
            f"{path} is the working directory or a mount point, which cannot be replaced whole. "
            "Name a new folder inside it with -o."
        )
    scratch = path.with_name(f".{path.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if path.exists():
            for name in (*replacing, *SYSTEM_LITTER):
                (path / name).unlink(missing_ok=True)
            path.rmdir()
        scratch.rename(path)
    except OSError as error:
        raise _naming(error, path) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keep other phonepipe commands from writing to `path`. The lock ends with the process, however it ends."""
    from filelock import FileLock, Timeout

    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise SettingError(f"Another phonepipe command is writing to {path}. Let it finish, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


def is_occupied(path: Path) -> bool:
    """Whether `path` is a file, or a folder with something in it that is not hidden."""
    if not path.is_dir():
        return path.exists()
    return any(is_visible(entry.name) for entry in path.iterdir())
