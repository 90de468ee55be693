"""The headings under which tables give what a corpus needs."""

from collections.abc import Collection

TABLE_SUFFIXES = (".csv", ".tsv")

_HEADINGS = {
    "audio": "audio audiopath audiofilepath audiofile wav wavpath wavfile wavfilename path filepath filename "
    "file recording",
    "text": "text transcript transcription sentence words wrd orthography phones phonemes",
    "speaker": "speaker speakerid speakername spk spkid clientid talker participant participantid subject",
    "start": "start starts starttime starttimes startsec begin begintime onset tmin xmin",
    "end": "end ends endtime endtimes endsec stop tmax xmax",
    "offset": "offset",
    "duration": "duration durations dur",
    "split": "split subset partition set",
    "channel": "channel",
    "id": "id utteranceid uttid",
}


def find_columns(headings: Collection[str]) -> dict[str, str]:
    """The heading that gives each of `audio`, `text`, `speaker` and so on, for those that the table has."""
    by_letters = {heading.replace("_", ""): heading for heading in headings}
    columns = {}
    for meaning, names in _HEADINGS.items():
        if name := next((name for name in names.split() if name in by_letters), None):
            columns[meaning] = by_letters[name]
    return columns
