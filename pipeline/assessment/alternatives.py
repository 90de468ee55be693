"""How much better the speech would fit if one phone of the text were another, were missing or had one added."""

import numpy as np

from pipeline.base.arrays import Floats, Ints
from pipeline.base.compiled import compiled

_CONTEXT = 2
"""So many spans on either side may move, so that the ratios do not depend on where the aligner put the edges."""
_NEVER = np.float32(-1e9)


@compiled()
def likelihood_ratios(scores: Floats, edges: Ints, units: Ints, judged: Ints, phone_count: int) -> Floats:
    """Search the surroundings of some spans again, once for each change to the span.

    Args:
        scores: Log scores (frames, 3, units) of each unit's three states. The units from `phone_count` on are no
            phones: their states are alike, and one frame is enough for them.
        edges: The frames at which the spans start, and at which the last one ends, (spans + 1,).
        units: The unit of each span, (spans,).
        judged: The numbers of the spans to change.
        phone_count: How many of the units are phones.

    Returns:
        The best path's gain in log score, (judged, phone_count + 3): with each phone in the span's place, with the
        first unit that is no phone there, with nothing there, and with the best phone added after it.
    """
    ratios = np.empty((len(judged), phone_count + 3), np.float32)
    for row, span in enumerate(judged):
        first, last = max(span - _CONTEXT, 0), min(span + _CONTEXT + 1, len(units))
        window = scores[edges[first] : edges[last]]
        before = np.full(len(window) + 1, _NEVER, np.float32)
        before[0] = 0
        after = before.copy()
        for unit in units[first:span]:
            before = _through(before, window[:, :, unit], unit < phone_count)
        for unit in units[span + 1 : last][::-1]:
            after = _through(after, window[::-1, ::-1, unit], unit < phone_count)
        after = after[::-1]
        ratios[row, :phone_count] = _with_each_phone(before, window, after, phone_count)
        ratios[row, phone_count] = (_through(before, window[:, :, phone_count], False) + after).max()
        ratios[row, phone_count + 1] = (before + after).max()
        said = _through(before, window[:, :, units[span]], True)
        ratios[row, phone_count + 2] = _with_each_phone(said, window, after, phone_count).max()
        ratios[row] -= ratios[row, units[span]]
    return ratios


@compiled()
def _through(entries: Floats, scores: Floats, is_phone: bool) -> Floats:
    """Take the best scores of entering one unit before each frame, (frames + 1,), to those of leaving it there."""
    exits = np.full_like(entries, _NEVER)
    first = second = third = _NEVER
    for frame in range(len(scores)):
        third = max(third, second) + scores[frame, 2]
        second = max(second, first) + scores[frame, 1]
        first = max(first, entries[frame]) + scores[frame, 0]
        exits[frame + 1] = third if is_phone else first
    return exits


@compiled()
def _with_each_phone(before: Floats, scores: Floats, after: Floats, phone_count: int) -> Floats:
    """Return the best score of a path that has each phone between `before` and `after`, (phone_count,)."""
    best = np.empty(phone_count, np.float32)
    for phone in range(phone_count):
        best[phone] = (_through(before, scores[:, :, phone], True) + after).max()
    return best
