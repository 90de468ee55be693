"""From timed labels to indices of phones and states."""

import numpy as np

from pipeline.base.arrays import Bools, Floats, Ints
from pipeline.base.messages import Findings, LeftOut
from pipeline.base.phones import IGNORED, STATES_PER_PHONE, Inventory
from pipeline.corpus.annotations.intervals import Track
from pipeline.corpus.records import PhoneTimes
from pipeline.text.phone_sets import Symbols

_STRAY = -2
_NO_STATE = -1


class TimesEncoder:
    """Encodes the tracks of one corpus, working each distinct label out once."""

    def __init__(self, symbols: Symbols, inventory: Inventory, findings: Findings) -> None:
        self._symbols, self._inventory = symbols, inventory
        self._findings = findings
        self._codes: dict[str, bytes] = {}

    def encode(self, track: Track, origin_s: float) -> PhoneTimes:
        """Encode a mended track, with times counted from `origin_s`."""
        phone, state, closure_of = self._look_up(track)
        for row in np.flatnonzero(phone == _STRAY).tolist():
            reason = f"{track.describe(row)} is not among the phones; correct it or give a --symbol-map"
            self._findings.left_out.append(LeftOut(track.origin, reason))
        phone = phone.clip(min=IGNORED)
        start_s, end_s = track.start_s - origin_s, track.end_s - origin_s
        if (state != _NO_STATE).any():
            return _in_three_states(start_s, end_s, phone, state)

        is_pause = (phone == self._inventory.silence) & (closure_of == IGNORED)
        first, last = _runs(is_pause[1:] & is_pause[:-1] & (start_s[1:] == end_s[:-1]))
        closures = closure_of[first] if (closure_of != IGNORED).any() else None
        return PhoneTimes(start_s[first], end_s[last], phone[first], closure_of=closures)

    def _look_up(self, track: Track) -> Ints:
        """Rows of phone, state and closure, with one column per label."""
        for label in set(track.labels).difference(self._codes):
            phone, state = self._symbols.index(label, self._inventory), self._symbols[label].state
            code = (
                _STRAY if phone is None else phone,
                _NO_STATE if state is None else state,
                self._symbols.stop_of_closure(label, self._inventory),
            )
            self._codes[label] = np.array(code, np.int32).tobytes()
        return np.frombuffer(b"".join(map(self._codes.__getitem__, track.labels)), np.int32).reshape(-1, 3).T


def _in_three_states(start_s: Floats, end_s: Floats, phone: Ints, number: Ints) -> PhoneTimes:
    """Fold any numbering of states onto 0, 1 and 2, and cut the phones that have none into thirds."""
    numbered = number != _NO_STATE
    lowest, highest = number[numbered].min(), number.max()
    state_count = max(STATES_PER_PHONE, highest - lowest + 1)
    state = np.where(numbered, STATES_PER_PHONE * (number - lowest + 0.5) // state_count, 0).astype(np.int32)
    first, last = _runs((phone[1:] == phone[:-1]) & (state[1:] == state[:-1]) & (number[1:] > number[:-1]))

    pieces = np.where(numbered | (phone == IGNORED), 1, STATES_PER_PHONE)[first]
    run = np.repeat(np.arange(len(first)), pieces)
    piece = np.arange(len(run)) - (np.cumsum(pieces) - pieces)[run]
    start_s, end_s = start_s[first][run], end_s[last][run]
    step_s = (end_s - start_s) / pieces[run]
    return PhoneTimes(
        start_s + piece * step_s,
        np.where(piece + 1 == pieces[run], end_s, start_s + (piece + 1) * step_s),
        phone[first][run],
        (state[first][run] + piece).astype(np.int32),
    )


def _runs(joins_previous: Bools) -> tuple[Ints, Ints]:
    """The first and last row of each run, given for all rows but the first whether they continue one."""
    first = np.flatnonzero(np.append(True, ~joins_previous))
    return first, np.append(first[1:] - 1, len(joins_previous))
