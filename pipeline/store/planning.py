"""From a corpus to a store."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.base.errors import CorpusError, SettingError
from pipeline.base.files import SYSTEM_LITTER, whole_folder, write_lock
from pipeline.base.messages import SILENT, Findings, Progress
from pipeline.corpus import summary
from pipeline.corpus.records import Corpus
from pipeline.corpus.summary import require_complete
from pipeline.features.config import FrontEndConfig
from pipeline.formats import ledger
from pipeline.store.building import (
    add_faults,
    add_features,
    content_digest,
    faults_in,
    fill_store,
    hash_recordings,
    origin_of,
)
from pipeline.store.own_features import OwnFeatures
from pipeline.store.sources import SourceFile
from pipeline.store.store import (
    STORE_FILES,
    STORE_VERSION,
    Header,
    Store,
    describe_store,
    open_store,
    read_header,
    refuse_newer,
    renew_attributes,
    renew_origin,
)

_OWN_FILES = {*STORE_FILES, *summary.STORE_LISTS}


class Prepared(NamedTuple):
    """What `prepare` made: the `store`, and the `findings` about its corpus.

    `is_older` is set for a store of an earlier format that was kept, with its lists, exactly as it was.
    """

    store: Store
    findings: Findings
    is_older: bool = False

    def summary(self) -> list[str]:
        lines = describe_store(self.store)
        if self.is_older:
            lines.append("An earlier phonepipe made this store, and it is kept as it is. --overwrite computes it anew.")
        return lines + summary.describe_findings(self.findings, None if self.is_older else self.store.path)


class StorePlan(NamedTuple):
    """What storing a corpus would do.

    `current` is the store at `output` if it is up to date and stays.
    """

    corpus: Corpus
    output: Path
    config: FrontEndConfig
    strict: bool
    overwrite: bool
    sources: dict[Path, SourceFile]
    digest: str
    current: Store | None

    def carry_out(self, progress: Progress = SILENT) -> Prepared:
        """Write the store, or renew only the lists and attributes of one that is up to date."""
        corpus, output = self.corpus, self.output
        with write_lock(output):
            header = _replaceable_header(output, corpus, self.overwrite)
            if self.current and header and header.digest == self.digest:
                if header.version == STORE_VERSION:
                    renew_origin(output, origin_of(corpus, self.sources))
                    summary.write_store_lists(corpus.findings, output)
                store = renew_attributes(self.current, {each.name: each.attributes for each in corpus.utterances})
                return Prepared(store, corpus.findings, header.version < STORE_VERSION)
            _require_unedited_lists(output)
            may_be_older = self.current and not self.config.source
            digest = content_digest(corpus, self.sources, self.config) if may_be_older else self.digest
            with whole_folder(output, replacing=_OWN_FILES) as scratch:
                stored = fill_store(scratch, corpus, self.sources, digest=digest, config=self.config, progress=progress)
                require_complete(corpus.findings, self.strict or not stored)
                if self.config.source:
                    add_features(scratch, output, corpus, stored, self.config, self._earlier(), progress)
                summary.write_store_lists(corpus.findings, scratch)
        return Prepared(open_store(output, allow_stale=True), corpus.findings)

    def _earlier(self) -> Store | None:
        """Return the store that is being brought up to date, if it is whole."""
        with suppress(CorpusError):
            return None if self.overwrite else open_store(self.output, allow_stale=True)
        return None


def plan_store(corpus: Corpus, output: Path, *, config: FrontEndConfig, strict: bool, overwrite: bool) -> StorePlan:
    """Make every check that comes before the features, and write nothing.

    A store of an earlier format stays while its corpus is unchanged, because runs and studies know it by its digest.
    """
    own = ""
    if config.source and config.source.path:
        corpus, own = OwnFeatures(config.source.path).check(corpus, config.source)
    require_complete(corpus.findings, strict or not corpus.utterances)
    header = _replaceable_header(output, corpus, overwrite)
    sources = hash_recordings(corpus)
    current = None
    version_1 = output if header and header.version == 1 else None
    if header and not overwrite and header.digest == content_digest(corpus, sources, config, version_1, own):
        current = _if_complete(output, corpus, sources)
        require_complete(corpus.findings, strict)
    if not current:
        _require_unedited_lists(output)
    digest = current.digest if current else content_digest(corpus, sources, config, own_features=own)
    return StorePlan(corpus, output, config, strict, overwrite, sources, digest, current)


def _replaceable_header(output: Path, corpus: Corpus, overwrite: bool) -> Header | None:
    """The header of the store at `output`, if there is one. Raises for anything that may not be replaced."""
    header = read_header(output)
    if header is None or header.version > STORE_VERSION:
        refuse_newer(output)
    names = {entry.name for entry in output.iterdir() if not entry.match(".phonepipe-*")} if output.is_dir() else set()
    if output.is_file() or names - _OWN_FILES - SYSTEM_LITTER:
        raise SettingError(f"{output} holds files that are not a store's. Name a new or empty folder with -o.")
    if header and header.corpus != str(corpus.root.resolve()) and not overwrite:
        raise SettingError(
            f"{output} is the store of {header.corpus}. Name another folder with -o, or add --overwrite."
        )
    return header


def _require_unedited_lists(output: Path) -> None:
    """People type pronunciations into the list of missing words."""
    is_store = any((output / name).exists() for name in STORE_FILES)
    ledger.require_replaceable((output / name for name in summary.STORE_LISTS), overwrite=True, presumed=is_store)


def _if_complete(output: Path, corpus: Corpus, sources: dict[Path, SourceFile]) -> Store | None:
    """The store, unless it is damaged or lacks something. Its files are then not left mapped, so it can be replaced."""
    try:
        store = open_store(output, allow_stale=True)
    except CorpusError:
        return None
    if (faults := faults_in(store, corpus, sources)) is None:
        return None
    add_faults(corpus, faults, {utterance.name for utterance in store.utterances})
    return store
