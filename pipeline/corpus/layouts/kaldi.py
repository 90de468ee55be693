"""Kaldi data directories: `wav.scp`, and perhaps `segments`, `text` and `utt2spk`."""

from pathlib import Path

from pipeline.base.errors import CorpusError, FormatError
from pipeline.corpus.layouts.listing import Entry, Listing, Place
from pipeline.corpus.paths import split_of_folders
from pipeline.formats import kaldi


def find(place: Place) -> Listing | None:
    found = [path.parent for path in place.files if path.name == "wav.scp"]
    # Folders such as `train/split4/1` hold pieces of the directory around them.
    outermost = [folder for folder in found if not set(folder.parents).intersection(found)]
    if not outermost:
        return None
    return Listing("Kaldi data directory", "utt2spk", place.entries_of(outermost, _entries))


def _entries(place: Place, folder: Path) -> list[Entry]:
    sources = kaldi.read_table(folder / "wav.scp")
    texts, speakers = (_optional_table(folder / name) for name in ("text", "utt2spk"))
    if len(speakers) > 1 and all(utterance == speaker for utterance, speaker in speakers.items()):
        speakers = {}  # Kaldi's way to say that speakers are unknown.
    listed_in = folder / "segments"
    if listed_in.is_file():
        segments = kaldi.read_segments(listed_in)
        if open_ended := sum(segment.end_s is None for segment in segments.values()):
            place.findings.mended["end times of -1 set to the end of the recording"] += open_ended
    else:
        listed_in = folder / "wav.scp"
        segments = {recording: kaldi.KaldiSegment(recording, 0.0, None) for recording in sources}
    for utterance in sorted(texts.keys() - segments.keys()):
        place.leave_out(f"{folder / 'text'}, {utterance}", f"not listed in {listed_in.name}")

    folders = folder.relative_to(place.root).parts
    entries = []
    for utterance, (recording, start_s, end_s) in segments.items():
        line = f"{listed_in}, {utterance}"
        try:
            if recording not in sources:
                raise CorpusError(f"recording {recording} is not in wav.scp")
            written, channel = kaldi.audio_source(sources[recording])
            audio = place.locate(written, folder / "wav.scp")
        except (CorpusError, FormatError) as error:
            place.leave_out(line, error)
            continue
        entries.append(
            Entry(
                "/".join((*folders, utterance)),
                "/".join((*folders, recording)),
                audio,
                channel,
                start_s,
                end_s,
                text=texts.get(utterance),
                speaker=speakers.get(utterance) or None,
                split=split_of_folders(folders),
                utterance_id=utterance,
                recording_id=recording,
                line=line,
            )
        )
    return entries


def _optional_table(path: Path) -> dict[str, str]:
    return kaldi.read_table(path) if path.is_file() else {}
