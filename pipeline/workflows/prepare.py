"""From a corpus to a store."""

from pathlib import Path
from typing import NamedTuple

from pipeline.corpus import summary
from pipeline.corpus.options import CorpusOptions
from pipeline.corpus.prepare import content_digest, fill_store, hash_recordings
from pipeline.corpus.reading import read_corpus
from pipeline.corpus.records import Corpus, Findings
from pipeline.corpus.store import STORE_FILES, Source, Store, open_store, read_header
from pipeline.corpus.wording import counted
from pipeline.errors import CorpusError, SettingError
from pipeline.features.logmel import BANDS
from pipeline.files import sole_writer, whole_folder
from pipeline.progress import SILENT, Progress
from pipeline.walking import SYSTEM_LITTER

MAX_BANDS = 80
_OWN_FILES = {*STORE_FILES, summary.LEFT_OUT_FILE, summary.MISSING_WORDS_FILE}


class Prepared(NamedTuple):
    store: Store
    findings: Findings

    def summary(self) -> list[str]:
        return summary.describe_store(self.store) + summary.describe_findings(self.findings, self.store.path)


def prepare(
    corpus: Path,
    output: Path,
    options: CorpusOptions | None = None,
    *,
    bands: int = BANDS,
    strict: bool = False,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Prepared:
    """Check a corpus and compute its features. With `strict`, anything left out is an error."""
    read = read_corpus(corpus, options or CorpusOptions(), progress=progress)
    return store_corpus(read, output, bands=bands, strict=strict, overwrite=overwrite, progress=progress)


class StorePlan(NamedTuple):
    """What storing a corpus would do.

    `current` is the store at `output` if it is up to date and stays; `replaces` says that another one lies there.
    """

    corpus: Corpus
    output: Path
    bands: int
    strict: bool
    overwrite: bool
    sources: dict[Path, Source]
    digest: str
    current: Store | None
    replaces: bool

    def carry_out(self, progress: Progress = SILENT) -> Prepared:
        corpus, output = self.corpus, self.output
        with sole_writer(output):
            _require_replaceable(output, corpus, self.overwrite)
            if self.current:
                summary.write_lists(corpus.findings, output)
                return Prepared(self.current, corpus.findings)
            with whole_folder(output, replacing=_OWN_FILES) as scratch:
                stored = fill_store(
                    scratch, corpus, self.sources, digest=self.digest, bands=self.bands, progress=progress
                )
                require_complete(corpus.findings, self.strict or not stored)
                summary.write_lists(corpus.findings, scratch)
        return Prepared(open_store(output), corpus.findings)


def plan_store(corpus: Corpus, output: Path, *, bands: int, strict: bool, overwrite: bool) -> StorePlan:
    """Make every check that comes before the features, and write nothing."""
    if not 1 <= bands <= MAX_BANDS:
        raise SettingError(f"--bands must be from 1 to {MAX_BANDS}, not {bands}.")
    require_complete(corpus.findings, strict)
    _require_replaceable(output, corpus, overwrite)
    sources = hash_recordings(corpus)
    header = read_header(output)
    current = None
    if header and not overwrite:
        current = _if_current(output, content_digest(corpus, sources, bands, header.version), len(corpus.utterances))
    digest = current.digest if current else content_digest(corpus, sources, bands)
    return StorePlan(corpus, output, bands, strict, overwrite, sources, digest, current, bool(header and not current))


def store_corpus(
    corpus: Corpus, output: Path, *, bands: int, strict: bool, overwrite: bool, progress: Progress
) -> Prepared:
    """An earlier store of the same corpus is brought up to date; one of another needs `overwrite`."""
    return plan_store(corpus, output, bands=bands, strict=strict, overwrite=overwrite).carry_out(progress)


def require_complete(findings: Findings, strict: bool) -> None:
    if strict and findings.left_out:
        heading = f"Stopped, because {counted(len(findings.left_out), 'item')} cannot be used:"
        raise CorpusError("\n".join([heading, *summary.describe_items(findings.left_out)]))


def _require_replaceable(output: Path, corpus: Corpus, overwrite: bool) -> None:
    if output.is_file() or (
        output.is_dir() and {entry.name for entry in output.iterdir()} - _OWN_FILES - SYSTEM_LITTER
    ):
        raise SettingError(f"{output} holds files that are not a store's. Name a new or empty folder with -o.")
    header = read_header(output)
    if header and header.corpus != str(corpus.root.resolve()) and not overwrite:
        raise SettingError(
            f"{output} is the store of {header.corpus}. Name another folder with -o, or add --overwrite."
        )


def _if_current(output: Path, digest: str, utterance_count: int) -> Store | None:
    try:
        store = open_store(output)
    except CorpusError:
        return None
    return store if (store.digest, len(store.utterances)) == (digest, utterance_count) else None
