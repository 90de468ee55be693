"""Phone inventories, and the English one that is used by default."""

from dataclasses import dataclass
from functools import cached_property

STATES_PER_PHONE = 3
SILENCE = "sil"
IGNORED = -1
"""In place of a phone or state index: noise or an unknown word, neither trained on nor scored."""


@dataclass(frozen=True)
class Inventory:
    """The phones of a corpus or model, `sil` among them. State `s` of phone `p` is class `3 p + s`."""

    phones: tuple[str, ...]

    @cached_property
    def index(self) -> dict[str, int]:
        return {phone: number for number, phone in enumerate(self.phones)}

    @property
    def silence(self) -> int:
        return self.index[SILENCE]

    @property
    def state_count(self) -> int:
        return STATES_PER_PHONE * len(self.phones)


ENGLISH = Inventory(
    tuple(
        "aa ae ah ao aw ax axr ay b ch d dh dx eh el en er ey f g hh ih iy jh k l m n ng ow oy p r s sh t th "  # noqa: SIM905
        "uh uw v w y z zh sil".split()
    )
)

LEE_HON_FOLD = {"ao": "aa", "ax": "ah", "axr": "er", "el": "l", "en": "n", "zh": "sh"}
"""Takes the 45 English phones to the 39 classes of Lee and Hon; the others stay as they are."""

ENGLISH_IPA = dict(
    zip(
        ENGLISH.phones,
        "ɑ æ ʌ ɔ aʊ ə ɚ aɪ b tʃ d ð ɾ ɛ l̩ n̩ ɝ eɪ f ɡ h ɪ i dʒ k l m n ŋ oʊ ɔɪ p ɹ s ʃ t θ ʊ u v w j z ʒ sil".split(),  # noqa: SIM905
        strict=True,
    )
)
