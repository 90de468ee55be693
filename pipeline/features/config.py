"""The settings of the front end, which every store and model carries."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.base.arrays import HOST, Device, Floats
from pipeline.base.errors import SettingError

MAX_BANDS = 80
MAX_CONTEXT = 201
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 4000, 48000
ENCODER_SAMPLE_RATE = 16000

OPTIONS = ("sample_rate", "bands", "low_hz", "high_hz")
"""The settings that `prepare` and `run` take as options. `context` and `bases` are recipe settings."""
_AFTER_THE_STORE = ("mean_reach_s", "context", "bases")


@dataclass(frozen=True)
class FeatureSource:
    """Features that the network takes in place of log-Mel frames: a pretrained encoder's, or the user's own.

    Two sources are equal if one model serves both, wherever their files lie.

    Attributes:
        width: The number of features in a row.
        frames_per_row: How many log-Mel frames a row stands for.
        encoder: The encoder's name or folder; empty for the user's own features.
        layers: The encoder's layers that are joined in a row, from 1.
        sha256: The hash of the encoder's weights.
        device: Where the encoder runs. This and what follows serve one command, and are not stored.
        path: Where the user's features are.
        step_ms: The time between the rows in those files.

    >>> print(FeatureSource(39, 1))
    39 features every frame
    """

    width: int
    frames_per_row: int
    encoder: str = field(default="", compare=False)
    layers: tuple[int, ...] = ()
    sha256: str = ""
    device: Device = field(default=HOST, compare=False)
    path: Path | None = field(default=None, compare=False)
    step_ms: float = field(default=0.0, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "layers", tuple(self.layers))
        is_counted = all(isinstance(each, int) and each > 0 for each in (self.width, self.frames_per_row, *self.layers))
        if not (is_counted and isinstance(self.encoder, str) and bool(self.encoder) == bool(self.layers)):
            raise SettingError("The description of the features is damaged.")

    def __str__(self) -> str:
        if self.encoder:
            return f"layers {','.join(map(str, self.layers))} of {self.encoder}"
        return f"{self.width} features every {'frame' if self.frames_per_row == 1 else f'{self.frames_per_row} frames'}"

    @property
    def dtype(self) -> str:
        """An encoder's features are kept as bytes, and the user's as they are."""
        return "u1" if self.encoder else "<f4"

    def row_count(self, frame_count: int) -> int:
        """Return how many rows go with that many log-Mel frames."""
        return -(-frame_count // self.frames_per_row)

    def options(self) -> str:
        """Return the options of `prepare` that give these features."""
        if self.encoder:
            return f"--encoder {self.encoder} --encoder-layers {','.join(map(str, self.layers))}"
        return f"--features ({self})"


_STORED_OF_SOURCE = ("width", "frames_per_row", "encoder", "layers", "sha256")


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
        source: The features that take the place of the log-Mel frames in that context, if any do.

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
    source: FeatureSource | None = None

    def __post_init__(self) -> None:
        for name, value in self._numbers().items():
            kind = type(getattr(FrontEndConfig, name))
            if not isinstance(value, int | float | np.number) or not 0 <= value < 1e6 or kind(value) != value:
                raise SettingError(f"{_typed(name)} takes a {'whole ' * (kind is int)}number from 0, not {value!r}.")
            object.__setattr__(self, name, kind(value))
        object.__setattr__(self, "high_hz", self.high_hz or self.sample_rate / 2)
        if problem := self._problem():
            raise SettingError(problem)

    def _numbers(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "source"}

    def to_json(self) -> dict[str, Any]:
        """Return the settings as stores and models keep them."""
        source = self.source and {"source": {name: getattr(self.source, name) for name in _STORED_OF_SOURCE}}
        return self._numbers() | (source or {})

    @classmethod
    def of_json(cls, settings: Mapping[str, Any]) -> FrontEndConfig:
        """Read what `to_json` gave. A setting that is missing has its default."""
        source = settings.get("source")
        return cls(**{**settings, "source": source and FeatureSource(*(source[name] for name in _STORED_OF_SOURCE))})

    def _problem(self) -> str | None:
        rate, nyquist = self.sample_rate, self.sample_rate / 2
        if self.source and self.source.encoder and (rate, self.step_ms) != (ENCODER_SAMPLE_RATE, 10):
            return f"An encoder hears {ENCODER_SAMPLE_RATE} Hz, so --sample-rate cannot be {rate}; audio is resampled."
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

    def changed(self, **settings: Any) -> FrontEndConfig:
        """Return a copy with the `settings` that are not None. A new rate takes the top band up to half of itself."""
        given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
        has_new_rate = given.get("sample_rate", self.sample_rate) != self.sample_rate
        if has_new_rate:
            given.setdefault("high_hz", 0)
        return replace(self, **given)

    def on(self, device: Device) -> FrontEndConfig:
        """Return the same settings, with any encoder running on `device`."""
        return replace(self, source=replace(self.source, device=device)) if self.source else self

    def log_mel_only(self) -> FrontEndConfig:
        """Return the front end that takes the log-Mel frames themselves, with the published context."""
        usual = DEFAULT_FRONT_END
        return replace(self, source=None, context=usual.context, bases=usual.bases) if self.source else self

    def frame_settings(self) -> dict[str, float]:
        """Return the settings that the log-Mel frames depend on. A store serves every model that shares them."""
        return {name: value for name, value in self._numbers().items() if name not in _AFTER_THE_STORE}

    def options_unlike(self, other: FrontEndConfig) -> str:
        """Return the frame settings that differ from those of `other`, as they are typed; empty if none does.

        >>> FrontEndConfig(bands=23, low_hz=64).options_unlike(FrontEndConfig())
        '--bands 23 --low-hz 64'
        """
        theirs = other.frame_settings()
        unlike = [f"{_typed(name)} {own:g}" for name, own in self.frame_settings().items() if own != theirs[name]]
        if self.source != other.source:
            unlike.append(self.source.options() if self.source else "neither --encoder nor --features")
            if self.source and other.source and self.source.options() == other.source.options():
                unlike.append(f"(weights with the hash {self.source.sha256[:12]})")
        return " ".join(unlike)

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
        return self.bases * (self.source.width if self.source else self.bands)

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
