from unittest.mock import patch

import kaldialign
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.scoring import edits

sequences = st.lists(st.integers(0, 3), max_size=30)


@given(sequences, sequences)
def test_halving_still_gives_a_best_alignment(reference, hypothesis):
    with patch.object(edits, "_MOST_TABLE_CELLS", 4):
        left, right = edits.align(np.array(reference, dtype=int), np.array(hypothesis, dtype=int)).T
    assert left[left != edits.GAP].tolist() == reference
    assert right[right != edits.GAP].tolist() == hypothesis
    assert (left != right).sum() == kaldialign.edit_distance(reference, hypothesis)["total"]


def test_a_long_gap_is_found_without_a_large_table():
    reference = np.random.default_rng(0).integers(39, size=6000)
    hypothesis = np.delete(reference, slice(1000, 3500))
    with patch.object(kaldialign, "align", wraps=kaldialign.align) as aligner:
        left, right = edits.align(reference, hypothesis).T
    assert (left != right).sum() == (right == edits.GAP).sum() == 2500
    assert max(len(call.args[0]) * len(call.args[1]) for call in aligner.call_args_list) <= 4_000_000
