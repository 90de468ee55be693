import random
import sys

import pytest

from pipeline.base.errors import SettingError
from pipeline.datasets import espeak
from pipeline.datasets.espeak import Voice
from pipeline.datasets.synthetic import VARIANTS, choose_voices

VOICE = Voice("en-us", "m1", words_per_minute=175, pitch=50)


def test_words_that_espeak_would_join_stay_apart():
    [speech] = espeak.speak(VOICE, ["Top of the hill."], seed=0)
    assert [phoneme.symbol for phoneme in speech.phonemes if phoneme.word == 2] == ["ð", "ə"]


def test_every_listed_voice_exists_and_has_silent_closures_and_no_clipping():
    for voice in choose_voices("english", len(VARIANTS), random.Random(0)):
        [speech] = espeak.speak(voice, ["Happy."], seed=0)
        [burst] = [phoneme.onset for phoneme in speech.phonemes if phoneme.symbol == "p"]
        assert not speech.samples[burst - 500 : burst].any(), voice
        assert 0.01 < abs(speech.samples).max() < 0.99, voice


@pytest.mark.parametrize("voice", [VOICE._replace(variant="nobody"), VOICE._replace(language="zzz")])
def test_an_unknown_voice_is_refused(voice):
    with pytest.raises(SettingError, match="no voice"):
        espeak.speak(voice, ["Hello."], seed=0)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "espeakng_loader", None)
    espeak.espeak_library.cache_clear()
    with pytest.raises(SettingError, match=r'pip install "\.\[demo\]"'):
        espeak.speak(VOICE, ["Hello."], seed=0)
