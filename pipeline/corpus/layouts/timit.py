"""TIMIT: `TRAIN/DR1/FCJF0/SA1.WAV` with `.PHN`, `.WRD` and `.TXT` beside it, in either letter case."""

import re
from dataclasses import replace
from pathlib import Path

from pipeline.corpus.layouts.listing import COPY, Entry, Listing, Place
from pipeline.corpus.paths import split_of_folders, telling_folders
from pipeline.corpus.records import Split
from pipeline.errors import FormatError
from pipeline.formats import timit
from pipeline.formats.text import read_text

CORE_TEST_SPEAKERS = frozenset(
    "fdhc0 felc0 fjlm0 fmgd0 fmld0 fnlp0 fpas0 fpkt0 mbpm0 mcmj0 mdab0 mgrt0 "  # noqa: SIM905
    "mjdh0 mjln0 mjmp0 mklt0 mlll0 mlnt0 mnjm0 mpam0 mtas1 mtls0 mwbt0 mwew0".split()
)
DEV_SPEAKERS = frozenset(
    "fadg0 faks0 fcal1 fcmh0 fdac1 fdms0 fdrw0 fedw0 fgjd0 fjem0 fjmg0 fjsj0 fkms0 fmah0 fmml0 fnmr0 frew0 "  # noqa: SIM905
    "fsem0 majc0 mbdg0 mbns0 mbwm0 mcsh0 mdlf0 mdls0 mdvc0 mers0 mgjf0 mglb0 mgwt0 mjar0 mjfc0 mjsw0 mmdb1 "
    "mmdm2 mmjr0 mmwh0 mpdf0 mrcs0 mreb0 mrjm4 mrjr0 mroa0 mrtk0 mrws1 mtaa0 mtdt0 mteb0 mthc0 mwjg0".split()
)

_SENTENCE = re.compile(r"[fm][a-z]{3}\d/s[aix]\d+(\.wav)?", re.IGNORECASE)


def find(place: Place) -> Listing | None:
    if not place.audio or not all(_SENTENCE.fullmatch(f"{a.parent.name}/{a.stem}") for a in place.audio.values()):
        return None
    # In name order, the original `SA1.WAV` comes before the converted `SA1.WAV.wav` that some copies add.
    entries: dict[str, Entry] = {}
    for name, audio in place.audio.items():
        name = name.removesuffix(Path(audio.stem).suffix)
        if name.lower() not in entries:
            text, split = _text(place, audio), split_of_folders(telling_folders(name))
            entries[name.lower()] = Entry(name, name, audio, text=text, speaker=audio.parent.name, split=split)
        else:
            place.pass_over([audio], COPY)
    listed = list(entries.values())
    speakers = {entry.audio.parent.name.lower() for entry in listed}
    if speakers >= CORE_TEST_SPEAKERS | DEV_SPEAKERS and any(entry.split == "train" for entry in listed):
        standard = [replace(entry, split=split) for entry in listed if (split := _standard_split(entry))]
        place.findings.notes.append(
            "TIMIT is used as is standard: its training speakers, 50 dev and 24 core test speakers, and no "
            f"SA sentences. That sets {len(listed) - len(standard):,} recordings aside."
        )
        set_aside = (entry.audio for entry in listed if not _standard_split(entry))
        place.pass_over(set_aside, "not in TIMIT's standard split")
        listed = standard
    return Listing("TIMIT", "folder names", listed)


def _standard_split(entry: Entry) -> Split | None:
    speaker = entry.audio.parent.name.lower()
    if entry.audio.name.lower().startswith("sa"):
        return None
    if speaker in DEV_SPEAKERS:
        return "dev"
    if speaker in CORE_TEST_SPEAKERS:
        return "test"
    return "train" if entry.split == "train" else None


def _text(place: Place, audio: Path) -> str | None:
    """The sentence, with hyphenated words apart as the `.WRD` files have them."""
    stem = audio.name.partition(".")[0]
    for path in (audio.with_name(f"{stem}.TXT"), audio.with_name(f"{stem}.txt")):
        if path.is_file():
            try:
                return timit.strip_sample_numbers(read_text(path)).replace("-", " ")
            except FormatError as error:
                place.leave_out(str(path), error)
    return None
