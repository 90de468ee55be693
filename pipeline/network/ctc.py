"""Connectionist temporal classification (Graves et al., 2006): the loss of a run's phone string, whatever its timing.

No shape depends on the labels, so a GPU never waits for the host.
"""

from pipeline.base.arrays import Floats, Ints, copy_of, filled, namespace, number
from pipeline.base.phones import IGNORED, STATES_PER_PHONE
from pipeline.network.losses import Fit, log_softmax

_NEVER = -1e30
_MOST_PHONES_PER_POSITION = 0.75


def ctc_loss(logits: Floats, states: Ints) -> tuple[Fit, Floats]:
    """Return the summed loss as the fit's cost, and its gradient. A run with too many phones counts for nothing.

    Args:
        logits: (runs, positions, phones + 2). The last two stand for an unlabelled stretch and for the blank.
        states: (runs, frames), from which the phone strings are read.

    Example:
        Two positions have three ways to spell one phone, each with a probability of 1/9.

        >>> round(ctc_loss(np.zeros((1, 2, 3)), np.array([[0, 1, 2]]))[0].cost, 3)
        1.099
    """
    xp, (runs, length, classes) = namespace(logits), logits.shape
    logs = log_softmax(copy_of(logits).reshape(-1, classes)).reshape(logits.shape)
    symbols, counts = _spelt_with_blanks(states, classes, max(int(_MOST_PHONES_PER_POSITION * length), 1))
    slots = xp.arange(symbols.shape[1], device=logits.device)
    is_symbol = xp.asarray(symbols[..., None] == xp.arange(classes, device=logits.device), dtype=logits.dtype)
    emitted = (logs @ is_symbol.mT).swapaxes(0, 1)

    # The backward recursion is the forward one on the reversed string, so both go through as one batch.
    is_last = (slots == 2 * counts[:, None]) | (slots == 2 * counts[:, None] - 1)
    reached = _forward_scores(
        xp.concatenate([emitted, xp.flip(emitted, (0, 2))], axis=1),
        xp.concatenate([symbols, xp.flip(symbols, (1,))]),
        xp.concatenate([xp.broadcast_to(slots < 2, is_last.shape), xp.flip(is_last, (1,))]),
    )
    through = reached[:, :runs] + xp.flip(reached[:, runs:], (0, 2)) - emitted
    best = xp.amax(through, axis=2, keepdims=True)
    shares = xp.exp((through - best).clip(-60, None))
    totals = shares.sum(axis=2, keepdims=True)
    fits = (best[0, :, 0] > _NEVER / 2) & (2 * counts < len(slots))
    cost = -xp.where(fits, (best + xp.log(totals))[0, :, 0], 0).sum()
    gradient = xp.exp(logs) - (shares / totals).swapaxes(0, 1) @ is_symbol
    gradient *= fits[:, None, None]
    return Fit(cost=number(cost)), gradient


def _spelt_with_blanks(states: Ints, classes: int, most: int) -> tuple[Ints, Ints]:
    """Return each run's first `most` phones between blanks, (runs, 2 most + 1), and its count of phones."""
    xp = namespace(states)
    phones = xp.where(states == IGNORED, classes - 2, states // STATES_PER_PHONE)
    begins = xp.ones_like(phones)
    begins[:, 1:] = (phones[:, 1:] != phones[:, :-1]) | (states[:, :-1] - states[:, 1:] == STATES_PER_PHONE - 1)
    numbers = xp.cumsum(begins, 1)
    symbols = xp.full((len(states), 2 * most + 2), classes - 1, dtype=phones.dtype, device=states.device)
    symbols[xp.arange(len(states), device=states.device)[:, None], 2 * numbers.clip(None, most + 1) - 1] = phones
    return symbols[:, :-1], numbers[:, -1]


def _forward_scores(emitted: Floats, symbols: Ints, is_first: Ints) -> Floats:
    """Return the log probability of all paths up to each slot at each position, as (positions, runs, slots)."""
    xp, (length, runs, slots) = namespace(emitted), emitted.shape
    skip_costs = filled(emitted, (runs, slots), _NEVER)
    skip_costs[:, 2:] *= symbols[:, 2:] == symbols[:, :-2]
    scores = filled(emitted, (length, runs, slots + 2), _NEVER)
    scores[0, :, 2:] = xp.where(is_first, emitted[0], _NEVER)
    for position in range(1, length):
        before = scores[position - 1]
        arriving = xp.logaddexp(xp.logaddexp(before[:, 2:], before[:, 1:-1]), before[:, :-2] + skip_costs)
        xp.add(arriving, emitted[position], out=scores[position, :, 2:])
    return scores[:, :, 2:]
