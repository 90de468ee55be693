"""The rules under which two phone sequences are compared. An error rate means little without them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import kaldialign
import numpy as np

from pipeline.base.arrays import Ints
from pipeline.base.errors import SettingError
from pipeline.base.phones import ENGLISH, IGNORED, LEE_HON_FOLD, SILENCE, Inventory
from pipeline.text.ipa import manner
from pipeline.text.phone_sets import fits, to_ipa

PROTOCOLS = {"default": False, "timit": True}
"""Whether each protocol scores silence.

`timit` follows `score_basic.sh` of Kaldi's TIMIT recipe: every silence is a token, and runs of them are
not merged. That recipe's `score_sclite.sh` forgives deleted silences, so it gives lower figures.
"""


class Edits(NamedTuple):
    """The counts of an edit alignment, and the length of its reference."""

    substitutions: int
    deletions: int
    insertions: int
    reference_phones: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float | None:
        """The errors in percent of the reference phones, if there are any."""
        return 100 * self.errors / self.reference_phones if self.reference_phones else None


def count_edits(reference: Ints, hypothesis: Ints) -> Edits:
    """Count the edits from `reference` to `hypothesis`, split as Kaldi's `compute-wer` splits them.

    >>> count_edits(np.array([1, 2, 3]), np.array([1, 3]))
    Edits(substitutions=0, deletions=1, insertions=0, reference_phones=3)
    """
    if not len(reference):
        return Edits(0, 0, len(hypothesis), 0)
    counts = kaldialign.edit_distance(reference.tolist(), hypothesis.tolist())
    return Edits(counts["sub"], counts["del"], counts["ins"], counts["ref_len"])


@dataclass(frozen=True)
class Protocol:
    """The rules for scoring: which phones count as one class, and whether silence counts.

    Its methods take one inventory index per phone token, and skip the tokens that are IGNORED. `strays` are symbols
    of a system's output that the inventory lacks: they are numbered after it, and are never right.
    """

    name: str
    inventory: Inventory
    scores_silence: bool
    is_folded: bool
    strays: tuple[str, ...] = ()

    @cached_property
    def _folded_phones(self) -> list[str]:
        fold = {phone: into for phone, into in LEE_HON_FOLD.items() if self.is_folded and into in self.inventory.index}
        return [fold.get(phone, phone) for phone in self.inventory.phones]

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The phones that are told apart, in the inventory's order, silence among them."""
        return tuple(phone for phone in self.inventory.phones if phone in self._folded_phones)

    @cached_property
    def class_of_phone(self) -> Ints:
        of_strays = range(len(self.classes), len(self.classes) + len(self.strays))
        return np.array([*map(self.classes.index, self._folded_phones), *of_strays])

    @cached_property
    def manners(self) -> tuple[str, ...]:
        """The broad class of each of the `classes`, such as `vowel` or `stop`; `other` unless it is ARPAbet or IPA."""
        phones = Counter(phone for phone in self.inventory.phones if phone != SILENCE)
        in_ipa = map(to_ipa, self.classes) if fits(phones, ENGLISH) else self.classes
        return tuple("silence" if phone == SILENCE else manner(phone) or "other" for phone in in_ipa)

    @property
    def description(self) -> str:
        phones = f"{len(self.inventory.phones)} phones"
        folding = f"folded to {len(self.classes)}" if self.is_folded else "not folded"
        silence = "each silence scored as a phone" if self.scores_silence else "silence removed from both sides"
        return f"{phones} {folding}, {silence}, repeats not merged"

    def scored_classes(self, phones: Ints) -> Ints:
        """The classes of the tokens in `phones` that are scored."""
        scored = phones != IGNORED
        if not self.scores_silence:
            scored &= phones != self.inventory.silence
        classes: Ints = self.class_of_phone[phones[scored].astype(np.intp)]
        return classes

    def edits(self, reference: Ints, hypothesis: Ints) -> Edits:
        return count_edits(self.scored_classes(reference), self.scored_classes(hypothesis))

    def errors(self, reference: Ints, hypothesis: Ints) -> int:
        return self.edits(reference, hypothesis).errors


def choose(name: str, inventory: Inventory) -> Protocol:
    """The protocol of that name for `inventory`. The English phones are folded to 39 classes."""
    if name not in PROTOCOLS:
        raise SettingError(f"There is no scoring protocol {name!r}. Choose one of: {', '.join(PROTOCOLS)}.")
    return Protocol(name, inventory, scores_silence=PROTOCOLS[name], is_folded=inventory == ENGLISH)
