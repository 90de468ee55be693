"""Listing a corpus's utterances from the way that it lies on disk. A new layout is one function in LAYOUTS."""

from collections.abc import Callable

from pipeline.base.errors import CorpusError
from pipeline.corpus.layouts import manifests, published
from pipeline.corpus.paths import CorpusPath, meaningful_folders, shared_depth, split_named, split_of_folders
from pipeline.corpus.records import Listing, Recording, Utterance


def find_folders(corpus: CorpusPath) -> Listing | None:
    """List recordings in plain folders, perhaps one per split and per speaker."""
    if not corpus.audio:
        return None
    folders = {name: meaningful_folders(name) for name in corpus.audio}
    splits = {name: split_of_folders(folders[name]) for name in folders}
    # Val or Dev may be a person; such a folder is a split only beside another split, or if it holds the whole corpus.
    if None in splits.values() and len(set(splits.values())) < 3:
        splits = dict.fromkeys(splits)
    else:
        folders = {name: [f for f in found if not split_named(f)] for name, found in folders.items()}
    depth = shared_depth(found[:-1] for found in folders.values())  # The last folder is never a wrapper.
    entries = [
        Utterance(name, Recording(name, audio), speaker=next(iter(folders[name][depth:]), None), split=splits[name])
        for name, audio in corpus.audio.items()
    ]
    has_subfolders = any(len(found) > depth + 1 for found in folders.values())
    speakers_from = "the top folders; for those inside them see --speakers" if has_subfolders else "folder names"
    return Listing("folders of recordings" if corpus.path.is_dir() else "one recording", speakers_from, entries)


LAYOUTS: tuple[Callable[[CorpusPath], Listing | None], ...] = (
    manifests.find_kaldi,
    manifests.find_lhotse,
    published.find_sphinx,
    published.find_voxforge,
    published.find_librispeech,
    published.find_timit,
    manifests.find_table,
    find_folders,
)
"""Tried in this order. Each returns None for a corpus that is not laid out its way."""


def list_corpus(corpus: CorpusPath) -> Listing:
    """List the utterances of a corpus by the first of LAYOUTS that fits it."""
    if not corpus.path.exists():
        raise CorpusError(f"{corpus.path}: no such file or folder")
    for find in LAYOUTS:
        if (listing := find(corpus)) is not None:
            return listing
    raise CorpusError(
        f"{corpus.path}: found no recordings, and no Kaldi data directory, Lhotse manifest or CSV/TSV manifest"
    )


def list_manifests(corpus: CorpusPath) -> Listing | None:
    """List the utterances of a corpus only if it has a Kaldi, Lhotse, CSV or TSV manifest."""
    return manifests.find_kaldi(corpus) or manifests.find_lhotse(corpus) or manifests.find_table(corpus)
