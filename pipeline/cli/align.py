from typing import Annotated

from typer import Option

from pipeline.cli import options


def align(
    corpus: options.Corpus,
    output: options.Output,
    model: options.Model = None,
    format: Annotated[str, Option(help="textgrid, ctm, json, csv or mlf.")] = "textgrid",
    labels: options.Labels = None,
    lexicon: options.Lexicon = None,
    phones: options.Phones = None,
    symbol_map: options.SymbolMap = None,
    phone_tier: options.PhoneTier = None,
    speakers: options.Speakers = None,
    channel: options.Channel = None,
    transcripts: options.Transcripts = "auto",
    strict: options.Strict = False,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Find word and phone times from transcripts."""
    reading = options.corpus_options(locals())
    from pipeline.api.align import align
    from pipeline.base.parallel import cluster
    from pipeline.cli.terminal import shown
    from pipeline.model.model import Model

    with cluster(scheduler), shown(resumable=True) as progress:
        aligned = align(
            Model.load(model),
            corpus,
            output,
            reading,
            format=format,
            strict=strict,
            overwrite=overwrite,
            progress=progress,
        )
    print("\n".join(aligned.summary()))
