"""Finding, fetching and reading a pretrained encoder's files, as `transformers` saves them.

Only `config.json` and safetensors files are read, so an encoder cannot bring code along.
"""

import hashlib
import json
import logging
import math
import os
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import safetensors

from pipeline.base.errors import DownloadError, FormatError, SettingError, import_extra
from pipeline.base.messages import SILENT, Progress, some
from pipeline.features.config import ENCODER_SAMPLE_RATE

FOLDERS_VARIABLE = "PHONEPIPE_ENCODERS"
ROW_SAMPLES = 320
ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}
ACTIVATIONS |= {"selu": "selu", "silu": "silu", "swish": "silu"}

_FAMILIES = ("wav2vec2", "hubert", "wavlm", "whisper")
_CONFIG, _WEIGHTS, _SHARD_INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?")
_WHISPER_KEYS = {
    "hidden_size": "d_model",
    "num_hidden_layers": "encoder_layers",
    "num_attention_heads": "encoder_attention_heads",
    "intermediate_size": "encoder_ffn_dim",
    "hidden_act": "activation_function",
}
_RENAMED = {
    r"^((wav2vec2|hubert|wavlm|model)\.)?(encoder\.)?": "",
    r"parametrizations\.weight\.original0": "weight_g",
    r"parametrizations\.weight\.original1": "weight_v",
    r"\.self_attn_layer_norm\.": ".layer_norm.",
    r"\.self_attn\.": ".attention.",
    r"\.fc1\.": ".feed_forward.intermediate_dense.",
    r"\.fc2\.": ".feed_forward.output_dense.",
}
"""One name for each weight, whatever the family, the release that saved it, and the head that it was saved with."""


@dataclass(frozen=True)
class EncoderConfig:
    """The keys of `config.json` that shape an encoder, with the defaults of `transformers`."""

    model_type: str
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-5
    do_stable_layer_norm: bool = False
    adapter_attn_dim: int = 0
    feat_extract_norm: str = "group"
    feat_extract_activation: str = "gelu"
    feat_proj_layer_norm: bool = True
    conv_dim: tuple[int, ...] = (512,) * 7
    conv_stride: tuple[int, ...] = (5, 2, 2, 2, 2, 2, 2)
    conv_kernel: tuple[int, ...] = (10, 3, 3, 3, 3, 2, 2)
    conv_bias: bool = False
    num_conv_pos_embeddings: int = 128
    num_conv_pos_embedding_groups: int = 16
    conv_pos_batch_norm: bool = False
    num_buckets: int = 320
    max_bucket_distance: int = 800
    num_mel_bins: int = 80
    max_source_positions: int = 1500

    def __post_init__(self) -> None:
        choices = {"hidden_act": ACTIVATIONS, "feat_extract_activation": ACTIVATIONS}
        for field in fields(self)[1:]:
            value, usual = getattr(self, field.name), getattr(type(self), field.name)
            if isinstance(usual, str):
                is_valid = isinstance(value, str) and value in choices.get(field.name, ("group", "layer"))
            elif isinstance(usual, tuple):
                is_valid = isinstance(value, tuple) and len(value) == len(self.conv_dim) > 0
                is_valid = is_valid and all(isinstance(each, int) and each > 0 for each in value)
            else:
                is_valid = isinstance(value, type(usual)) and (value > 0 or isinstance(usual, bool) or value == usual)
            if not is_valid:
                raise ValueError(f"{field.name} cannot be {value!r}")
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(f"{self.num_attention_heads} heads do not divide a width of {self.hidden_size}")

    @property
    def is_whisper(self) -> bool:
        return self.model_type == "whisper"


def read_config(folder: Path) -> EncoderConfig:
    try:
        settings = json.loads((folder / _CONFIG).read_bytes())
        if (kind := settings.get("model_type")) not in _FAMILIES:
            raise SettingError(f"{folder} holds a model of the type {kind}. An encoder is one of: {some(_FAMILIES)}.")
        if kind == "whisper":
            settings |= {ours: settings.get(its) for ours, its in _WHISPER_KEYS.items()}
            settings["do_stable_layer_norm"] = True
        given = {
            field.name: value for field in fields(EncoderConfig) if (value := settings.get(field.name)) is not None
        }
        known: dict[str, Any] = {key: tuple(each) if isinstance(each, list) else each for key, each in given.items()}
        config = EncoderConfig(**known)
    except SettingError:
        raise
    except (OSError, ValueError, AttributeError) as error:
        raise FormatError(f"{folder / _CONFIG} does not describe an encoder: {error}") from None
    if (step := math.prod(config.conv_stride)) != ROW_SAMPLES:
        raise SettingError(f"{folder} has a row every {1000 * step / ENCODER_SAMPLE_RATE:g} ms, and only 20 ms works.")
    return config


class Weights:
    """The tensors in an encoder's folder. Only those that are taken need be there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests: list[bytes] = []
        self._places: dict[str, tuple[Path, str]] = {}
        for path in _weight_files(folder):
            try:
                with safetensors.safe_open(path, "pt") as file:
                    names = file.keys()
            except (OSError, safetensors.SafetensorError) as error:
                raise FormatError(f"{path} is not a safetensors file, or is cut short: {error}") from None
            for stored in names:
                name = stored
                for pattern, replacement in _RENAMED.items():
                    name = re.sub(pattern, replacement, name)
                self._places[name] = path, stored

    def take(self, name: str, *shape: int) -> Any:
        """Read a tensor of that shape in float32, and add it to the hash."""
        torch = import_extra("torch", "encoder", "An encoder")
        if place := self._places.get(name):
            # Closing the file lets go of its mapped pages.
            with safetensors.safe_open(place[0], "pt") as file:
                tensor = file.get_tensor(place[1]).to(torch.float32, copy=True)
        if not place or tensor.shape != shape:
            raise FormatError(f"The weights in {self._folder} do not fit its {_CONFIG}: {name} is missing or differs.")
        self._digests.append(hashlib.sha256(tensor.bfloat16().view(torch.int16).numpy().data).digest())
        return tensor

    @property
    def sha256(self) -> str:
        """A hash of those taken, rounded to bfloat16. It does not depend on their names, or how files divide them."""
        return hashlib.sha256(b"".join(sorted(self._digests))).hexdigest()


def file_times(folder: Path) -> tuple[tuple[str, int], ...]:
    """Return the names of an encoder's files, and when each was last changed."""
    return tuple((file.name, file.stat().st_mtime_ns) for file in (folder / _CONFIG, *_weight_files(folder)))


def _weight_files(folder: Path) -> list[Path]:
    if (folder / _WEIGHTS).is_file():
        return [folder / _WEIGHTS]
    return sorted(folder.glob("model-*-of-*.safetensors"))


def short_name(name: str) -> str:
    return re.split(r"[/\\]", name.partition("@")[0] if _HUB_NAME.fullmatch(name) else name)[-1]


def folder_of(name: str, progress: Progress) -> Path:
    """Look among the user's encoders, then for a folder of that name, then in the Hub's cache and on the Hub."""
    own = [Path(above) / short_name(name)] if (above := os.environ.get(FOLDERS_VARIABLE)) else []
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
        except hub.errors.RepositoryNotFoundError, hub.errors.RevisionNotFoundError:
            raise DownloadError(
                f"{name} is not a folder here, and the Hub has no such model that is open to you."
            ) from None
        except Exception as error:  # The Hub's client lets those of its changing HTTP library through.
            raise DownloadError(
                f"The encoder {name} could not be downloaded: {str(error.__cause__ or error).strip().splitlines()[0]} "
                f"Check the network, or copy its files into a folder named {short_name(name)} and set "
                f"{FOLDERS_VARIABLE} to the folder above it."
            ) from None

    if not (config := fetch(_CONFIG)):
        raise SettingError(f"{name} is not an encoder: it has no {_CONFIG}.")
    revision = config.parent.name  # The commit, so that all files are of one version.
    read_config(config.parent)  # Another kind of model is refused before its weights are fetched.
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
