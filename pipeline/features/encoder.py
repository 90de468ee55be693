"""Layers of a pretrained speech encoder as features: the wav2vec 2.0 family and Whisper, through `transformers`.

Row `r` stands for [20 r, 20 r + 20) ms. Only `config.json` and safetensors files are read, and the network is built
from classes that `transformers` itself ships, so an encoder cannot bring code along.
"""

import hashlib
import json
import logging
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from pipeline.base.arrays import HOST, Bytes, Device, Floats
from pipeline.base.errors import DownloadError, FormatError, SettingError, import_extra
from pipeline.base.messages import SILENT, Progress, some
from pipeline.features.config import ENCODER_SAMPLE_RATE, FeatureSource

FOLDERS_VARIABLE = "PHONEPIPE_ENCODERS"

_FAMILIES = {"wav2vec2": "Wav2Vec2", "hubert": "Hubert", "wavlm": "WavLM", "whisper": "Whisper"}
_CONFIG, _WEIGHTS, _SHARD_INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")
_OLD_WEIGHT_NAMES = {"parametrizations.weight.original0": "weight_g", "parametrizations.weight.original1": "weight_v"}

ROW_SAMPLES = 320
_PIECE_ROWS, _MARGIN_ROWS = 1000, 75
"""A long recording is heard 20 s at a time, with 1.5 s more on each side. Whisper can take 30 s."""
_CACHED_ROWS = 50
_WHISPER_WINDOW, _WHISPER_RMS = 400, 0.06
_CODES_PER_UNIT = 24
"""Bytes then reach 100 times a row's mean magnitude, in steps of 4% of it or of the value."""

_LOADING = threading.Lock()


def choose_encoder(name: str, layers: Sequence[int] | None = None, progress: Progress = SILENT) -> FeatureSource:
    """Fetch an encoder if need be, and describe the features that it gives.

    Args:
        name: A folder, or `owner/model` on the Hugging Face Hub, which may end in `@revision`.
        layers: The Transformer layers to join, from 1. By default, two from the upper middle, which know phones best.
        progress: Is told of a download.

    Returns:
        The description that stores and models keep, with the hash of the weights.
    """
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    folder = _folder_of(name, progress)
    config = _read_config(folder)
    depth = config.num_hidden_layers
    if not layers:
        lower, upper = (round(depth * twelfths / 12) for twelfths in ((8, 10) if _is_whisper(config) else (7, 9)))
        layers = [max(min(lower, upper - 1), 1), upper]
    chosen = tuple(sorted(set(layers)))
    if not 1 <= chosen[0] <= chosen[-1] <= depth:
        raise SettingError(
            f"{name} has the layers 1 to {depth}, so --encoder-layers cannot be {some(map(str, layers))}."
        )
    return FeatureSource(len(chosen) * config.hidden_size, 2, name, chosen, _loaded(folder, chosen, HOST).sha256)


def load_encoder(source: FeatureSource, progress: Progress = SILENT) -> "Encoder":
    """Return the encoder that a store or model names, fetched if need be. Raises FormatError if its weights differ."""
    if not source.encoder:
        raise SettingError(
            f"This model was trained on your own features ({source}), which phonepipe cannot compute from audio. "
            "It can be scored on, or adapted to, speech that is prepared with --features."
        )
    with _LOADING:
        folder = _folder_of(source.encoder, progress)
        encoder = _loaded(folder, source.layers, source.device)
    if encoder.sha256 != source.sha256:
        raise FormatError(
            f"The weights in {folder} have the hash {encoder.sha256[:12]}, but the model or store was made with "
            f"{source.encoder} when they had {source.sha256[:12]}. Put that version in a folder named "
            f"{_short_name(source.encoder)}, and set {FOLDERS_VARIABLE} to the folder above it."
        )
    return encoder


class Encoder:
    """A frozen encoder, cut off after the last of the chosen `layers`. Threads may share it.

    `sha256` is a hash of the weights in use. It does not depend on their names, or on how files divide them.
    """

    def __init__(self, folder: Path, layers: tuple[int, ...], device: Device) -> None:
        self._torch = torch = import_extra("torch", "encoder", "An encoder")
        self._config = config = _read_config(folder)
        self._device, self._threads, self._outputs = (
            device.of_torch or "cpu",
            torch.get_num_threads(),
            threading.local(),
        )
        config.num_hidden_layers = layers[-1]
        with _naming_bad_config(folder), torch.device("meta"):
            self._network, stack = _bare_network(config)
        weights = _read_weights(folder, self._network.state_dict())
        digests = sorted(hashlib.sha256(tensor.numpy().data).digest() for tensor in weights.values())
        self.sha256 = hashlib.sha256(b"".join(digests)).hexdigest()
        self._network.load_state_dict(weights, assign=True)
        self._network.eval().requires_grad_(False).to(self._device)
        if not _is_whisper(config):
            convolutions = self._network.feature_extractor.conv_layers
            self._kernels = [layer.conv.weight.transpose(1, 2).flatten(1).contiguous() for layer in convolutions]
            torch.nn.utils.parametrize.remove_parametrizations(self._network.encoder.pos_conv_embed.conv, "weight")
        for layer in layers:
            stack[layer - 1].register_forward_hook(self._keep_output)

    def _keep_output(self, _layer: object, _inputs: object, output: Any) -> None:
        self._outputs.layers.append((output[0] if isinstance(output, tuple) else output)[0])

    def rows(self, blocks: Iterable[Floats]) -> Iterator[Bytes]:
        """Yield the features of a recording at 16 kHz, in pieces (rows, width), with a row for each 20 ms begun."""
        core, margin = _PIECE_ROWS * ROW_SAMPLES, _MARGIN_ROWS * ROW_SAMPLES
        pending: Floats = np.empty(0, np.float32)
        lead = 0
        for block in blocks:
            pending = np.append(pending, block) if len(pending) else block
            while len(pending) > lead + core + 2 * margin:
                yield self._encode(pending[: lead + core + margin])[lead // ROW_SAMPLES :][:_PIECE_ROWS]
                pending, lead = pending[lead + core - margin :], margin
        if len(pending):
            yield self._encode(pending)[lead // ROW_SAMPLES :]

    def _encode(self, samples: Floats) -> Bytes:
        torch, count = self._torch, -(-len(samples) // ROW_SAMPLES)
        samples = samples - samples.mean()
        samples = np.pad(samples / max(samples.std(), 1e-9), (0, -len(samples) % ROW_SAMPLES))
        with self._own_share_of_cores(), torch.inference_mode():
            self._outputs.layers = []
            waveform = torch.tensor(samples, dtype=torch.float32, device=self._device)
            (self._run_whisper if _is_whisper(self._config) else self._run_wav2vec)(waveform)
            codes: Bytes = torch.cat([_as_bytes(layer[-count:]) for layer in self._outputs.layers], 1).cpu().numpy()
        return codes

    @contextmanager
    def _own_share_of_cores(self) -> Iterator[None]:
        """Keep PyTorch to one core, unless this is the main thread. The others belong to a pool with one per core."""
        before = self._torch.get_num_threads()
        is_main = threading.current_thread() is threading.main_thread()
        self._torch.set_num_threads(before if is_main else 1)
        try:
            yield
        finally:
            # A new thread starts from the count that any other has set last, which may be that 1.
            self._torch.set_num_threads(before if is_main else self._threads)

    def _run_wav2vec(self, waveform: Any) -> None:
        """The padding centres each row's window on its 20 ms."""
        network, steps = self._network, np.cumprod([1, *self._config.conv_stride[:-1]])
        excess = int(1 + steps @ (np.array(self._config.conv_kernel) - 1)) - ROW_SAMPLES
        padded = self._torch.nn.functional.pad(waveform, (excess // 2, excess - excess // 2))
        x = network.feature_projection(self._convolved(padded, excess)[None])
        network.encoder(x[0] if isinstance(x, tuple) else x)

    def _convolved(self, waveform: Any, excess: int) -> Any:
        """Return the output (rows, channels) of the convolutions over the samples.

        As matrix products over pieces that fit the processor's cache, they take far less time and memory.
        """
        torch, layers = self._torch, self._network.feature_extractor.conv_layers
        weights, biases = list(self._kernels), [layer.conv.bias for layer in layers]
        if isinstance(norm := layers[0].layer_norm, torch.nn.GroupNorm):
            # It standardizes each channel over time. The windows' covariances give its statistics in advance.
            windows = waveform.unfold(0, *layers[0].conv.kernel_size, *layers[0].conv.stride).double()
            variances = ((weights[0].double() @ windows.T.cov(correction=0)) * weights[0]).sum(1).float()
            weights[0] = weights[0] * (norm.weight * (variances + norm.eps).rsqrt())[:, None]
            biases[0] = norm.bias - weights[0] @ windows.mean(0).float()
        size, pieces = len(waveform) if waveform.is_cuda else _CACHED_ROWS * ROW_SAMPLES, []
        for start in range(0, len(waveform) - excess, size):
            x = waveform[start : start + size + excess, None]
            for layer, weight, bias in zip(layers, weights, biases, strict=True):
                windows = x.reshape(-1).unfold(0, weight.shape[1], layer.conv.stride[0] * x.shape[1])
                x = torch.nn.functional.linear(windows.contiguous(), weight, bias)
                x = layer.activation(layer.layer_norm(x) if self._config.feat_extract_norm == "layer" else x)
            pieces.append(x)
        return torch.cat(pieces)

    def _run_whisper(self, waveform: Any) -> None:
        """Whisper's own `forward` insists on 30 s. Half a row of padding centres all rows but an extra first one."""
        torch, network, hop = self._torch, self._network, ROW_SAMPLES // 2
        padded = torch.nn.functional.pad(_WHISPER_RMS * waveform, (hop, 0))
        window = torch.hann_window(_WHISPER_WINDOW, device=self._device)
        power = torch.stft(padded, _WHISPER_WINDOW, hop, window=window, pad_mode="constant", return_complex=True).abs()
        filters = torch.tensor(_whisper_filters(self._config.num_mel_bins), device=self._device)
        bels = (filters @ power**2).clamp(min=1e-10).log10()
        x = (bels.maximum(bels.max() - 8)[None] + 4) / 4
        x = torch.nn.functional.gelu(network.conv2(torch.nn.functional.gelu(network.conv1(x)))).transpose(1, 2)
        x = x + network.embed_positions.weight[: x.shape[1]]
        for layer in network.layers:
            x = layer(x, None)
            x = x[0] if isinstance(x, tuple) else x


def _as_bytes(layer: Any) -> Any:
    """Scale each row by its mean magnitude, and compress it, as a few units are far larger than the others."""
    compressed = (layer / layer.abs().mean(1, keepdim=True).clamp(min=1e-9)).asinh()
    return (128 + _CODES_PER_UNIT * compressed).round().clamp(0, 255).byte()


@lru_cache(maxsize=2)
def _whisper_filters(bands: int) -> Floats:
    return np.asarray(_transformers().WhisperFeatureExtractor(feature_size=bands).mel_filters.T, np.float32)


def _is_whisper(config: Any) -> bool:
    return bool(config.model_type == "whisper")


def _transformers() -> Any:
    return import_extra("transformers", "encoder", "An encoder")


def _loaded(folder: Path, layers: tuple[int, ...], device: Device) -> Encoder:
    files = [(file.name, file.stat().st_mtime_ns) for file in (folder / _CONFIG, *_weight_files(folder))]
    return _kept(folder, layers, device, tuple(files))


@lru_cache(maxsize=2)
def _kept(folder: Path, layers: tuple[int, ...], device: Device, _files: object) -> Encoder:
    return Encoder(folder, layers, device)


@contextmanager
def _naming_bad_config(folder: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, SettingError):
        raise
    except Exception as error:  # Each release of transformers has its own errors for a bad value.
        raise FormatError(f"{folder / _CONFIG} does not describe an encoder: {error}") from None


def _read_config(folder: Path) -> Any:
    transformers = _transformers()
    with _naming_bad_config(folder):
        settings = json.loads((folder / _CONFIG).read_bytes())
        if (kind := settings.get("model_type")) not in _FAMILIES:
            raise SettingError(f"{folder} holds a model of the type {kind}. An encoder is one of: {some(_FAMILIES)}.")
        family = getattr(transformers, f"{_FAMILIES[kind]}Config")
        # Other keys may name code to fetch, such as an attention kernel.
        known = family().to_dict().keys() - transformers.PreTrainedConfig().to_dict().keys()
        config = family(**{key: value for key, value in settings.items() if key in known and key[0] != "_"})
        step = ROW_SAMPLES if _is_whisper(config) else int(np.prod(config.conv_stride))
    if step != ROW_SAMPLES:
        raise SettingError(f"{folder} has a row every {1000 * step / ENCODER_SAMPLE_RATE:g} ms, and only 20 ms works.")
    config._attn_implementation = "eager" if kind == "wavlm" else "sdpa"
    return config


def _bare_network(config: Any) -> tuple[Any, Any]:
    """Build the network without what only follows its layers or serves its training. Return it, and its layers."""
    transformers, nothing = _transformers(), import_extra("torch", "encoder", "An encoder").nn.Identity()
    if _is_whisper(config):
        network = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
        network.layer_norm = nothing
        return network, network.layers
    config.mask_time_prob = config.mask_feature_prob = 0.0
    config.add_adapter = False
    network = getattr(transformers, f"{_FAMILIES[config.model_type]}Model")(config)
    if config.do_stable_layer_norm:
        network.encoder.layer_norm = nothing
    return network, network.encoder.layers


def _weight_files(folder: Path) -> list[Path]:
    if (folder / _WEIGHTS).is_file():
        return [folder / _WEIGHTS]
    return sorted(folder.glob("model-*-of-*.safetensors"))


def _read_weights(folder: Path, wanted: dict[str, Any]) -> dict[str, Any]:
    """Read the tensors of a state dictionary in float32. A checkpoint may hold them under a prefix, among others."""
    weights = {}
    prefix = r"^(model\.)?encoder\." if "conv1.weight" in wanted else r"^(wav2vec2|hubert|wavlm)\."
    for path in _weight_files(folder):
        try:
            with safetensors.safe_open(path, "pt") as file:
                for stored in file.keys():  # noqa: SIM118
                    name = re.sub(prefix, "", stored)
                    for new, old in _OLD_WEIGHT_NAMES.items():
                        name = name.replace(old, new)
                    if name in wanted and (tensor := file.get_tensor(stored)).shape == wanted[name].shape:
                        weights[name] = tensor.float().clone()
        except (OSError, safetensors.SafetensorError) as error:
            raise FormatError(f"{path} is not a safetensors file, or is cut short: {error}") from None
    if missing := sorted(wanted.keys() - weights.keys()):
        raise FormatError(
            f"The weights in {folder} do not fit its {_CONFIG}: {some(missing, 3)} is missing or differs."
        )
    return weights


def _short_name(name: str) -> str:
    return re.split(r"[/\\]", name.partition("@")[0] if _HUB_NAME.fullmatch(name) else name)[-1]


def _folder_of(name: str, progress: Progress) -> Path:
    """Look among the user's encoders, then for a folder of that name, then in the Hub's cache and on the Hub."""
    _transformers()
    own = [Path(above) / _short_name(name)] if (above := os.environ.get(FOLDERS_VARIABLE)) else []
    folder = next((each for each in (*own, Path(name)) if each.is_dir()), None)
    if not folder and (on_hub := _HUB_NAME.fullmatch(name)):
        folder = _fetched(on_hub[1], on_hub[2], progress)
    if not folder:
        raise SettingError(
            f"The encoder {name} is neither a folder nor a name such as facebook/wav2vec2-base-960h. "
            f"If its folder has moved, set {FOLDERS_VARIABLE} to the folder above it."
        )
    if not (folder / _CONFIG).is_file():
        raise SettingError(f"{folder} is not an encoder: it has no {_CONFIG}.")
    if not _weight_files(folder):
        raise SettingError(
            f"{name} has no {_WEIGHTS}. Weights in other forms are pickles, which can run code, and are never loaded. "
            "Name a revision that has the file, as in NAME@REVISION, or convert a copy with save_pretrained."
        )
    return folder


def _fetched(name: str, revision: str | None, progress: Progress) -> Path:
    """Return the encoder's folder in the Hub's cache. The network is asked only for files that are not there."""
    hub = import_extra("huggingface_hub", "encoder", "An encoder")
    is_announced = False

    def fetch(file: str) -> Path | None:
        nonlocal is_announced
        if cached := hub.try_to_load_from_cache(name, file, revision=revision):
            return Path(cached) if isinstance(cached, str) else None
        if not is_announced:
            announce = logging.getLogger(__name__).warning if progress is SILENT else progress.note
            announce(f"Downloading the encoder {name} from the Hugging Face Hub into {hub.constants.HF_HUB_CACHE}.")
            is_announced = True
        bar = None if progress is SILENT else _bar_for(progress, f"Downloading {file}")
        try:
            return Path(hub.hf_hub_download(name, file, revision=revision, tqdm_class=bar))
        except hub.errors.RemoteEntryNotFoundError:
            return None
        except (hub.errors.RepositoryNotFoundError, hub.errors.RevisionNotFoundError):
            raise DownloadError(
                f"{name} is not a folder here, and the Hub has no such model that is open to you."
            ) from None
        except Exception as error:  # The Hub's client lets those of its changing HTTP library through.
            raise DownloadError(
                f"The encoder {name} could not be downloaded: {str(error.__cause__ or error).strip().splitlines()[0]} "
                f"Check the network, or copy its files into a folder named {_short_name(name)} and set "
                f"{FOLDERS_VARIABLE} to the folder above it."
            ) from None

    if not (config := fetch(_CONFIG)):
        raise SettingError(f"{name} is not an encoder: it has no {_CONFIG}.")
    revision = config.parent.name  # The commit, so that all files are of one version.
    _read_config(config.parent)  # Another kind of model is refused before its weights are fetched.
    if not fetch(_WEIGHTS) and (index := fetch(_SHARD_INDEX)):
        for shard in sorted(set(re.findall(r"model-\d+-of-\d+\.safetensors", index.read_text(encoding="utf-8")))):
            fetch(shard)
    return config.parent


def _bar_for(progress: Progress, task: str) -> type:
    """Return a progress bar class that draws nothing itself, and reports to `progress`."""

    class Bar(import_extra("tqdm", "encoder", "An encoder").tqdm):  # type: ignore[misc]
        def __init__(self, **settings: Any) -> None:
            super().__init__(total=settings.get("total"), disable=True)
            self.received = settings.get("initial", 0)

        def update(self, n: float = 1) -> None:
            self.received += n
            if self.total:
                progress.advance(task, self.received, self.total, f"{self.total / 1e6:,.0f} MB")

    return Bar
