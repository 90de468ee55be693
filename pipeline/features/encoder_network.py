"""The forward pass of wav2vec 2.0, HuBERT, WavLM and Whisper's encoder, over a padded batch.

Every convolution is a matrix product, and an utterance's rows do not depend on the rest of its batch. Products are
in the given type; the residual stream and its normalization stay in float32. With int8, so do
attention and the first convolution.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pipeline.base.arrays import Floats
from pipeline.base.errors import import_extra
from pipeline.features.config import ENCODER_SAMPLE_RATE
from pipeline.features.encoder_files import ACTIVATIONS, ROW_SAMPLES, EncoderConfig, Weights
from pipeline.features.encoder_integers import IntegerProduct, probe

torch = import_extra("torch", "encoder", "An encoder")
functional = torch.nn.functional

type Tensor = Any
type Step = Callable[[Tensor], Tensor]

_CONVOLVED_ROWS = {"cpu": 50, "cuda": 4096}
"""The samples are convolved in stretches, which fit a processor's cache and bound a GPU's memory."""
_POSITIONS_AT_ONCE = 4
_WHISPER_WINDOW, _WHISPER_RMS = 400, 0.06
_USUAL_EPSILON = 1e-5


class EncoderNetwork:
    """An encoder up to the last of `layers`, on a PyTorch `device`."""

    def __init__(self, config: EncoderConfig, weights: Weights, layers: Sequence[int], device: Any, dtype: Any) -> None:
        # cuDNN's attention builds a plan for each new shape, which takes longer than a batch does.
        torch.backends.cuda.enable_cudnn_sdp(False)
        in_integers, self._chosen = dtype == torch.int8, layers
        parts = _Parts(config, weights, device, torch.float32 if in_integers else dtype, in_integers)
        self._front = (_WhisperFront if config.is_whisper else _WaveformFront)(parts)
        self._distances = _DistanceBias(parts) if config.model_type == "wavlm" else None
        self._layers = [_Layer(parts, f"layers.{number}") for number in range(layers[-1])]
        if in_integers:
            samples = torch.tensor(probe())
            list(self(samples[None], [len(samples)]))

    def __call__(self, samples: Tensor, lengths: Sequence[int]) -> Iterator[Tensor]:
        """Yield the chosen layers (batch, rows, width) for `samples` (batch, 320 rows), which are 0 past `lengths`."""
        sample_counts = torch.tensor(lengths, device=samples.device)
        counts = (sample_counts + ROW_SAMPLES - 1) // ROW_SAMPLES
        x = self._front(_standardized(samples, sample_counts), counts)
        extra = x.shape[1] - samples.shape[1] // ROW_SAMPLES
        is_own = _is_before(counts + extra, x.shape[1])[:, None, None] if len(lengths) > 1 else None
        bias = self._distances(x.shape[1]) if self._distances else None
        for number, layer in enumerate(self._layers, 1):
            x = layer(x, is_own, bias)
            if number in self._chosen:
                yield x[:, extra:]


@dataclass
class _Parts:
    """Makes the steps of a network from its weights."""

    config: EncoderConfig
    weights: Weights
    device: Any
    dtype: Any
    in_integers: bool

    def take(self, name: str, *shape: int) -> Tensor:
        return self.weights.take(name, *shape).to(self.device)

    def affine(self, name: str, *shape: int, has_bias: bool = True) -> tuple[Tensor, Tensor]:
        """Return a weight and its bias. A convolution's weight is flattened to go with `_windows`."""
        weight = self.take(f"{name}.weight", *shape)
        bias = self.take(f"{name}.bias", shape[0]) if has_bias else weight.new_zeros(shape[0])
        return weight.transpose(1, 2).flatten(1) if len(shape) == 3 else weight, bias

    def product(self, weight: Tensor, bias: Tensor, activation: str = "") -> Step:
        """Return the step that multiplies by `weight` (outputs, inputs), adds `bias` and activates."""
        weight, bias, activate = weight.to(self.dtype), bias.to(self.dtype), _activation(activation)
        if self.in_integers:
            multiply = IntegerProduct(weight, bias)
            return lambda x: activate(multiply(x))
        return lambda x: activate(functional.linear(x.to(weight.dtype).contiguous(), weight, bias))

    def linear(self, name: str, *shape: int, activation: str = "") -> Step:
        return self.product(*self.affine(name, *shape), activation)

    def norm(self, name: str, width: int, epsilon: float = 0.0) -> Step:
        (weight, bias), epsilon = self.affine(name, width), epsilon or self.config.layer_norm_eps
        return lambda x: functional.layer_norm(x.float(), (width,), weight, bias, epsilon)


class _Layer:
    """A Transformer layer. It normalizes before each half where the encoder is "stable", and otherwise after."""

    def __init__(self, parts: _Parts, name: str) -> None:
        config, width, inner = parts.config, parts.config.hidden_size, parts.config.intermediate_size
        self._heads, self._is_stable = config.num_attention_heads, config.do_stable_layer_norm
        projections = [
            parts.affine(f"{name}.attention.{role}_proj", width, width, has_bias=role != "k" or not config.is_whisper)
            for role in "qkv"
        ]
        self._project = parts.product(*map(torch.cat, zip(*projections, strict=True)))
        self._mix = parts.linear(f"{name}.attention.out_proj", width, width)
        self._widen = parts.linear(
            f"{name}.feed_forward.intermediate_dense", inner, width, activation=config.hidden_act
        )
        self._narrow = parts.linear(f"{name}.feed_forward.output_dense", width, inner)
        self._norms = [parts.norm(f"{name}.{each}", width) for each in ("layer_norm", "final_layer_norm")]
        self._adapter: list[Step] = []
        if self._is_stable and (size := config.adapter_attn_dim):
            self._adapter = [
                parts.norm(f"{name}.adapter_layer.norm", width, _USUAL_EPSILON),
                parts.linear(f"{name}.adapter_layer.linear_1", size, width, activation="relu"),
                parts.linear(f"{name}.adapter_layer.linear_2", width, size),
            ]
        if config.model_type == "wavlm":
            self._gates = parts.affine(f"{name}.attention.gru_rel_pos_linear", 8, width // self._heads)
            self._gate_scale = parts.take(f"{name}.attention.gru_rel_pos_const", 1, self._heads, 1, 1)

    def __call__(self, x: Tensor, is_own: Tensor | None, bias: Tensor | None) -> Tensor:
        first, second = self._norms
        if not self._is_stable:
            x = first(x + self._attend(x, is_own, bias))
            return second(x + self._narrow(self._widen(x)))
        x = x + self._attend(first(x), is_own, bias)
        x = x + self._narrow(self._widen(second(x)))
        return x + _through(self._adapter, x) if self._adapter else x

    def _attend(self, x: Tensor, is_own: Tensor | None, bias: Tensor | None) -> Tensor:
        queries, keys, values = self._project(x).unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        mask = is_own
        if bias is not None:
            gates = functional.linear(x.unflatten(2, (self._heads, -1)).transpose(1, 2), *self._gates)
            update, reset = gates.unflatten(3, (2, 4)).sum(4).sigmoid().chunk(2, 3)
            mask = ((update * (reset * self._gate_scale - 1) + 2) * bias).to(queries.dtype)
            mask = mask if is_own is None else mask.masked_fill(~is_own, -math.inf)
        attended = functional.scaled_dot_product_attention(queries, keys, values, mask)
        return self._mix(attended.transpose(1, 2).flatten(2))


class _DistanceBias:
    """WavLM's bias (heads, rows, rows) of attention, by buckets of distance that widen logarithmically."""

    def __init__(self, parts: _Parts) -> None:
        config = self._config = parts.config
        name = "layers.0.attention.rel_attn_embed.weight"
        self._table = parts.take(name, config.num_buckets, config.num_attention_heads).T

    def __call__(self, count: int) -> Tensor:
        half, exact = self._config.num_buckets // 2, self._config.num_buckets // 4
        positions = torch.arange(count, device=self._table.device)
        ahead = positions - positions[:, None]
        share = (ahead.abs().clamp(min=exact) / exact).log() / math.log(self._config.max_bucket_distance / exact)
        far = (exact + share * (half - exact)).long().clamp(max=half - 1)
        return self._table[:, half * (ahead > 0) + torch.where(ahead.abs() < exact, ahead.abs(), far)].contiguous()


class _WaveformFront:
    """From samples to the first layer's input (batch, rows, width) in the wav2vec 2.0 family."""

    def __init__(self, parts: _Parts) -> None:
        config, self._dtype = parts.config, parts.dtype
        self._shapes = list(zip(config.conv_kernel, config.conv_stride, strict=True))
        steps = np.cumprod([1, *config.conv_stride[:-1]])
        self._excess = int(1 + steps @ (np.array(config.conv_kernel) - 1)) - ROW_SAMPLES
        self._convolutions: list[list[Step]] = []
        self._group_norm, activation, inputs = None, config.feat_extract_activation, 1
        for number, (channels, kernel) in enumerate(zip(config.conv_dim, config.conv_kernel, strict=True)):
            name, has_norm = f"feature_extractor.conv_layers.{number}", config.feat_extract_norm == "layer"
            affine = parts.affine(f"{name}.conv", channels, inputs, kernel, has_bias=config.conv_bias)
            rest = [parts.norm(f"{name}.layer_norm", channels, _USUAL_EPSILON)] if has_norm else []
            rest.append(_activation(activation))
            if number == 0:
                self._first, self._after_first = affine, rest
                self._group_norm = None if has_norm else parts.affine(f"{name}.layer_norm", channels)
            else:
                self._convolutions.append(
                    [parts.product(*affine), *rest] if has_norm else [parts.product(*affine, activation)]
                )
            inputs = channels
        self._project = [parts.norm("feature_projection.layer_norm", inputs)] if config.feat_proj_layer_norm else []
        self._project.append(parts.linear("feature_projection.projection", config.hidden_size, inputs))
        self._positions = _PositionalConvolution(parts)
        self._last = [] if config.do_stable_layer_norm else [parts.norm("layer_norm", config.hidden_size)]

    def __call__(self, samples: Tensor, counts: Tensor) -> Tensor:
        # The padding centres each row's window on its 20 ms.
        padded = functional.pad(samples, (self._excess // 2, self._excess - self._excess // 2))
        weights, padded = self._first_weights(padded, counts), padded[..., None]
        # Quiet bands would drown in the rounding of samples to bfloat16, so what it drops goes in as more inputs.
        weight, weight_rest = _rounded(weights, self._dtype)
        weights = torch.cat([weight, weight_rest, weight[:, :-1]], 1)
        rounded, rest = _rounded(padded, self._dtype)
        size = max(_CONVOLVED_ROWS.get(samples.device.type, samples.numel()) // len(samples), 1) * ROW_SAMPLES
        stretches = []
        for start in range(0, samples.shape[1], size):
            x, x_rest = (
                _windows(each[:, start : start + size + self._excess], *self._shapes[0]) for each in (rounded, rest)
            )
            x = functional.pad(x, (0, 1), value=1.0)
            x = _through(self._after_first, torch.cat([x, x, x_rest], 2) @ weights)
            for shape, steps in zip(self._shapes[1:], self._convolutions, strict=True):
                x = _through(steps, _windows(x.to(self._dtype), *shape))
            stretches.append(x)
        x = _through(self._project, torch.cat(stretches, 1)).float()
        return _through(self._last, x + self._positions(x, counts))

    def _first_weights(self, padded: Tensor, counts: Tensor) -> Tensor:
        """Return the first convolution (batch, kernel + 1, channels), with its bias last.

        A group norm standardizes each channel over the utterance. The moments of the windows give its statistics in
        advance, so it is folded in.
        """
        weight, bias = self._first
        if not self._group_norm:
            return torch.cat([weight.T, bias[None]]).expand(len(padded), -1, -1)
        (kernel, stride), (gain, shift), weight = self._shapes[0], self._group_norm, weight.T.double()
        counts, windows = (counts * ROW_SAMPLES + self._excess - kernel) // stride + 1, padded.unfold(1, kernel, stride)
        windows = (windows * _is_before(counts, windows.shape[1])[..., None]).double()
        # Many short products share a GPU better than one long one.
        blocks = functional.pad(windows, (0, 0, 0, -windows.shape[1] % 256)).unflatten(1, (-1, 256))
        means = blocks.sum(2).sum(1, keepdim=True) / counts[:, None, None]
        covariances = (blocks.mT @ blocks).sum(1) / counts[:, None, None] - means.mT * means
        weight = weight * gain * (((covariances @ weight) * weight).sum(1, keepdim=True) + _USUAL_EPSILON).rsqrt()
        return torch.cat([weight, shift - means @ weight], 1).float()


class _PositionalConvolution:
    """The wide, grouped convolution that gives wav2vec 2.0 its sense of position.

    A group's product makes several neighbouring rows from one window, so that far fewer windows are copied.
    """

    def __init__(self, parts: _Parts) -> None:
        config, name, self._dtype = parts.config, "pos_conv_embed.conv", parts.dtype
        width, groups, kernel = config.hidden_size, config.num_conv_pos_embedding_groups, config.num_conv_pos_embeddings
        self._kernel, self._batch_norm, shape = kernel, [], (width, width // groups, kernel)
        if config.conv_pos_batch_norm:
            statistics = ("running_mean", "running_var", "weight", "bias")
            self._batch_norm = [parts.take(f"pos_conv_embed.batch_norm.{each}", width) for each in statistics]
            weight = parts.take(f"{name}.weight", *shape)
        else:
            weight = parts.take(f"{name}.weight_v", *shape)
            weight *= parts.take(f"{name}.weight_g", 1, 1, kernel) / weight.square().sum((0, 1), keepdim=True).sqrt()
        self._groups, many = [], _POSITIONS_AT_ONCE
        for own, bias in zip(weight.mT.chunk(groups), parts.take(f"{name}.bias", width).chunk(groups), strict=True):
            shifted = torch.cat([functional.pad(own, (0, 0, shift, many - shift)).flatten(1) for shift in range(many)])
            self._groups.append(parts.product(shifted, bias.repeat(many), config.feat_extract_activation))

    def __call__(self, x: Tensor, counts: Tensor) -> Tensor:
        count, many, kernel = x.shape[1], _POSITIONS_AT_ONCE, self._kernel
        if self._batch_norm:
            x = functional.batch_norm(x.mT, *self._batch_norm).mT
        x = (x * _is_before(counts, count)[..., None]).to(self._dtype)
        x = functional.pad(x, (0, 0, kernel // 2, kernel - kernel // 2 + -count % many))
        outputs = [
            group(_windows(own, kernel + many, many)).unflatten(2, (many, -1))
            for group, own in zip(self._groups, x.chunk(len(self._groups), 2), strict=True)
        ]
        return torch.cat(outputs, 3).flatten(1, 2)[:, :count]


class _WhisperFront:
    """From samples to Whisper's first layer's input, without its padding to 30 s.

    Half a row of padding centres all rows but an extra first one.
    """

    def __init__(self, parts: _Parts) -> None:
        config, width = parts.config, parts.config.hidden_size
        self._filters = torch.tensor(_slaney_filters(config.num_mel_bins), device=parts.device)
        self._first = parts.linear("conv1", width, config.num_mel_bins, 3, activation="gelu")
        self._second = parts.linear("conv2", width, width, 3, activation="gelu")
        self._positions = parts.take("embed_positions.weight", config.max_source_positions, width)

    def __call__(self, samples: Tensor, counts: Tensor) -> Tensor:
        hop, window = ROW_SAMPLES // 2, torch.hann_window(_WHISPER_WINDOW, device=samples.device)
        padded = functional.pad(_WHISPER_RMS * samples, (hop, 0))
        spectra = torch.stft(padded, _WHISPER_WINDOW, hop, window=window, pad_mode="constant", return_complex=True)
        is_own = _is_before(2 * counts + 2, spectra.shape[2])[..., None]
        bels = (spectra.abs().square().mT @ self._filters * is_own).clamp(min=1e-10).log10()
        x = (bels.maximum(bels.amax((1, 2), keepdim=True) - 8) + 4) / 4
        for convolution, stride in ((self._first, 1), (self._second, 2)):
            x = convolution(_windows(functional.pad(x * is_own, (0, 0, 1, 1)), 3, stride))
        return x + self._positions[: x.shape[1]]


def _slaney_filters(bands: int) -> Floats:
    """Whisper's triangles (bins, bands) of equal area, on a Mel scale that is linear up to 1 kHz."""
    hertz, per_mel = np.fft.rfftfreq(_WHISPER_WINDOW, 1 / ENCODER_SAMPLE_RATE), np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(hertz[-1] / 1000) / per_mel, bands + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * per_mel))
    triples = np.lib.stride_tricks.sliding_window_view(corners, 3)
    return np.stack([np.interp(hertz, each, [0, 2 / np.ptp(each), 0]) for each in triples], 1).astype(np.float32)


def _standardized(samples: Tensor, lengths: Tensor) -> Tensor:
    centred = (samples - samples.sum(1, keepdim=True) / lengths[:, None]) * _is_before(lengths, samples.shape[1])
    return centred / (centred.square().sum(1, keepdim=True) / lengths[:, None]).sqrt().clamp(min=1e-9)


def _is_before(ends: Tensor, count: int) -> Tensor:
    """(batch, count): whether each position is the utterance's own, and not padding."""
    return torch.arange(count, device=ends.device) < ends[:, None]


def _windows(x: Tensor, kernel: int, stride: int) -> Tensor:
    """View `x` (batch, time, channels) as windows (batch, windows, kernel * channels)."""
    return x.flatten(1).unfold(1, kernel * x.shape[2], stride * x.shape[2])


def _rounded(x: Tensor, dtype: Any) -> tuple[Tensor, Tensor]:
    """Return `x` in that type, and what the rounding left over."""
    rounded = x.to(dtype)
    return rounded, (x - rounded).to(dtype)


def _activation(name: str) -> Step:
    if not name:
        return lambda x: x
    kind = ACTIVATIONS[name]
    return partial(functional.gelu, approximate="tanh") if kind == "gelu_tanh" else getattr(functional, kind)


def _through(steps: Sequence[Step], x: Tensor) -> Tensor:
    for step in steps:
        x = step(x)
    return x
