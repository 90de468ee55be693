"""Fetching public corpora."""

import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pipeline.base.errors import DownloadError
from pipeline.base.files import whole_folder
from pipeline.base.messages import SILENT, Progress


class Archive(NamedTuple):
    """A `.tar.gz` to download, with one top folder. `checksum` is `algorithm:digest`."""

    url: str
    checksum: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


class PublicCorpus(NamedTuple):
    """A corpus that can be downloaded, in one or more archives."""

    description: str
    licence: str
    archives: tuple[Archive, ...]


_OPENSLR = "https://www.openslr.org/resources"
# data/README.md says where each checksum was published.
_LIBRISPEECH_SHA256 = {
    "dev-clean": "76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
    "dev-other": "12661c48e8c3fe1de2c1caa4c3e135193bfb1811584f11f569dd12645aa84365",
    "test-clean": "39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    "test-other": "d09c181bba5cf717b3dee7d4d592af11a3ee3a09e08ae025c5506f6ebe961c29",
    "train-clean-100": "d4ddd1d5a6ab303066f14971d768ee43278a5f2a0aa43dc716b0e64ecbbbf6e2",
    "train-clean-360": "146a56496217e96c14334a160df97fffedd6e0a04e66b9c5af0d40be3c792ecf",
    "train-other-500": "ddb22f27f96ec163645d53215559df6aa36515f26e01dd70798188350adcb6d2",
}

CORPORA = {
    "mini-librispeech": PublicCorpus(
        "Mini LibriSpeech: read English, train-clean-5 and dev-clean-2",
        "CC BY 4.0",
        (
            Archive(f"{_OPENSLR}/31/train-clean-5.tar.gz", "md5:5df7d4e78065366204ca6845bb08f490"),
            Archive(f"{_OPENSLR}/31/dev-clean-2.tar.gz", "md5:6d7ab67ac6a1d2c993d050e16d61080d"),
        ),
    ),
    **{
        f"librispeech-{part}": PublicCorpus(
            f"LibriSpeech: read English, {part}",
            "CC BY 4.0",
            (Archive(f"{_OPENSLR}/12/{part}.tar.gz", f"sha256:{digest}"),),
        )
        for part, digest in _LIBRISPEECH_SHA256.items()
    },
    "fsdd": PublicCorpus(
        "Free Spoken Digit Dataset 1.0.9: English digits at 8 kHz",
        "CC BY-SA 4.0",
        (
            Archive(
                "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/v1.0.9.tar.gz",
                "sha256:8bc44cde129d505cbbb6b365c09f80c663f2aa77578afc634e6141a2f87100c0",
            ),
        ),
    ),
}


def download(name: str, folder: Path, *, progress: Progress = SILENT, mirror: str | None = None) -> Path:
    """Fetch, check and unpack a corpus of `CORPORA` as `folder/name`, which appears whole or not at all.

    `mirror` is the address of a folder that holds the archives under their usual file names.
    """
    if name not in CORPORA:
        raise DownloadError(f"no corpus is named {name!r}; choose from {', '.join(CORPORA)}")
    target = folder / name
    try:
        if target.exists() and any(target.iterdir()):
            raise DownloadError(f"{target} is already there; remove it to download it again")
        with whole_folder(target) as scratch:
            for archive in CORPORA[name].archives:
                url = f"{mirror.rstrip('/')}/{archive.name}" if mirror else archive.url
                packed = scratch / f".{archive.name}"
                _fetch(url, archive.checksum, packed, _Meter(progress, f"Downloading {archive.name}"))
                _unpack(url, packed, scratch, _Meter(progress, f"Unpacking {archive.name}"))
                packed.unlink()
    except OSError as error:
        raise DownloadError(f"cannot write {target}: {error.strerror}") from error
    return target


@dataclass
class _Meter:
    """Passes byte counts on to `Progress`, behind the tqdm interface that pooch drives."""

    progress: Progress
    task: str
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        if self.done < self.total:
            self.progress.advance(self.task, self.done, self.total, f"{self.done / 1e6:.0f} MB")

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.progress.advance(self.task, self.total or 1, self.total or 1)


def _fetch(url: str, checksum: str, packed: Path, meter: _Meter) -> None:
    """Download `url` as `packed`, and verify its checksum."""
    import pooch  # slow to import, and the command line reads CORPORA for its help

    # `pooch.retrieve` would log to the terminal.
    try:
        pooch.HTTPDownloader(progressbar=meter, chunk_size=1 << 20, timeout=60)(url, str(packed), None)
    except (OSError, ValueError) as error:
        raise DownloadError(f"cannot download {url}: {error}") from error
    algorithm, expected = checksum.split(":")
    if (found := pooch.file_hash(str(packed), algorithm)) != expected:
        raise DownloadError(f"{url} is damaged or has changed: its {algorithm} is {found}, not {expected}")


def _unpack(url: str, packed: Path, folder: Path, meter: _Meter) -> None:
    """Extract the plain files, less the top folder."""

    def checked(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        meter.update(file.tell() - meter.done)
        if member.isdir():
            return None
        parts = PurePosixPath(member.name).parts[1:]
        if not member.isfile() or member.name.startswith("/") or not parts or ".." in parts:
            raise DownloadError(f"{url} holds {member.name!r}, a link or a path outside its folder")
        return tarfile.data_filter(member.replace(name="/".join(parts)), destination)

    meter.total = packed.stat().st_size
    try:
        with packed.open("rb") as file, tarfile.open(fileobj=file, mode="r:gz") as archive:
            archive.extractall(folder, filter=checked)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise DownloadError(f"{url} cannot be unpacked: {error}") from error
    meter.close()
