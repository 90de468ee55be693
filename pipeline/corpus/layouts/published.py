"""Published corpora in the layouts in which they are distributed: LibriSpeech, TIMIT, Sphinx's and VoxForge."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pipeline.base.errors import CorpusError, FormatError
from pipeline.base.text_files import numbered_lines, read_text
from pipeline.corpus.paths import (
    COPY,
    CorpusPath,
    meaningful_folders,
    split_named,
    split_of_folders,
)
from pipeline.corpus.records import (
    Listing,
    Recording,
    Split,
    Utterance,
)
from pipeline.formats import kaldi, lab

_UTTERANCE = re.compile(r"\d+-\d+-\d+")


def find_librispeech(corpus: CorpusPath) -> Listing | None:
    """List LibriSpeech: `19/198/19-198-0000.flac`, with a chapter's transcripts in `19-198.trans.txt`."""
    if not corpus.audio or not all(_UTTERANCE.fullmatch(audio.stem) for audio in corpus.audio.values()):
        return None
    chapters = [path for path in dict.fromkeys(map(_chapter_file, corpus.audio.values())) if path.is_file()]
    if not chapters and not all(map(_is_in_chapter_folder, corpus.audio.values())):
        return None
    texts: dict[Path, dict[str, str]] = {}
    for chapter in chapters:
        try:
            texts[chapter] = kaldi.read_table(chapter)
        except FormatError as error:
            corpus.leave_out(str(chapter), error)
    genders = _librispeech_genders(corpus)
    entries = [
        Utterance(
            name,
            Recording(name, audio),
            text=texts.get(_chapter_file(audio), {}).get(audio.stem),
            speaker=audio.stem.partition("-")[0],
            split=split_of_folders(meaningful_folders(name)),
            attributes=genders.get(audio.stem.partition("-")[0], {}),
        )
        for name, audio in corpus.audio.items()
    ]
    return Listing("LibriSpeech", "the first number of each file name", entries)


def _librispeech_genders(corpus: CorpusPath) -> dict[str, dict[str, str]]:
    """Read the attributes of each reader from SPEAKERS.TXT, which lies beside the parts such as `dev-clean`."""
    chapters = dict.fromkeys(audio.parent for audio in corpus.audio.values())
    folders = dict.fromkeys(folder for chapter in chapters for folder in chapter.parents[1:3])
    genders: dict[str, dict[str, str]] = {}
    for path in filter(Path.is_file, (folder / "SPEAKERS.TXT" for folder in folders)):
        try:
            rows = re.findall(r"^(\d+) *\| *(\w+) *\|", read_text(path), re.MULTILINE)
        except FormatError as error:
            corpus.leave_out(str(path), error)
        else:
            genders |= {reader: {"gender": gender} for reader, gender in rows}
    return genders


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


def find_timit(corpus: CorpusPath) -> Listing | None:
    """List TIMIT: `FCJF0/SA1.WAV`. The whole corpus gets its standard split."""
    if not corpus.audio or not all(_SENTENCE.fullmatch(f"{a.parent.name}/{a.stem}") for a in corpus.audio.values()):
        return None
    # In name order, the original `SA1.WAV` comes before the converted `SA1.WAV.wav` that some copies add.
    entries: dict[str, Utterance] = {}
    for name, audio in corpus.audio.items():
        name = name.removesuffix(Path(audio.stem).suffix)
        if name.lower() not in entries:
            text, split = _text(corpus, audio), split_of_folders(meaningful_folders(name))
            entries[name.lower()] = Utterance(
                name,
                Recording(name, audio),
                text=text,
                speaker=audio.parent.name,
                split=split,
                attributes=_timit_attributes(audio.parent),
            )
        else:
            corpus.pass_over([audio], COPY)
    listed = list(entries.values())
    speakers = {entry.audio.parent.name.lower() for entry in listed}
    if speakers >= CORE_TEST_SPEAKERS | DEV_SPEAKERS and any(entry.split == "train" for entry in listed):
        standard = [replace(entry, split=split) for entry in listed if (split := _standard_split(entry))]
        corpus.findings.notes.append(
            "TIMIT is used as is standard: its training speakers, 50 dev and 24 core test speakers, and no "
            f"SA sentences. That sets {len(listed) - len(standard):,} recordings aside."
        )
        set_aside = (entry.audio for entry in listed if not _standard_split(entry))
        corpus.pass_over(set_aside, "not in TIMIT's standard split")
        listed = standard
    return Listing("TIMIT", "folder names", listed)


def _timit_attributes(folder: Path) -> dict[str, str]:
    """The gender and the dialect region that a speaker's folder, such as `DR1/FCJF0`, stands for."""
    region = folder.parent.name.upper()
    return {"gender": folder.name[0].upper()} | ({"dialect": region} if re.fullmatch(r"DR\d", region) else {})


def _standard_split(entry: Utterance) -> Split | None:
    speaker = entry.audio.parent.name.lower()
    if entry.audio.name.lower().startswith("sa"):
        return None
    if speaker in DEV_SPEAKERS:
        return "dev"
    if speaker in CORE_TEST_SPEAKERS:
        return "test"
    return "train" if entry.split == "train" else None


def _text(corpus: CorpusPath, audio: Path) -> str | None:
    """The sentence, with hyphenated words apart as the `.WRD` files have them."""
    stem = audio.name.partition(".")[0]
    for path in (audio.with_name(f"{stem}.TXT"), audio.with_name(f"{stem}.txt")):
        if path.is_file():
            try:
                return lab.strip_sample_numbers(read_text(path)).replace("-", " ")
            except FormatError as error:
                corpus.leave_out(str(path), error)
    return None


_SUFFIXES = (".fileids", ".transcription")
_TEXT_AND_ID = re.compile(r"(.*)\(([^()]+)\)")
_MARKUP = re.compile(r"</?s>|<sil>|(?<=\S)\(\d+\)")


def find_sphinx(corpus: CorpusPath) -> Listing | None:
    """List pairs of Sphinx's `.fileids` and `.transcription` files, as AN4 has them."""
    named = dict.fromkeys(path.with_suffix(".fileids") for path in corpus.files if path.suffix in _SUFFIXES)
    lists = [path for path in named if all(path.with_suffix(suffix).is_file() for suffix in _SUFFIXES)]
    if not lists:
        return None
    return Listing("Sphinx file lists", "each recording's folder", corpus.read_lists(lists, _sphinx_utterances))


def _sphinx_utterances(corpus: CorpusPath, path: Path) -> Iterator[Utterance]:
    """Read one `.fileids` file with its `.transcription`."""
    file_ids = [(number, line.replace("\\", "/")) for number, line in numbered_lines(read_text(path))]
    transcription = path.with_suffix(".transcription")
    texts = _texts(transcription, [file_id for _, file_id in file_ids])
    for (number, file_id), text in zip(file_ids, texts, strict=True):
        line = f"{path}, line {number}"
        try:
            if text is None:
                raise CorpusError(f"no line of {transcription.name} can be told to be that of {file_id}")
            audio = corpus.locate(file_id, path, folders=("../wav",))
        except CorpusError as error:
            corpus.leave_out(line, error)
            continue
        speaker = next(reversed(meaningful_folders(file_id)), None)
        yield Utterance(
            file_id, Recording(file_id, audio), text=text, speaker=speaker, split=split_named(path.stem), origin=line
        )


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


def find_voxforge(corpus: CorpusPath) -> Listing | None:
    """List VoxForge submissions: `user-20080416-abc/etc/PROMPTS`."""
    lists = [path for path in corpus.files if path.name == "PROMPTS" and path.parent.name == "etc"]
    if not lists:
        return None
    entries = [entry for path in lists for entry in _voxforge_utterances(corpus, path)]
    return Listing("VoxForge", "the user name in each submission's folder", entries)


def _voxforge_utterances(corpus: CorpusPath, path: Path) -> Iterator[Utterance]:
    """Read one submission's PROMPTS file."""
    submission = path.parent.parent
    folders = path.relative_to(corpus.root).parts[:-2]
    # Anonymous submissions may share a voice, so they stay one speaker and on one side of a split.
    speaker = _DATE_AND_CODE.sub("", submission.name)
    try:
        prompts = kaldi.read_table(path)
    except FormatError as error:
        corpus.leave_out(str(path), error)
        return
    for prompt, text in prompts.items():
        line, stem = f"{path}, {prompt}", PurePosixPath(prompt).name  # The folder in an id, `mfc`, is not shipped.
        try:
            audio = corpus.locate(stem, path, folders=("../wav", "../flac"))
            if not audio.is_relative_to(submission):  # Everyone reads the same prompts, under the same names.
                raise CorpusError(f"the audio file {stem!r} is not in {submission}")
        except CorpusError as error:
            corpus.leave_out(line, error)
            continue
        name = "/".join((*folders, stem))
        yield Utterance(
            name, Recording(name, audio), text=text, speaker=speaker, split=split_of_folders(folders[:-1]), origin=line
        )
