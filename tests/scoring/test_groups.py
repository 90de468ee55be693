from dataclasses import replace

import numpy as np
import pytest

from pipeline.base.errors import SettingError
from pipeline.scoring.groups import breakdown, require_columns
from pipeline.scoring.intervals import difference_interval
from pipeline.scoring.results import UtteranceErrors
from tests.builders import store_of, utterance


def by(*rows):
    """Each row is a speaker, a value and the errors in 1,000 phones."""
    scored = [UtteranceErrors(str(n), who, 0, errors, 0, 0, 1000, (), ()) for n, (who, _, errors) in enumerate(rows)]
    stored = (
        replace(utterance(str(n)), attributes={"my_column": row[1]} if row[1] else {}) for n, row in enumerate(rows)
    )
    return breakdown(scored, store_of(*stored), "My Column")


def test_groups_are_pooled_and_compared_and_the_unknown_one_is_not():
    groups, (pair,) = by(
        *((f"{g}{n}", g, e + n) for g, e in (("f", 100), ("m", 300)) for n in range(3)), ("x", None, 0)
    )
    assert [(each.value, each.phone_error_rate, each.speakers) for each in groups] == [
        ("f", 10.1, 3),
        ("m", 30.1, 3),
        (None, 0, 1),
    ]
    assert (pair.difference, pair.verdict) == (pytest.approx(20), "f has fewer errors")


def test_one_speaker_gives_no_verdict():
    (pair,) = by(("a", "f", 0), ("b", "m", 500), ("c", "m", 510)).differences
    assert (pair.interval, pair.verdict) == (None, "no clear difference")


def test_many_numbers_are_cut_at_their_quartiles():
    groups = by(*((str(age), str(age), 10) for age in range(7, 15))).groups
    assert [each.value for each in groups] == ["7 to 8", "9 to 10", "11 to 12", "13 to 14"]


def test_speakers_who_are_in_both_groups_are_paired():
    rows = [(str(n), style, 100 * n + extra) for n in range(8) for style, extra in (("read", 0), ("talk", 60))]
    assert by(*rows).differences[0].verdict == "read has fewer errors"
    assert by(*((who + style, style, n) for who, style, n in rows)).differences[0].verdict == "no clear difference"


@pytest.mark.parametrize("sizes", [(2, 2), (3, 20), (10, 10)])
def test_equal_groups_are_seldom_called_different(sizes):
    random, is_second, covered = np.random.default_rng(0), np.repeat([False, True], sizes), 0
    for _ in range(300):
        phones = random.integers(200, 2000, len(is_second))
        sums = np.array([random.binomial(phones, random.beta(6, 18, len(phones))), phones])
        low, high = difference_interval(sums * ~is_second, sums * is_second, are_counts=True)
        covered += low <= 0 <= high
    assert covered >= 0.92 * 300


def test_an_unknown_column_is_refused_with_those_that_exist():
    with pytest.raises(SettingError, match=r"--by age: .* They have: gender"):
        require_columns([replace(utterance("a"), attributes={"gender": "f"})], ["age"])
