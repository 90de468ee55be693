"""Lhotse manifests: pairs of recordings and supervisions, or cuts."""

import re
from pathlib import Path

from pipeline.base.errors import CorpusError, FormatError
from pipeline.corpus.layouts.listing import Entry, Listing, Place
from pipeline.corpus.paths import split_of_folders
from pipeline.formats import lhotse

_MANIFEST = re.compile(r"(.*)(recordings|supervisions|cuts)(.*\.jsonl?(?:\.gz)?)")


def find(place: Place) -> Listing | None:
    named = [(path, match) for path in place.files if (match := _MANIFEST.fullmatch(path.name))]
    pairs = {}
    for path, match in named:
        recordings, supervisions = (path.with_name(match[1] + k + match[3]) for k in ("recordings", "supervisions"))
        if match[2] != "cuts" and recordings.is_file() and supervisions.is_file():
            pairs[supervisions] = recordings
    manifests = list(pairs) or [path for path, match in named if match[2] == "cuts"]
    if not manifests:
        if named and not place.audio:
            raise CorpusError(f"{named[0][0]}: needs a recordings and a supervisions manifest, named alike")
        return None
    if pairs:
        place.pass_over((path for path, match in named if match[2] == "cuts"), "cuts, beside their supervisions")
    entries = place.entries_of(manifests, lambda place, path: _entries(place, path, pairs.get(path)))
    return Listing("Lhotse manifests", "the supervisions", entries)


def _entries(place: Place, manifest: Path, recordings_manifest: Path | None) -> list[Entry]:
    """The entries of a manifest of supervisions, or of cuts if there is no `recordings_manifest`."""
    if recordings_manifest:
        recordings = lhotse.read_recordings(recordings_manifest, place.leave_out)
        supervisions = lhotse.read_supervisions(manifest, place.leave_out)
    else:
        recordings, supervisions = lhotse.read_cuts(manifest, place.leave_out)
    by_id = {recording.id: recording for recording in recordings}
    entries = []
    for each in supervisions:
        line = f"{manifest}, {each.id}"
        try:
            if each.recording not in by_id:
                raise CorpusError(f"recording {each.recording} is not among the recordings")
            written, channel = by_id[each.recording].audio_source(each.channels)
            audio = place.locate(written, manifest)
        except (CorpusError, FormatError) as error:
            place.leave_out(line, error)
            continue
        if each.phones is None:
            place.leave_out(f"{line}, phone alignment", "its times cannot be placed within the supervision")
        entries.append(
            Entry(
                each.id,
                each.recording,
                audio,
                channel,
                each.start_s,
                each.end_s,
                text=each.text,
                speaker=each.speaker,
                split=split_of_folders(manifest.relative_to(place.root).parts),
                utterance_id=each.id,
                recording_id=each.recording,
                line=line,
                phones=each.phones or (),
            )
        )
    return entries
