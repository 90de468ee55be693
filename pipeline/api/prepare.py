"""The commands that fetch or synthesize a corpus, and turn it into a store."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from pipeline.api import options
from pipeline.api.options import Argument, Option
from pipeline.base.errors import SettingError
from pipeline.base.messages import SILENT, Progress

if TYPE_CHECKING:
    from pipeline.corpus.records import Corpus
    from pipeline.features.config import FrontEndConfig
    from pipeline.store.planning import Prepared


def prepare(
    corpus: options.CorpusArgument,
    output: options.Output,
    *,
    strict: options.Strict = False,
    device: options.DeviceName = None,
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
        device: Where an encoder runs.
        scheduler: The address of a Dask cluster to work on.
        overwrite: Replace the store of another corpus.
        progress: Receives progress and remarks.
        keywords: The corpus options, and the front end's `sample_rate`, `bands`, `low_hz` and `high_hz`.
            `encoder`, with `encoder_layers`, or `features` gives the network other features than log-Mel frames.

    Returns:
        The `store`, whose frames are (frames, bands), the `findings` about the corpus, and a `summary()` of both.

    >>> store = pipeline.prepare("corpus", "store", bands=23).store
    >>> len(store.utterances), store.frames.shape[1]
    (16, 23)
    """
    from pipeline.base.arrays import find_device
    from pipeline.base.parallel import cluster
    from pipeline.corpus.reading import read_corpus
    from pipeline.features.config import DEFAULT_FRONT_END
    from pipeline.store.planning import plan_store

    front_end, reading = options.split_off(keywords, options.FrontEndKeywords)
    source, reading = options.split_off(reading, options.SourceKeywords)
    config, place = DEFAULT_FRONT_END.changed(**front_end), find_device(device or "cpu")
    with cluster(scheduler):
        read = read_corpus(Path(corpus), options.corpus_options(reading), progress=progress)
        config = with_source(config, source, read, progress).on(place)
        return plan_store(read, Path(output), config=config, strict=strict, overwrite=overwrite).carry_out(progress)


def with_source(
    config: "FrontEndConfig", keywords: Mapping[str, Any], corpus: "Corpus", progress: Progress
) -> "FrontEndConfig":
    """Return the front end with the encoder or the user's features that `SourceKeywords` ask for, if they do."""
    from pipeline.features.encoder import choose_encoder
    from pipeline.store.own_features import OwnFeatures

    encoder, layers, features = map(keywords.get, ("encoder", "encoder_layers", "features"))
    if encoder and features:
        raise SettingError("--encoder and --features each give the network its features. Choose one.")
    if layers is not None and not encoder:
        raise SettingError("--encoder-layers goes with --encoder.")
    if features:
        return config.changed(source=OwnFeatures(Path(features)).source(corpus, config))
    if not encoder:
        return config
    try:
        listed = layers.split(",") if isinstance(layers, str) else [layers] if isinstance(layers, int) else layers
        numbers = [int(str(layer)) for layer in listed or ()]
    except ValueError:
        raise SettingError(f"--encoder-layers takes numbers, such as 7,9, not {layers!r}.") from None
    return config.changed(source=choose_encoder(str(encoder), numbers, progress))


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


def synthesize(
    output: options.Output,
    *,
    language: Annotated[Literal["english", "catalan"], Option("Catalan comes with an IPA lexicon.txt.")] = "english",
    voices: Annotated[int, Option("How many speakers.")] = 8,
    sentences: Annotated[int, Option("How many sentences each voice reads, of about three seconds.")] = 10,
    phone_times: Annotated[bool, Option("Also write TextGrids with the synthesizer's times. English only.")] = False,
    progress: Progress = SILENT,
) -> Path:
    """Make a corpus of synthetic voices to practise on.

    Args:
        output: A new or empty folder. It gets a folder per voice, with recordings and their transcripts.
        language: Catalan comes with an IPA `lexicon.txt`.
        voices: How many speakers.
        sentences: How many sentences each voice reads, of about three seconds.
        phone_times: Also write TextGrids with the synthesizer's word and phone times. English only.
        progress: Receives progress and remarks.

    Returns:
        The corpus's folder.

    >>> sorted(file.name for file in pipeline.synthesize("voices", voices=1, sentences=1).glob("*/*"))
    ['espeak-m1-001.txt', 'espeak-m1-001.wav']
    """
    from pipeline.datasets import synthetic

    if phone_times and language != "english":
        raise SettingError(f"--phone-times is for English only, not for {language}.")
    synthetic.generate(
        Path(output),
        language=language,
        speakers=voices,
        sentences_per_speaker=sentences,
        has_times=phone_times,
        progress=progress,
    )
    return Path(output)
