"""The options that several commands share, and their conversion into what the rest of the package takes.

A parameter of a command is on the command line if its type is annotated with an `Option`. There it has the first
type of its union, and it is repeatable if the union holds a collection. The keys of a `TypedDict` are options of each
command whose `**keywords` name that group.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from pipeline.base.errors import SettingError

if TYPE_CHECKING:
    from pipeline.base.messages import Progress
    from pipeline.corpus.options import CorpusOptions
    from pipeline.model.model import Model
    from pipeline.training.recipe import Recipe, RecipeChoice

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Iterable[AnyPath]


class Option:
    """Says how a parameter appears on the command line.

    Args:
        help: The text of `--help`.
        flags: Its names, if they are not just the parameter's.
        metavar: What stands for the value in `--help`.
        parse: Turns what was typed into what a Python caller would give.
        convert: Turns what a caller gives for a corpus option into the field of `CorpusOptions`.
    """

    def __init__(
        self,
        help: str,
        *flags: str,
        metavar: str | None = None,
        parse: Callable[[Any], Any] = lambda typed: typed,
        convert: Callable[[Any], Any] = lambda given: given,
    ) -> None:
        self.help, self.flags, self.metavar, self.parse, self.convert = help, flags, metavar, parse, convert


class Argument(Option):
    """Marks a parameter that is given by its position on the command line."""


def all_paths(paths: Paths) -> tuple[Path, ...]:
    """Return one path, or several, as a tuple."""
    return (Path(paths),) if isinstance(paths, str | os.PathLike) else tuple(map(Path, paths))


def _all_names(names: str | int | Iterable[str | int]) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str | int) else names))


def _parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    from pipeline.base.settings import parse_overrides

    return parse_overrides(assignments)


CorpusArgument = Annotated[AnyPath, Argument("A folder of recordings, a Kaldi data directory or a manifest.")]
StoreArgument = Annotated[AnyPath, Argument("A store made by prepare.")]
Recordings = Annotated[Paths, Argument("Recordings, folders to search, Kaldi data directories or manifests.")]
Output = Annotated[AnyPath, Option("The folder to write to.", "--output", "-o")]
Report = Annotated[AnyPath | None, Option("Also write a self-contained HTML page.")]
Overwrite = Annotated[bool, Option("Replace earlier results that nobody has edited.")]
Strict = Annotated[bool, Option("Fail if anything has to be left out.")]
Channel = Annotated[int | None, Option("The audio channel, from 1. [default: all, mixed]")]
Speakers = Annotated[
    AnyPath | int | None,
    Option(
        "Where speakers are named: a folder depth, a pattern like '*_{speaker}_*', or a table.",
        metavar="RULE",
        convert=str,
    ),
]
ScoringProtocol = Annotated[
    Literal["default", "timit"], Option("default removes silence before counting errors; timit scores it.")
]
DeviceName = Annotated[str | None, Option("cpu, or with the torch extra cuda, cuda:N or torch-cpu. [default: cpu]")]
Scheduler = Annotated[str | None, Option("Work on this Dask cluster, which must share your files.", metavar="ADDRESS")]

ModelChoice = Annotated[
    "AnyPath | Model | None",
    Option("A model file or run folder. [default: the bundled English one]", "--model", "-m", metavar="PATH"),
]
StartFrom = Annotated[
    "AnyPath | Model | None", Option("Adapt this model, or english for the bundled one.", "--from", metavar="MODEL")
]
Teacher = Annotated[
    "AnyPath | Model | None", Option("Also learn from this model's posteriors, and align with it.", metavar="MODEL")
]
Noises = Annotated[AnyPath | None, Option("Recordings without speech, to mix into the copies.", metavar="FOLDER")]
PhoneRecipe = Annotated[
    "AnyPath | Recipe | RecipeChoice | None",
    Option(
        "fast, best, classic, encoder or a TOML file. [default: fast, encoder or adapt]",
        metavar="NAME",
    ),
]

WordPhoneModel = Annotated[AnyPath | None, Option("The phone model behind posteriors. [default: the bundled one]")]
WordLayout = Annotated[Literal["auto", "names", "folders"], Option("What gives the words, if that is in doubt.")]
SpeakerDependent = Annotated[bool | None, Option("Score words on other takes of the training speakers.")]


class CorpusKeywords(TypedDict, total=False):
    """What a user can say about a corpus when its files do not settle a question."""

    labels: Annotated[Paths, Option("A CTM, an MLF or a folder of label files. Repeatable.", convert=all_paths)]
    lexicon: Annotated[
        Paths | None,
        Option("A file of pronunciations, or english for CMUdict. Repeatable. [default: english]", metavar="FILE"),
    ]
    language: Annotated[
        str | None, Option("Take pronunciations from espeak-ng for this language, such as de or fa.", metavar="CODE")
    ]
    phones: Annotated[
        AnyPath | None,
        Option("The phone inventory: english, own, or a file that lists it.", metavar="SET", convert=str),
    ]
    symbol_map: Annotated[AnyPath | None, Option("A file with a label and its replacement on each line.", convert=Path)]
    phone_tier: Annotated[
        str | int | None, Option("The name or number of the TextGrid tier that holds phones.", convert=str)
    ]
    tiers: Annotated[
        str | int | Iterable[str | int] | None,
        Option("The tiers that hold speech, one per speaker, such as Ann,Bob.", metavar="NAMES", convert=_all_names),
    ]
    speakers: Speakers
    channel: Channel
    transcripts: Annotated[Literal["auto", "words", "phones"], Option("What the transcripts hold. [default: auto]")]


class FrontEndKeywords(TypedDict, total=False):
    """The settings of `FrontEndConfig` that decide a store's frames."""

    sample_rate: Annotated[int | None, Option("Audio is resampled to this rate. [default: 16000]", metavar="HZ")]
    bands: Annotated[int | None, Option("The number of Mel bands. [default: 40]")]
    low_hz: Annotated[float | None, Option("The lower edge of the first band. [default: 0]")]
    high_hz: Annotated[float | None, Option("The upper edge of the last band. [default: half the sample rate]")]


class SourceKeywords(TypedDict, total=False):
    """Other features than log-Mel frames for the network."""

    encoder: Annotated[
        AnyPath | None,
        Option("Use layers of a pretrained encoder, such as facebook/wav2vec2-base-960h.", metavar="NAME_OR_FOLDER"),
    ]
    encoder_layers: Annotated[
        str | Iterable[int] | None,
        Option(
            "The encoder's layers, from 1, such as 7,9. [default: two of the upper middle]",
            metavar="N,N",
            parse=",".join,
        ),
    ]
    features: Annotated[
        AnyPath | None, Option("Use your own features: .npy, Kaldi or HTK files.", metavar="FOLDER_OR_SCP")
    ]


class StoreKeywords(CorpusKeywords, FrontEndKeywords, SourceKeywords, total=False):
    """All that decides what a store holds."""

    ignore_times: Annotated[bool, Option("Use the transcripts even where phone times exist.")]
    untranscribed: Annotated[bool, Option("Keep speech without labels or a transcript, for --teacher.")]


class SettingKeywords(TypedDict, total=False):
    """Any recipe setting, and shortcuts for those that every training command can take."""

    rate: Annotated[float, Option("The learning rate. [default: the optimizer's for this network]")]
    epochs: Annotated[float, Option("Passes over the training speech; under Newbob, the most.")]
    settings: Annotated[
        Mapping[str, Any],
        Option(
            "Any recipe setting, such as hidden=512,512. Repeatable.",
            "--set",
            metavar="KEY=VALUE",
            parse=_parse_settings,
        ),
    ]


class RecipeKeywords(SettingKeywords, total=False):
    """The settings of a single training, whereas a study varies the optimizer and the seed."""

    optimizer: Annotated[str, Option("Such as sgd, mn-sgd, adamw, soap, nbp, momentum or quickprop.")]
    seed: Annotated[int, Option("Seeds the weights, the order and the distortions.")]


class WordKeywords(TypedDict, total=False):
    """Shortcuts for the settings that only word recipes have."""

    front_end: Annotated[Literal["lpc", "posteriors"], Option("The features of words. [default: lpc]")]


def split_off(keywords: Mapping[str, Any], group: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keywords that belong to a group, and the others."""
    own = {key: value for key, value in keywords.items() if key in group.__annotations__}
    return own, {key: value for key, value in keywords.items() if key not in own}


def corpus_options(keywords: Mapping[str, Any]) -> "CorpusOptions":
    """Convert the corpus keywords. As in any call, an unknown keyword is a TypeError."""
    from pipeline.corpus.options import CorpusOptions

    known, unknown = split_off(keywords, StoreKeywords)
    options = {key: hint.__metadata__[0] for key, hint in StoreKeywords.__annotations__.items()}
    given = {key: options[key].convert(value) for key, value in known.items() if value is not None}
    return CorpusOptions(**given, **unknown)


def recipe_settings(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings in the dictionary `settings`, overridden by those that are keywords of their own."""
    own = dict(keywords)
    return {**(own.pop("settings", None) or {}), **own}


def optional_path(path: AnyPath | None) -> Path | None:
    """Convert a path that may be missing."""
    if not isinstance(path, str | os.PathLike | None):
        raise SettingError(f"A path is needed here, not a {type(path).__name__}.")
    return None if path is None else Path(path)


def optional_text(value: AnyPath | int | None) -> str | None:
    """Convert a name, path or number that may be missing into text."""
    return None if value is None else str(value)


def model_source(source: AnyPath | None) -> str | Path | None:
    """Check the name or path of a model. Text stays text, so that `./english` is not taken for `english`."""
    return source if isinstance(source, str) else optional_path(source)


def listening(model: "AnyPath | Model | None", device: str | None, progress: "Progress") -> "Model":
    """Return a phone model that is ready for audio: its encoder, if it has one, is fetched and checked."""
    from pipeline.features.encoder import load_encoder

    model = loaded(model, device)
    if model.config.source:
        load_encoder(model.config.source, progress)
    return model


def loaded(model: "AnyPath | Model | None", device: str | None = None) -> "Model":
    """Return a phone model, read from its file if need be. Without `device`, a loaded model stays where it is."""
    from pipeline.base.arrays import find_device
    from pipeline.model.model import Model

    model = model if isinstance(model, Model) else Model.load(model_source(model))
    return model if device is None else model.on(find_device(device))
