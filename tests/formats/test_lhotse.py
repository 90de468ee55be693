import gzip
import json

import pytest

from pipeline.base.errors import FormatError
from pipeline.formats import lhotse

RECORDING = {
    "id": "r",
    "sources": [
        {"type": "file", "channels": [0], "source": "mono.wav"},
        {"type": "file", "channels": [1, 2], "source": "stereo.wav"},
        {"type": "command", "channels": [3], "source": "sph2pipe -f wav -c 2 call.sph"},
        {"type": "url", "channels": [4], "source": "remote"},
    ],
}
SUPERVISION = {"id": "s", "recording_id": "r", "start": 0.1, "duration": 0.2, "channel": [1], "speaker": 7}


def test_channels_lead_to_their_files(saved):
    (recording,) = lhotse.read_recordings(saved(json.dumps([RECORDING], indent=1)))
    found = [recording.audio_source(channels) for channels in ((0,), (2,), (1, 2), (3,))]
    assert found == [("mono.wav", None), ("stereo.wav", 1), ("stereo.wav", None), ("call.sph", 1)]
    for channel, cause in ((4, "only files"), (5, "no channel 5")):
        with pytest.raises(FormatError, match=cause):
            recording.audio_source((channel,))


def test_speed_perturbed_recording_is_refused(saved):
    (recording,) = lhotse.read_recordings(saved(json.dumps(RECORDING | {"transforms": [{"name": "Speed"}]})))
    with pytest.raises(FormatError, match="Speed"):
        recording.audio_source()


def test_supervisions(saved):
    path = saved(gzip.compress(json.dumps(SUPERVISION).encode()), "s.jsonl.gz")
    assert lhotse.read_supervisions(path) == [("s", "r", 0.1, 0.3, (1,), None, "7", (), ())]


def test_cut_times_become_recording_times(saved):
    cut = json.dumps({"start": 10, "recording": RECORDING, "supervisions": [SUPERVISION]})
    (recording,), (supervision,) = lhotse.read_cuts(saved(f"{cut}\n{cut}\n"))
    assert (recording.id, supervision.start_s, supervision.end_s) == ("r", 10.1, 10.3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "not JSON"),
        ('{"id": "t"}', "'start' is missing"),
        ("3", "not a Lhotse"),
        ('{"start": NaN}', "NaN is not a time"),
    ],
)
def test_refusals(saved, line, cause):
    with pytest.raises(FormatError, match=f"line 2: .*{cause}"):
        lhotse.read_supervisions(saved(f"{json.dumps(SUPERVISION)}\n{line}"))


@pytest.mark.parametrize(
    ("recording_id", "cut_start", "items", "expected"),
    [
        ("r", 10, [["a", 10.15, 0.1, None]], ((10.15, 10.25, "a", None),)),
        ("r", 10, [{"symbol": "a", "start": 10.1, "duration": 0.1}], ((10.1, 10.2, "a", None),)),
        ("r", 10, [["a", 3, 0.1]], None),
        ("original", 0, [["a", 0.1, 0.1]], ((0.1, 0.2, "a", None),)),
        ("original", 0, [["a", 7, 0.2]], ((0.1, 0.3, "a", None),)),
        ("original", 0, [["a", 0.15, 0.1]], None),
    ],
)
def test_alignments_are_placed_only_where_their_time_is_sure(saved, recording_id, cut_start, items, expected):
    supervision = SUPERVISION | {"recording_id": recording_id, "alignment": {"word": [], "phone": items}}
    cut = {"start": cut_start, "recording": RECORDING, "supervisions": [supervision]}
    _, (found,) = lhotse.read_cuts(saved(json.dumps(cut)))
    assert (found.recording, found.phones) == ("r", expected)


def test_real_files(real_data):
    folder = real_data / "formats/lhotse"
    recordings = lhotse.read_recordings(folder / "audio.json")
    assert recordings[1].audio_source((1,)) == ("test/fixtures/stereo.wav", 1)
    assert lhotse.read_supervisions(folder / "supervision.json")[0].speaker == "Norman Dyhrentfurth"
    assert lhotse.read_supervisions(folder / "ami/ES2011a_sups.jsonl.gz")[0].end_s == 95.68
    for name in ("lhotse", "lhotse-b"):
        manifests = folder / "mini_librispeech" / name
        first = lhotse.read_recordings(manifests / "recordings.jsonl.gz")[0]
        assert lhotse.read_supervisions(manifests / "supervisions.jsonl.gz")[0].recording == first.id
        with pytest.raises(FormatError, match="sox"):
            first.audio_source()
