"""The options that several commands share."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from pipeline.corpus.options import CorpusOptions

Corpus = Annotated[Path, Argument(help="A folder of recordings, a Kaldi data directory or a manifest.")]
Output = Annotated[Path, Option("--output", "-o", help="The folder to write to.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results that nobody has edited.")]
Strict = Annotated[bool, Option("--strict", help="Fail if anything has to be left out.")]
Model = Annotated[
    str | None,
    Option("--model", "-m", metavar="PATH", help="A model file or run folder. [default: the bundled English one]"),
]
SampleRate = Annotated[int | None, Option(metavar="HZ", help="Audio is resampled to this rate. [default: 16000]")]
Bands = Annotated[int | None, Option(help="The number of Mel bands. [default: 40]")]
LowHz = Annotated[float | None, Option(help="The lower edge of the first band. [default: 0]")]
HighHz = Annotated[float | None, Option(help="The upper edge of the last band. [default: half the sample rate]")]
Json = Annotated[bool, Option("--json", help="Print the scores as JSON.")]
Protocol = Annotated[
    Literal["default", "timit"],
    Option(help="default removes silence before counting errors; timit scores it."),
]

Labels = Annotated[list[Path] | None, Option(help="A CTM, an MLF or a folder of label files. Repeatable.")]
Lexicon = Annotated[Path | None, Option(help="Pronunciations of the transcripts' words. [default: CMUdict]")]
Phones = Annotated[str | None, Option(help="The phone inventory: english, own, or a file that lists it.")]
SymbolMap = Annotated[Path | None, Option(help="A file with a label and its replacement on each line.")]
PhoneTier = Annotated[str | None, Option(help="The name or number of the TextGrid tier that holds phones.")]
Speakers = Annotated[
    str | None,
    Option(help="Where speakers are named: a folder depth, a pattern like '*_{speaker}_*', or a table."),
]
Channel = Annotated[int | None, Option(min=1, help="The audio channel, from 1. [default: all, mixed]")]
Transcripts = Annotated[Literal["auto", "words", "phones"], Option(help="What the transcripts hold.")]
IgnoreTimes = Annotated[bool, Option("--ignore-times", help="Use the transcripts even where phone times exist.")]

Report = Annotated[Path | None, Option(help="Also write a self-contained HTML page.")]
FrontEnd = Annotated[Literal["lpc", "posteriors"] | None, Option(help="The features of words. [default: lpc]")]
PhoneModel = Annotated[
    str | None, Option(metavar="PATH", help="The phone model behind posteriors. [default: the bundled one]")
]
WordLayout = Annotated[Literal["auto", "names", "folders"], Option(help="What gives the words, if that is in doubt.")]
SpeakerDependent = Annotated[
    bool, Option("--speaker-dependent", help="Score words on other takes of the training speakers.")
]

Device = Annotated[str, Option(help="cpu, or with the torch extra cuda, cuda:N or torch-cpu.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster, which must share your files.")
]

RecipeName = Annotated[
    str | None, Option(help="fast, best, classic or a TOML file. [default: fast; with --from, adapt]")
]
StartFrom = Annotated[
    str | None, Option("--from", metavar="MODEL", help="Adapt this model, or english for the bundled one.")
]
Optimizer = Annotated[str | None, Option(help="Such as sgd, mn-sgd, adamw, soap, nbp, momentum or quickprop.")]
Rate = Annotated[float | None, Option(help="The learning rate. [default: the optimizer's for this network]")]
Epochs = Annotated[float | None, Option(help="Passes over the training speech; under Newbob, the most.")]
Seed = Annotated[int | None, Option(help="Seeds the weights, the order and the distortions.")]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any recipe setting, such as hidden=512,512. Repeatable."),
]


def corpus_options(arguments: Mapping[str, Any]) -> CorpusOptions:
    """From a command's arguments, which are named like the fields."""
    given = {field.name: arguments[field.name] for field in fields(CorpusOptions) if field.name in arguments}
    given["labels"] = tuple(given["labels"] or ())
    return CorpusOptions(**given)


def overrides(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of --set and of the options that stand for one."""
    from pipeline.base.settings import parse_overrides

    flags = {key: arguments.get(key) for key in ("optimizer", "rate", "epochs", "seed", "front_end")}
    return parse_overrides(arguments["settings"] or ()) | {key: flag for key, flag in flags.items() if flag is not None}
