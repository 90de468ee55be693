"""The commands that fetch a corpus and turn it into a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from pipeline.api import options
from pipeline.api.options import Argument, Option
from pipeline.base.messages import SILENT, Progress

if TYPE_CHECKING:
    from pipeline.store.planning import Prepared


def prepare(
    corpus: options.CorpusArgument,
    output: options.Output,
    *,
    strict: options.Strict = False,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    progress: Progress = SILENT,
    **keywords: Unpack[options.StoreKeywords],
) -> "Prepared":
    """Check a corpus and compute its features into a store.

    Args:
        corpus: A folder of recordings, a Kaldi data directory or a manifest.
        output: The store's folder. An earlier store of the same corpus is brought up to date.
        strict: Fail if anything has to be left out.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace the store of another corpus.
        progress: Receives progress and remarks.
        keywords: The corpus options, and the front end's `sample_rate`, `bands`, `low_hz` and `high_hz`.

    Returns:
        The `store`, whose frames are (frames, bands), the `findings` about the corpus, and a `summary()` of both.

    >>> store = pipeline.prepare("corpus", "store", bands=23).store
    >>> len(store.utterances), store.frames.shape[1]
    (16, 23)
    """
    from pipeline.base.parallel import cluster
    from pipeline.corpus.reading import read_corpus
    from pipeline.features.config import DEFAULT_FRONT_END
    from pipeline.store.planning import plan_store

    front_end, reading = options.split_off(keywords, options.FrontEndKeywords)
    config = DEFAULT_FRONT_END.changed(**front_end)
    with cluster(scheduler):
        read = read_corpus(Path(corpus), options.corpus_options(reading), progress=progress)
        return plan_store(read, Path(output), config=config, strict=strict, overwrite=overwrite).carry_out(progress)


def download(
    name: Annotated[str, Argument("The corpus. Without it, the corpora are listed.")],
    output: options.Output = "data",
    *,
    mirror: Annotated[str | None, Option("The address of a folder that holds the archives.")] = None,
    progress: Progress = SILENT,
) -> Path:
    """Fetch a public corpus.

    Args:
        name: One of those that `phonepipe download` lists, such as `mini-librispeech`.
        output: The folder under which the corpus gets its own.
        mirror: The address of a folder that holds the archives.
        progress: Receives progress and remarks.

    Returns:
        The corpus's folder.

    >>> pipeline.download("fsdd").name  # doctest: +SKIP
    'fsdd'
    >>> pipeline.download("timit")
    Traceback (most recent call last):
    pipeline.base.errors.DownloadError: no corpus is named 'timit'; choose from mini-librispeech, ...
    """
    from pipeline.datasets import download as corpora

    return corpora.download(name, Path(output), mirror=mirror, progress=progress)
