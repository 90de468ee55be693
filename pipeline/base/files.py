"""Listing files, and writing them safely: whole or not at all, one command at a time, and under portable names."""

import errno
import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from pipeline.base.errors import SettingError

SYSTEM_LITTER = frozenset(
    {".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}
)

LEDGER_FILE = ".phonepipe-ledger"

_SCRATCH = re.compile(r"\.phonepipe-(\d{1,9})-\w+\.partial")
_FORBIDDEN = re.compile(r'[\x00-\x1f?*"<>|:]|[. ]\Z')
_DEVICE = re.compile(r"\A(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³])(?= *(\.|\Z))", re.IGNORECASE)


def files_under(folder: Path) -> list[Path]:
    """List the visible files under `folder`, sorted. A folder that links lead to twice is searched once."""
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
    """Whether a name is neither hidden nor one that an operating system leaves behind."""
    return not name.startswith(".") and name not in SYSTEM_LITTER


def is_occupied(path: Path) -> bool:
    """Whether `path` is a file, or a folder with something in it that is not hidden."""
    if not path.is_dir():
        return path.exists()
    return any(is_visible(entry.name) for entry in path.iterdir())


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_beside(path)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise naming(error, path) from None
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8, whole or not at all."""
    with whole_file(path) as scratch, scratch.open("wb") as file:
        file.write(encoded(text))


@contextmanager
def whole_folder(path: Path, *, replacing: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path`, which may hold no files but those named in `replacing`.

    The old folder is moved aside only when the new one is whole, and is put back if that cannot take its place.
    """
    path = path.resolve()
    if path == Path.cwd() or os.path.ismount(path):
        raise SettingError(
            f"{path} is the working directory or a mount point, which cannot be replaced whole. "
            "Name a new folder inside it with -o."
        )
    scratch = scratch_beside(path)
    try:
        scratch.mkdir(parents=True)
        sweep(path.parent)
        yield scratch
        _swap(scratch, path, {*replacing, *SYSTEM_LITTER, LEDGER_FILE})
    except OSError as error:
        raise naming(error, path) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def write_lock(path: Path, *, inside: bool = False) -> Iterator[None]:
    """Keep other phonepipe commands from writing to `path`. The lock ends with the process, however it ends.

    The lock file lies beside `path`, or `inside` a folder that is not replaced whole. It is removed afterwards, as
    are folders that were made only for it.
    """
    path = path.resolve()
    lock = path / ".phonepipe.lock" if inside else path.with_name(f".{path.name}.lock")
    made = list(takewhile(lambda folder: not folder.exists(), lock.parents))
    try:
        with _locked(lock) as is_ours:
            if not is_ours:
                raise SettingError(f"Another phonepipe command is writing to {path}. Let it finish, or stop it.")
            sweep(path)
            yield
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def safe_name(name: str) -> str:
    """`name` as a relative path that Windows allows too, and that stays inside the folder that it is joined to.

    >>> safe_name("../what?/CON.wav")
    'what_/CON_.wav'
    """
    parts = os.fsencode(name).decode(errors="replace").replace("\\", "/").split("/")
    return "/".join(_DEVICE.sub(r"\1_", _FORBIDDEN.sub("_", part)) for part in parts if part.strip(".")) or "_"


class Names:
    """Hands out unique safe names. One that would clash on some disk, or as a CTM or Kaldi id, gets a number.

    >>> names = Names()
    >>> names.claim("Anna"), names.claim("anna")
    ('Anna', 'anna-2')
    """

    def __init__(self, separator: str = "-") -> None:
        self._separator = separator
        self._uses: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted = safe_name(wanted)
        while _folded(name) in self._uses:
            self._uses[_folded(wanted)] += 1
            name = f"{wanted}{self._separator}{self._uses[_folded(wanted)]}"
        self._uses[_folded(name)] = 1
        return name


def scratch_beside(path: Path) -> Path:
    """A hidden name in the folder of `path` that nothing else uses."""
    return path.with_name(f".phonepipe-{os.getpid()}-{os.urandom(6).hex()}.partial")


def sweep(folder: Path) -> None:
    """Remove the scratch files and folders that killed commands left in `folder`."""
    for entry in folder.glob(".phonepipe-*.partial"):
        import psutil

        if (match := _SCRATCH.fullmatch(entry.name)) and not psutil.pid_exists(int(match[1])):
            shutil.rmtree(entry, ignore_errors=True)
            with suppress(OSError):
                entry.unlink()


def naming(error: OSError, path: Path) -> OSError:
    """The error of a failed write, with the `path` that it was meant for in place of no name or a scratch name."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        advice = ". Make room and repeat the command"
        return OSError(error.errno, f"{str(error.strerror).removesuffix(advice)}{advice}", str(path))
    return OSError(error.errno, error.strerror, str(path)) if _SCRATCH.search(str(error.filename)) else error


def encoded(text: str) -> bytes:
    """`text` as UTF-8, with escapes for the undecodable bytes that a file name may bring along."""
    return text.encode(errors="backslashreplace")


def _swap(new: Path, path: Path, replaceable: set[str]) -> None:
    """Put the folder `new` in the place of `path`, which may hold only `replaceable` names."""
    if not path.exists():
        new.rename(path)
        return
    sweep(path)
    if others := sorted({entry.name for entry in path.iterdir()} - replaceable):
        raise SettingError(f"{path} holds {others[0]}, which would be lost. Name a new or empty folder with -o.")
    old = scratch_beside(path)
    try:
        path.rename(old)
    except PermissionError:
        raise SettingError(
            f"{path} cannot be replaced: a program has its files open, or they are protected. It is unchanged."
        ) from None
    try:
        new.rename(path)
    except BaseException:
        old.rename(path)
        raise
    shutil.rmtree(old, ignore_errors=True)


if sys.platform == "win32":

    @contextmanager
    def _locked(lock: Path) -> Iterator[bool]:
        from filelock import FileLock, Timeout

        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock).acquire(blocking=False)
        except Timeout:
            yield False
        else:
            with held:
                yield True

else:

    @contextmanager
    def _locked(lock: Path) -> Iterator[bool]:
        """`filelock` would leave its file behind on these systems."""
        import fcntl

        lock.parent.mkdir(parents=True, exist_ok=True)
        with lock.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have removed the file since it was opened here.
                is_ours = os.path.samestat(os.fstat(file.fileno()), lock.stat())
            except BlockingIOError, FileNotFoundError:
                is_ours = False
            try:
                yield is_ours
            finally:
                if is_ours:
                    lock.unlink(missing_ok=True)


def _folded(name: str) -> str:
    return "_".join(unicodedata.normalize("NFC", name.casefold()).split())
