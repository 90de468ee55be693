"""From the strings and keywords that Python callers give to what the workflows take."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

from pipeline.base.errors import SettingError
from pipeline.corpus.options import CorpusOptions

AnyPath: TypeAlias = str | PathLike[str]
Paths: TypeAlias = AnyPath | Iterable[AnyPath]

CORPUS_KEYWORDS = frozenset(field.name for field in fields(CorpusOptions))


class CorpusKeywords(TypedDict, total=False):
    """See `CorpusOptions`."""

    labels: Paths
    lexicon: AnyPath | None
    phones: AnyPath | None
    symbol_map: AnyPath | None
    phone_tier: str | int | None
    speakers: AnyPath | int | None
    channel: int | None
    transcripts: Literal["auto", "words", "phones"]
    ignore_times: bool


def optional_path(path: AnyPath | None) -> Path | None:
    if not isinstance(path, str | PathLike | None):
        raise SettingError(f"A path is needed here, not a {type(path).__name__}.")
    return None if path is None else Path(path)


def model_source(source: AnyPath | None) -> str | Path | None:
    """Text stays text, so that `./english` is not taken for `english`."""
    return source if isinstance(source, str) else optional_path(source)


def optional_text(value: AnyPath | int | None) -> str | None:
    return None if value is None else str(value)


def all_paths(paths: Paths) -> tuple[Path, ...]:
    return (Path(paths),) if isinstance(paths, str | PathLike) else tuple(map(Path, paths))


def corpus_options(keywords: Mapping[str, Any]) -> CorpusOptions:
    kinds: dict[str, Any] = {"labels": all_paths, "lexicon": Path, "symbol_map": Path}
    kinds |= dict.fromkeys(("phones", "phone_tier", "speakers"), str)
    given = {key: value for key, value in keywords.items() if value is not None}
    return CorpusOptions(**given | {key: kind(given[key]) for key, kind in kinds.items() if key in given})
