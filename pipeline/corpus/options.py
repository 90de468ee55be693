"""The options for reading a corpus."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pipeline.text.lexicon import LexiconChoice


@dataclass(frozen=True)
class CorpusOptions:
    """How to read a corpus where its files leave a doubt. Each field is a command-line option of the same name.

    Attributes:
        labels: CTM, MLF or other label files, or folders of them, matched to recordings by stem.
        lexicon: One or more files of pronunciations, among which `english` is CMUdict, the default.
        phones: `english`, `own`, or a file that lists the phones; chosen from the labels when None.
        symbol_map: A file with a label and its replacement on each line.
        phone_tier: The name of the TextGrid tier that holds phones, or its number among the interval tiers.
        tiers: The names or numbers of the tiers that hold speech, one per speaker. Commas may separate them too.
        speakers: A folder depth such as `2`, a file-name pattern such as `*_{speaker}_*`, or a table file.
        channel: The audio channel, counted from 1.
        transcripts: Whether transcripts hold words or phones.
        ignore_times: Use transcripts even where phone times exist.
        untranscribed: Keep speech that has neither labels nor a transcript.
        language: The code of the language in which espeak-ng pronounces the words that no `lexicon` has.

    >>> options = CorpusOptions(speakers="{speaker}_*", channel=1)
    >>> options.lexicon is None, options.transcripts
    (True, 'auto')
    """

    labels: tuple[Path, ...] = ()
    lexicon: LexiconChoice = None
    phones: str | None = None
    symbol_map: Path | None = None
    phone_tier: str | None = None
    speakers: str | None = None
    channel: int | None = None
    transcripts: Literal["auto", "words", "phones"] = "auto"
    ignore_times: bool = False
    tiers: tuple[str, ...] = ()
    untranscribed: bool = False
    language: str | None = None
