from pipeline.cli import options


def prepare(
    corpus: options.Corpus,
    output: options.Output,
    labels: options.Labels = None,
    lexicon: options.Lexicon = None,
    phones: options.Phones = None,
    symbol_map: options.SymbolMap = None,
    phone_tier: options.PhoneTier = None,
    speakers: options.Speakers = None,
    channel: options.Channel = None,
    transcripts: options.Transcripts = "auto",
    ignore_times: options.IgnoreTimes = False,
    sample_rate: options.SampleRate = None,
    bands: options.Bands = None,
    low_hz: options.LowHz = None,
    high_hz: options.HighHz = None,
    strict: options.Strict = False,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Check a corpus and compute its features into a store."""
    reading = options.corpus_options(locals())
    from pipeline.base.parallel import cluster
    from pipeline.cli.terminal import shown
    from pipeline.features.config import DEFAULT_FRONT_END
    from pipeline.store.planning import prepare

    with cluster(scheduler), shown() as progress:
        prepared = prepare(
            corpus,
            output,
            reading,
            config=DEFAULT_FRONT_END.changed(sample_rate=sample_rate, bands=bands, low_hz=low_hz, high_hz=high_hz),
            strict=strict,
            overwrite=overwrite,
            progress=progress,
        )
    print("\n".join(prepared.summary()))
