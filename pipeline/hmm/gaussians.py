"""One diagonal Gaussian per state: the simplest acoustic model, for starting without any labels."""

import numpy as np
import scipy.sparse

from pipeline.arrays import Floats, Ints
from pipeline.phones import IGNORED, STATES_PER_PHONE

_PRIOR_FRAMES = 10


def with_squares(features: Floats) -> Floats:
    """Rows of `x`, `x²` and 1, in which a diagonal Gaussian's log density is linear."""
    return np.hstack([features, features * features, np.ones_like(features[:, :1])])


def fit_gaussians(rows: Floats, states: Ints, state_count: int, *, tied: bool = False) -> Floats:
    """The matrix that takes `with_squares` rows to log densities. A rare state stays near the overall Gaussian.

    With `tied`, the states of a phone share their mean, and all states share their variances.
    """
    frames = np.flatnonzero(states != IGNORED)
    ones = np.ones(len(frames), rows.dtype)
    membership = scipy.sparse.csr_array((ones, (states[frames], frames)), shape=(state_count, len(rows)))
    sums = (membership @ rows).astype(np.float64)
    overall = sums.sum(axis=0) / max(len(frames), 1)
    if tied:
        sums = sums.reshape(-1, STATES_PER_PHONE, sums.shape[1]).sum(axis=1).repeat(STATES_PER_PHONE, axis=0)
    sums += _PRIOR_FRAMES * overall
    means, squares = np.split(sums[:, :-1] / sums[:, -1:], 2, axis=1)
    variances = np.maximum(squares - means * means, 1e-4)
    if tied:
        variances[:] = np.average(variances, axis=0, weights=sums[:, -1] + 1e-9)
    constants = -0.5 * (np.log(variances) + means * means / variances).sum(axis=1, keepdims=True)
    return np.hstack([means / variances, -0.5 / variances, constants]).T.astype(np.float32)
