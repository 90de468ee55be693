"""Published corpora in the layouts in which they are distributed: LibriSpeech, TIMIT, Sphinx's and VoxForge."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.text_files import numbered_lines, read_text
from pipeline.corpus.layouts.listing import COPY, Entry, Listing, Place
from pipeline.corpus.paths import split_named, split_of_folders, telling_folders
from pipeline.corpus.records import Split
from pipeline.formats import kaldi, lab

_UTTERANCE = re.compile(r"\d+-\d+-\d+")


def find_librispeech(place: Place) -> Listing | None:
    if not place.audio or not all(_UTTERANCE.fullmatch(audio.stem) for audio in place.audio.values()):
        return None
    chapters = [path for path in dict.fromkeys(map(_chapter_file, place.audio.values())) if path.is_file()]
    if not chapters and not all(map(_is_in_chapter_folder, place.audio.values())):
        return None
    texts: dict[Path, dict[str, str]] = {}
    for chapter in chapters:
        try:
            texts[chapter] = kaldi.read_table(chapter)
        except FormatError as error:
            place.leave_out(str(chapter), error)
    entries = [
        Entry(
            name,
            name,
            audio,
            text=texts.get(_chapter_file(audio), {}).get(audio.stem),
            speaker=audio.stem.partition("-")[0],
            split=split_of_folders(telling_folders(name)),
        )
        for name, audio in place.audio.items()
    ]
    return Listing("LibriSpeech", "the first number of each file name", entries)


def _chapter_file(audio: Path) -> Path:
    return audio.with_name(f"{audio.stem.rpartition('-')[0]}.trans.txt")


def _is_in_chapter_folder(audio: Path) -> bool:
    return list(audio.parts[-3:-1]) == audio.stem.split("-")[:2]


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


def find_timit(place: Place) -> Listing | None:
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
                return lab.strip_sample_numbers(read_text(path)).replace("-", " ")
            except FormatError as error:
                place.leave_out(str(path), error)
    return None


_SUFFIXES = (".fileids", ".transcription")
_TEXT_AND_ID = re.compile(r"(.*)\(([^()]+)\)")
_MARKUP = re.compile(r"</?s>|<sil>|(?<=\S)\(\d+\)")


def find_sphinx(place: Place) -> Listing | None:
    named = dict.fromkeys(path.with_suffix(".fileids") for path in place.files if path.suffix in _SUFFIXES)
    lists = [path for path in named if all(path.with_suffix(suffix).is_file() for suffix in _SUFFIXES)]
    if not lists:
        return None
    return Listing("Sphinx file lists", "each recording's folder", place.entries_of(lists, _sphinx_entries))


def _sphinx_entries(place: Place, path: Path) -> Iterator[Entry]:
    file_ids = [(number, line.replace("\\", "/")) for number, line in numbered_lines(read_text(path))]
    transcription = path.with_suffix(".transcription")
    texts = _texts(transcription, [file_id for _, file_id in file_ids])
    for (number, file_id), text in zip(file_ids, texts, strict=True):
        line = f"{path}, line {number}"
        try:
            if text is None:
                raise CorpusError(f"no line of {transcription.name} can be told to be that of {file_id}")
            audio = place.locate(file_id, path, folders=("../wav",))
        except CorpusError as error:
            place.leave_out(line, error)
            continue
        speaker = next(reversed(telling_folders(file_id)), None)
        yield Entry(file_id, file_id, audio, text=text, speaker=speaker, split=split_named(path.stem), line=line)


def _texts(path: Path, file_ids: list[str]) -> list[str | None]:
    """The text of each recording. Lines end in `(id)`, and pair up by order where those ids repeat."""
    matches = [_TEXT_AND_ID.fullmatch(line) for _, line in numbered_lines(read_text(path))]
    lines = [(match[2].strip(), " ".join(_MARKUP.sub("", match[1]).split())) for match in matches if match]
    stems = [PurePosixPath(file_id).name for file_id in file_ids]
    if [name for name, _ in lines] == stems:
        return [text for _, text in lines]
    uses, stem_uses = Counter(name for name, _ in lines), Counter(stems)
    by_id = {name: text for name, text in lines if uses[name] == 1}
    return [
        by_id.get(file_id, by_id.get(stem) if stem_uses[stem] == 1 else None)
        for file_id, stem in zip(file_ids, stems, strict=True)
    ]


_DATE_AND_CODE = re.compile(r"(?<=.)-\d{8}.*")


def find_voxforge(place: Place) -> Listing | None:
    lists = [path for path in place.files if path.name == "PROMPTS" and path.parent.name == "etc"]
    if not lists:
        return None
    entries = [entry for path in lists for entry in _voxforge_entries(place, path)]
    return Listing("VoxForge", "the user name in each submission's folder", entries)


def _voxforge_entries(place: Place, path: Path) -> Iterator[Entry]:
    submission = path.parent.parent
    folders = path.relative_to(place.root).parts[:-2]
    # Anonymous submissions may share a voice, so they stay one speaker and on one side of a split.
    speaker = _DATE_AND_CODE.sub("", submission.name)
    try:
        prompts = kaldi.read_table(path)
    except FormatError as error:
        place.leave_out(str(path), error)
        return
    for prompt, text in prompts.items():
        line, stem = f"{path}, {prompt}", PurePosixPath(prompt).name  # The folder in an id, `mfc`, is not shipped.
        try:
            audio = place.locate(stem, path, folders=("../wav", "../flac"))
            if not audio.is_relative_to(submission):  # Everyone reads the same prompts, under the same names.
                raise CorpusError(f"the audio file {stem!r} is not in {submission}")
        except CorpusError as error:
            place.leave_out(line, error)
            continue
        name = "/".join((*folders, stem))
        yield Entry(name, name, audio, text=text, speaker=speaker, split=split_of_folders(folders[:-1]), line=line)
