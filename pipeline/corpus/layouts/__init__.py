"""The ways in which corpora are laid out on disk. A new layout is one module and one row in LAYOUTS."""

from collections.abc import Callable

from pipeline.base.errors import CorpusError
from pipeline.corpus.layouts import folders, kaldi, lhotse, manifest, published
from pipeline.corpus.layouts.listing import Listing, Place

LAYOUTS: tuple[Callable[[Place], Listing | None], ...] = (
    kaldi.find,
    lhotse.find,
    published.find_sphinx,
    published.find_voxforge,
    published.find_librispeech,
    published.find_timit,
    manifest.find,
    folders.find,
)
"""Tried in this order. Each returns None for a place that is not laid out its way."""


def list_corpus(place: Place) -> Listing:
    if not place.path.exists():
        raise CorpusError(f"{place.path}: no such file or folder")
    for find in LAYOUTS:
        if (listing := find(place)) is not None:
            return listing
    raise CorpusError(
        f"{place.path}: found no recordings, and no Kaldi data directory, Lhotse manifest or CSV/TSV manifest"
    )
