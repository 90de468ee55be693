"""What a recording's loudness says about its transcript: the channel of each speaker, and where cues begin and end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from pipeline import audio
from pipeline.base.arrays import Bools, Floats
from pipeline.base.segments import Segment
from pipeline.corpus.annotations.intervals import Track
from pipeline.corpus.records import Recording

_FRAMES_PER_S = 100
_TINY_POWER = 1e-12

_SEPARATION_DB = 18.0
"""Two speakers' balances between two channels must differ by this much. In ordinary stereo they differ by a few dB."""
_ABOVE_NOISE_DB = 10.0
_ENOUGH_FRAMES = 30

_LEEWAY_S = 0.5
"""How far the edge of a cue may lie from that of its speech."""
_PAUSE_FRAMES = 15
"""Longer than the closure of a stop."""
_PULL_DB_PER_S = 6.0
_PAUSE_DB = -30.0


def frame_powers(recording: Recording) -> Floats:
    """Measure the power of a recording every 10 ms. The shape is (frames,)."""
    rate, powers, rest = 16000, [np.zeros(0)], np.zeros(0)
    step = rate // _FRAMES_PER_S
    for block in audio.read_blocks(recording.path, channel=recording.channel, sample_rate=rate):
        samples = np.concatenate([rest, block])
        whole, rest = np.split(samples, [len(samples) - len(samples) % step])
        powers.append(whole.reshape(-1, step).var(axis=1))
    return np.concatenate(powers) + _TINY_POWER


def match_channels(recording: Recording, speech: Mapping[str, Track]) -> dict[str, int]:
    """Find the channel of each speaker, where each is heard mainly on one.

    Only differences between speakers count, so neither the gain of a channel nor the loudness of a voice does.
    A lone speaker is compared with the rest of the recording, in which someone untranscribed may speak.

    Args:
        recording: The opened recording.
        speech: When each speaker speaks.

    Returns:
        The channels, counted from 0; nothing for mono, for ordinary stereo, and where a channel is chosen already.
    """
    if recording.channels < 2 or recording.channel is not None:
        return {}
    speech = {speaker: track for speaker, track in speech.items() if len(track)}
    active = [_frames_of(track, int(recording.duration_s * _FRAMES_PER_S)) for track in speech.values()]
    if len(active) == 1:
        active.append(~active[0])
    if not active or min(map(np.sum, active)) < _ENOUGH_FRAMES:
        return {}
    is_solo = np.sum(active, axis=0) == 1
    heard = [own & is_solo if np.sum(own & is_solo) >= _ENOUGH_FRAMES else own for own in active]

    level_db, noise_db = np.zeros((len(heard), recording.channels)), np.zeros(recording.channels)
    for channel in range(recording.channels):
        powers = np.resize(frame_powers(replace(recording, channel=channel)), len(is_solo)) + _TINY_POWER
        level_db[:, channel] = 10 * np.log10([powers[frames].mean() for frames in heard])
        noise_db[channel] = 10 * np.log10(np.percentile(powers, 5))
    rise_db = np.where(level_db > noise_db + _ABOVE_NOISE_DB, level_db - level_db.mean(axis=0), -np.inf)
    channels = rise_db.argmax(axis=1).tolist()
    separations_db = [
        level_db[one, own] - level_db[one, theirs] + level_db[other, theirs] - level_db[other, own]
        for (one, own), (other, theirs) in combinations(enumerate(channels), 2)
        if own != theirs
    ]
    if min(separations_db, default=0) < _SEPARATION_DB or np.isinf(rise_db.max(axis=1)).any():
        return {}
    return dict(zip(speech, channels, strict=False))


def _frames_of(track: Track, frame_count: int) -> Bools:
    frames = np.zeros(frame_count, bool)
    for start_s, end_s in zip(track.start_s.clip(min=0), track.end_s.clip(min=0), strict=True):
        frames[round(start_s * _FRAMES_PER_S) : round(end_s * _FRAMES_PER_S)] = True
    return frames


class _Cue(NamedTuple):
    start_s: float
    end_s: float
    text: str
    speaker: str


def utterances_of_cues(recording: Recording, cues: Mapping[str, Track], longest_s: float) -> dict[str, Track]:
    """Turn subtitles, whose times are loose, into utterances that cut off no word.

    A speaker's cues that follow closely on each other are joined, and the edges that remain move into a pause nearby.

    Args:
        recording: The opened recording.
        cues: Those of each speaker.
        longest_s: Cues are not joined beyond this length.

    Returns:
        The utterances of each speaker. A cue that lies outside the recording is kept as it is, to be reported.
    """
    ordered = sorted(
        _Cue(float(start_s), float(end_s), text, speaker)
        for speaker, track in cues.items()
        for start_s, end_s, text in zip(track.start_s, track.end_s, track.labels, strict=True)
    )
    duration_s = recording.duration_s
    faulty = [cue for cue in ordered if cue.start_s >= duration_s or cue.end_s < cue.start_s]
    inside = [
        cue._replace(end_s=min(cue.end_s, duration_s))
        for cue in ordered
        if cue.start_s <= min(cue.end_s, duration_s - 1e-9)
    ]
    joined = [
        _Cue(run[0].start_s, max(cue.end_s for cue in run), "\n".join(cue.text for cue in run), run[0].speaker)
        for run in _runs(inside, longest_s)
    ]
    settled: dict[str, list[Segment]] = {speaker: [] for speaker in cues}
    for cue in [*_with_edges_in_pauses(joined, frame_powers(recording), duration_s), *faulty]:
        settled[cue.speaker].append(Segment(cue.start_s, cue.end_s, cue.text))
    return {speaker: Track.of(cues[speaker].origin, segments) for speaker, segments in settled.items()}


def _runs(cues: Sequence[_Cue], longest_s: float) -> Iterator[list[_Cue]]:
    """Group the cues to be joined. A run that grows too long is cut where a pause is most likely."""
    run: list[_Cue] = []
    reached_s = 0.0
    for cue in cues:
        if run and (cue.speaker != run[0].speaker or cue.start_s - reached_s >= 2 * _LEEWAY_S):
            yield run
            run = []
        reached_s = max(reached_s, cue.end_s) if run else cue.end_s
        run.append(cue)
        while len(run) > 1 and cue.end_s - run[0].start_s > longest_s:
            gaps_s = [b.start_s - a.end_s + _LEEWAY_S * a.text.endswith((".", "?", "!")) for a, b in pairwise(run)]
            cut = len(gaps_s) - int(np.argmax(gaps_s[::-1]))
            yield run[:cut]
            run = run[cut:]
    if run:
        yield run


def _with_edges_in_pauses(cues: Sequence[_Cue], powers: Floats, duration_s: float) -> list[_Cue]:
    """Widen each cue up to a pause. Two that follow closely on each other meet in one, and true overlap stays."""
    if len(powers) < _PAUSE_FRAMES:
        return list(cues)
    smooth = np.convolve(np.pad(powers, _PAUSE_FRAMES // 2, "edge"), np.ones(_PAUSE_FRAMES) / _PAUSE_FRAMES, "valid")
    level_db = np.maximum(10 * np.log10(smooth / smooth.mean()), _PAUSE_DB)

    def quietest_s(from_s: float, to_s: float, preferred_s: float) -> float:
        frames = np.arange(round(from_s * _FRAMES_PER_S), round(to_s * _FRAMES_PER_S) + 1)
        # Beyond the recording's ends, nothing can be cut off.
        levels = np.where((frames > 0) & (frames < len(level_db)), level_db.take(frames, mode="clip"), _PAUSE_DB)
        best = frames[np.argmin(levels + _PULL_DB_PER_S * np.abs(frames / _FRAMES_PER_S - preferred_s))]
        return min(max(int(best) / _FRAMES_PER_S, 0.0), duration_s)

    starts_s = [quietest_s(cue.start_s - _LEEWAY_S, cue.start_s, cue.start_s - _LEEWAY_S) for cue in cues]
    ends_s = [quietest_s(cue.end_s, cue.end_s + _LEEWAY_S, cue.end_s + _LEEWAY_S) for cue in cues]
    last = 0
    for index, cue in enumerate(cues[1:], 1):
        before = cues[last]
        from_s = max(min(before.end_s, cue.start_s - _LEEWAY_S), (before.start_s + before.end_s) / 2)
        to_s = min(max(cue.start_s, before.end_s + _LEEWAY_S), (cue.start_s + cue.end_s) / 2)
        if -_LEEWAY_S < cue.start_s - before.end_s < 2 * _LEEWAY_S and from_s <= to_s and before.end_s < cue.end_s:
            ends_s[last] = starts_s[index] = quietest_s(from_s, to_s, (before.end_s + cue.start_s) / 2)
        if cue.end_s >= before.end_s:
            last = index
    return [cue._replace(start_s=a, end_s=b) for cue, a, b in zip(cues, starts_s, ends_s, strict=True)]
