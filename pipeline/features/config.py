"""The settings of the front end, which every store and model carries."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import SettingError

MAX_BANDS = 80
MAX_CONTEXT = 201
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4000, 48000

OPTIONS = ("sample_rate", "bands", "low_hz", "high_hz")
"""The settings that `prepare` and `run` take as options. `context` and `bases` are recipe settings."""
_AFTER_THE_STORE = ("mean_reach_s", "context", "bases")


@dataclass(frozen=True)
class FrontEndConfig:
    """How samples become log-Mel frames, and those the network's inputs. The defaults are the published system's.

    Attributes:
        sample_rate: Audio is resampled to this rate, in Hz.
        window_ms: The length of the Hamming window.
        step_ms: The time from one frame to the next, which must be a whole number of samples.
        bands: The number of triangular filters, evenly spaced on the HTK Mel scale.
        low_hz: The lower edge of the first filter.
        high_hz: The upper edge of the last filter; 0 stands for half the sample rate.
        level_reach_s: A frame is measured against the level of the speech within this time.
        floor_db: How far below that level a band is floored.
        mean_reach_s: The mean spectrum of the speech within this time is subtracted.
        context: The number of frames in one input of the network; it is odd.
        bases: The number of DCT bases over those frames.

    >>> thesis = FrontEndConfig(bands=23)
    >>> thesis.inputs, thesis.window, thesis.step
    (368, 400, 160)
    >>> thesis.changed(sample_rate=8000).high_hz
    4000.0
    """

    sample_rate: int = 16000
    window_ms: float = 25.0
    step_ms: float = 10.0
    bands: int = 40
    low_hz: float = 0.0
    high_hz: float = 0.0
    level_reach_s: float = 15.0
    floor_db: float = 55.0
    mean_reach_s: float = 15.0
    context: int = 31
    bases: int = 16

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            kind = type(getattr(FrontEndConfig, name))
            if not isinstance(value, int | float | np.number) or not 0 <= value < 1e6 or kind(value) != value:
                raise SettingError(f"{_typed(name)} takes a {'whole ' * (kind is int)}number from 0, not {value!r}.")
            object.__setattr__(self, name, kind(value))
        object.__setattr__(self, "high_hz", self.high_hz or self.sample_rate / 2)
        if problem := self._problem():
            raise SettingError(problem)

    def _problem(self) -> str | None:
        rate, nyquist = self.sample_rate, self.sample_rate / 2
        if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
            return f"--sample-rate must be from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz, not {rate}."
        if not 1 <= self.step_ms <= self.window_ms <= 100:
            return f"A window of {self.window_ms:g} ms every {self.step_ms:g} ms is outside 1 to 100 ms, or has gaps."
        if rate * self.step_ms % 1000:
            return (
                f"--sample-rate {rate} gives no whole number of samples in a frame of {self.step_ms:g} ms. "
                f"Take {round(rate, -3)}; audio of any rate is resampled to it."
            )
        if not 1 <= self.bands <= MAX_BANDS:
            return f"--bands must be from 1 to {MAX_BANDS}, not {self.bands}."
        if self.high_hz > nyquist:
            return f"--high-hz {self.high_hz:g} is above half of --sample-rate {rate}, which is {nyquist:g} Hz."
        if self.low_hz >= self.high_hz:
            return f"--low-hz {self.low_hz:g} must be below --high-hz {self.high_hz:g}."
        if (narrowest := self.corners_hz[2] - self.corners_hz[0]) <= (bin_hz := rate / self.fft_size):
            return (
                f"{self.bands} bands from {self.low_hz:g} to {self.high_hz:g} Hz are too many: the lowest is "
                f"{narrowest:.0f} Hz wide, and the spectrum has a value only every {bin_hz:.0f} Hz. Lower --bands."
            )
        if self.context % 2 == 0 or self.context > MAX_CONTEXT:
            return f"context must be an odd number of frames up to {MAX_CONTEXT}, not {self.context}."
        if not 1 <= self.bases <= self.context:
            return f"bases must be from 1 to the context of {self.context} frames, not {self.bases}."
        return None

    def changed(self, **settings: Any) -> "FrontEndConfig":
        """Return a copy with the `settings` that are not None. A new rate takes the top band up to half of itself."""
        given = {name: value for name, value in settings.items() if value is not None}
        has_new_rate = given.get("sample_rate", self.sample_rate) != self.sample_rate
        return replace(self, **({"high_hz": 0} if has_new_rate else {}) | given)

    def frame_settings(self) -> dict[str, float]:
        """Return the settings that the log-Mel frames depend on. A store serves every model that shares them."""
        return {name: value for name, value in asdict(self).items() if name not in _AFTER_THE_STORE}

    def options_unlike(self, other: "FrontEndConfig") -> str:
        """Return the frame settings that differ from those of `other`, as they are typed; empty if none does.

        >>> FrontEndConfig(bands=23, low_hz=64).options_unlike(FrontEndConfig())
        '--bands 23 --low-hz 64'
        """
        theirs = other.frame_settings()
        return " ".join(f"{_typed(name)} {own:g}" for name, own in self.frame_settings().items() if own != theirs[name])

    @property
    def frames_per_second(self) -> float:
        return 1000 / self.step_ms

    @property
    def step(self) -> int:
        """The samples from one frame to the next."""
        return round(self.sample_rate * self.step_ms / 1000)

    @property
    def lead(self) -> int:
        """The samples by which a window passes each end of its frame."""
        return round(self.sample_rate * (self.window_ms - self.step_ms) / 2000)

    @property
    def window(self) -> int:
        """The samples in a window."""
        return self.step + 2 * self.lead

    @property
    def fft_size(self) -> int:
        return 1 << (self.window - 1).bit_length()

    @property
    def inputs(self) -> int:
        """The number of features that the network takes."""
        return self.bases * self.bands

    @property
    def corners_hz(self) -> Floats:
        """The `bands + 2` frequencies at which the filters start, peak and end."""
        lowest, highest = np.log1p(np.array([self.low_hz, self.high_hz]) / 700)
        corners: Floats = 700 * np.expm1(np.linspace(lowest, highest, self.bands + 2))
        return corners

    @property
    def centres_hz(self) -> Floats:
        return self.corners_hz[1:-1]


def _typed(setting: str) -> str:
    return f"--{setting.replace('_', '-')}" if setting in OPTIONS else setting


DEFAULT_FRONT_END = FrontEndConfig()
