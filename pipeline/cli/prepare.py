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
    bands: options.Bands = 40,
    strict: options.Strict = False,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Check a corpus and compute its features into a store."""
    reading = options.corpus_options(locals())
    from pipeline.base.parallel import cluster
    from pipeline.cli.terminal import shown
    from pipeline.store.planning import prepare

    with cluster(scheduler), shown() as progress:
        prepared = prepare(corpus, output, reading, bands=bands, strict=strict, overwrite=overwrite, progress=progress)
    print("\n".join(prepared.summary()))
