"""An encoder's matrix products in 8-bit integers, which x86 processors without bfloat16 multiply twice as fast.

Weights have a scale for each output, and inputs a scale and an offset for each row, so rows do not affect each other.
"""

from typing import Any

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import import_extra
from pipeline.features.config import ENCODER_SAMPLE_RATE

torch = import_extra("torch", "encoder", "An encoder")

type Tensor = Any

_LEAST_WEIGHTS = 256 * 256
"""A smaller product gains less than the rounding of its inputs costs."""
_MOST_ERROR = 0.04
_SMOOTHING = 0.4
_ROUNDER = 1.5 * 2**23
"""A float32 of this size is a whole number, with its lowest byte at the end of its bits."""


def has_integer_products() -> bool:
    """Whether oneDNN has fast kernels for this processor."""
    return bool(torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX"))


def probe() -> Floats:
    """Return a second of sound with the spread of speech: a pause, then vowels and hisses of many levels."""
    random, length = np.random.default_rng(0), ENCODER_SAMPLE_RATE // 10
    hertz, sounds = np.fft.rfftfreq(length, 1 / ENCODER_SAMPLE_RATE), []
    for kind in "..vhvvhvv.":
        source = random.normal(size=length) / 100
        if kind == "v":
            source[:: random.integers(70, 160)] += 1
        peaks = random.uniform(300, 900, (4, 1)) + 900 * np.arange(4)[:, None] + 3000 * (kind == "h")
        gains = (1 / (1 + ((hertz - peaks) / 80) ** 2) / np.arange(1, 5)[:, None]).sum(0)
        sounds.append(np.fft.irfft(np.fft.rfft(source) * gains) * {".": 0.3, "v": 1, "h": 3}[kind])
    return np.concatenate(sounds, dtype=np.float32)


class IntegerProduct:
    """Multiplies by `weight` (outputs, inputs) and adds `bias`.

    Its first inputs must be those of the `probe`. They show which units are far larger than the rest, and whether
    integers are close enough: if not, the product stays in float32.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self._weight, self._bias = weight, bias
        self._is_settled = weight.numel() < _LEAST_WEIGHTS

    def __call__(self, x: Tensor) -> Tensor:
        if self._weight is None:
            return self._in_integers(x)
        exact = torch.nn.functional.linear(x.contiguous(), self._weight, self._bias)
        if not self._is_settled:
            self._is_settled = True
            self._round_weights(x.flatten(0, 1))
            error = (self._in_integers(x) - exact).norm() / (exact - exact.mean(1, keepdim=True)).norm()
            if error < _MOST_ERROR:
                self._weight = None
        return exact

    def _round_weights(self, inputs: Tensor) -> None:
        # As in SmoothQuant, a unit's range is shared between the input and its weights. The probe is only a hint.
        sizes, reach = (each.square().mean(0).sqrt() for each in (inputs, self._weight))
        self._gains = ((reach + 0.01 * reach.mean()) / (sizes + 2 * sizes.mean())) ** _SMOOTHING
        weight = self._weight / self._gains
        # AVX2 adds each two neighbouring products in 16 bits, which must hold 255 times the sum of their weights.
        pairs = weight[:, :-1:2] + weight[:, 1::2]
        self._scales = (torch.maximum(weight.abs().amax(1), pairs.abs_().amax(1)) / 127).clamp(min=1e-20)
        weight = weight.div_(self._scales[:, None]).round_()
        self._constants = torch.stack([weight.sum(1) * self._scales, self._bias])
        self._packed = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)

    def _in_integers(self, x: Tensor) -> Tensor:
        rows = torch.mul(x, self._gains, out=x.new_empty(x.shape)).flatten(0, 1)
        lowest = rows.amin(1, keepdim=True)
        steps = ((rows.amax(1, keepdim=True) - lowest) / 254).clamp_(min=1e-20)
        # Zero must have a code of its own, or the many inputs near it would all be rounded the same way.
        offsets = (lowest / steps).floor_()
        codes = rows.mul_(1 / steps).add_(_ROUNDER - offsets).view(torch.int32).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        products.mul_(steps).addmm_(torch.cat([offsets * steps, torch.ones_like(steps)], 1), self._constants)
        return products.unflatten(0, x.shape[:2])
