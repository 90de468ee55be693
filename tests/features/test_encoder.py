import hashlib
import json
import os
import pickle
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from pipeline.base.errors import FormatError, SettingError
from pipeline.features import encoder as encoders
from pipeline.features import paired as pairs
from pipeline.features.config import FeatureSource, FrontEndConfig
from pipeline.features.encoder import choose_encoder, load_encoder
from pipeline.features.encoder_files import Weights, read_config
from pipeline.features.paired import paired, paired_windows
from pipeline.features.reading import read_frames
from tests.builders import normal
from tests.encoders import FAMILIES, WIDTH, tiny_encoder

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")


@pytest.fixture
def in_float32(monkeypatch):
    monkeypatch.setenv("PHONEPIPE_ENCODER_PRECISION", "float32")


def rows_of(source, samples):
    return np.concatenate(list(load_encoder(source).rows([samples])))


def as_bytes(hidden_states, layers):
    scaled = [hidden_states[layer][0].numpy() for layer in layers]
    return np.hstack([128 + 24 * np.arcsinh(each / np.abs(each).mean(axis=1, keepdims=True)) for each in scaled])


def standardized(count):
    samples = normal(count, dtype=np.float32) * np.sin(np.arange(count, dtype=np.float32) / 900)
    return (samples - samples.mean()) / samples.std()


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_are_the_hidden_states_of_transformers(family, tmp_path, in_float32):
    model, samples = tiny_encoder(tmp_path, family), standardized(16000)
    rows = rows_of(choose_encoder(str(tmp_path), [1, 3]), samples)
    assert rows.shape == (50, 2 * WIDTH)
    with torch.no_grad():
        if family == "whisper":
            # The library's own forward pass, with room for as many positions as ours has.
            encoder, extractor = model.model.encoder, transformers.WhisperFeatureExtractor()
            mel = extractor(np.pad(0.06 * samples, (160, 0)), sampling_rate=16000, return_tensors="pt").input_features
            encoder.config.max_source_positions = 51
            encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:51])
            expected = as_bytes(encoder(mel[..., :102], output_hidden_states=True).hidden_states, [1, 3])[1:]
        else:
            states = model(torch.tensor(np.pad(samples, 40))[None], output_hidden_states=True).hidden_states
            expected = as_bytes(states, [1, 3])
    assert np.abs(rows - expected).max() < (1 if family == "whisper" else 0.6)


@pytest.mark.parametrize("family", FAMILIES)
def test_batches_give_the_rows_of_one_at_a_time(family, tmp_path, monkeypatch, in_float32):
    tiny_encoder(tmp_path, family)
    for name, value in {"_BATCH_ROWS": 100, "_SORTED_BATCHES": 2, "_PIECE_ROWS": 40, "_MARGIN_ROWS": 5}.items():
        monkeypatch.setattr(encoders, name, value)
    source, counts = choose_encoder(str(tmp_path)), [9000, 1, 320, 40000, 7777, 15000, 641, 3000, 12000]
    utterances = [standardized(20000 + count)[-count:] * count + 5 for count in counts]
    *batched, empty = load_encoder(source).rows_of_each([*utterances, np.empty(0, np.float32)])
    assert empty.shape == (0, 2 * WIDTH)
    for rows, samples in zip(batched, utterances, strict=True):
        differences = np.abs(rows.astype(int) - rows_of(source, samples))
        assert differences.max() <= 1
        assert differences.mean() < 0.02


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_stays_on_its_device_and_bfloat16_is_close(family, tmp_path):
    from pipeline.features.encoder_network import EncoderNetwork

    def last_layer(device, dtype):
        network = EncoderNetwork(read_config(tmp_path), Weights(tmp_path), [2], torch.device(device), dtype)
        return next(network(samples.to(device), [3200, 1600]))

    tiny_encoder(tmp_path, family)
    samples = torch.tensor(np.stack([standardized(3200), np.pad(standardized(1600), (0, 1600))]))
    exact = last_layer("cpu", torch.float32)
    assert (last_layer("cpu", torch.bfloat16) - exact).abs().mean() < 0.03 * exact.abs().mean()
    assert last_layer("meta", torch.bfloat16).shape == exact.shape


@pytest.fixture
def integers(monkeypatch):
    from pipeline.features import encoder_integers

    if not encoder_integers.has_integer_products():
        pytest.skip("This processor has no kernels for them.")
    monkeypatch.setattr(encoder_integers, "_LEAST_WEIGHTS", 0)
    return encoder_integers


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_in_integers_are_close(family, tmp_path, monkeypatch, integers, in_float32):
    tiny_encoder(tmp_path, family)
    source, samples = choose_encoder(str(tmp_path)), np.pad(standardized(8000), 2000)
    exact = rows_of(source, samples).astype(int)
    monkeypatch.setenv("PHONEPIPE_ENCODER_PRECISION", "int8")
    assert 0.05 < np.abs(rows_of(source, samples) - exact).mean() < 1.5


def test_integers_hold_outliers_large_sums_and_rows_of_any_level(integers):
    weight, bias, x = (torch.tensor(normal(*shape, dtype=np.float32)) for shape in [(16, 65), (16,), (1, 50, 65)])
    weight[0], weight[1] = 1, 0
    x[..., 3] *= 30
    product = integers.IntegerProduct(weight, bias)
    product(x)
    x[0, 0], x[0, 1], x[0, 2], x[0, 3] = 0, 5, x[0, 2] * 1e-4, x[0, 3] * 1e4
    errors = (product(x) - (x @ weight.T + bias)).norm(dim=2)
    assert errors[0, 0] < 1e-6 < errors[0, 4]
    assert (errors <= 0.03 * (x @ weight.T).norm(dim=2) + 1e-6).all()


def test_a_product_that_integers_would_spoil_stays_in_float32(integers):
    weight, x = (torch.tensor(normal(*shape, dtype=np.float32)) for shape in [(16, 64), (1, 50, 64)])
    product, x = integers.IntegerProduct(weight, torch.zeros(16)), x + 1000
    product(x)
    torch.testing.assert_close(product(x), x @ weight.T)


def test_a_precision_that_the_device_lacks_is_named(saved, monkeypatch):
    monkeypatch.setenv("PHONEPIPE_ENCODER_PRECISION", "int4")
    with pytest.raises(SettingError, match=r"PHONEPIPE_ENCODER_PRECISION cannot be int4.*float32"):
        saved("wav2vec2")


def test_a_copy_in_bfloat16_without_the_unused_layers_is_the_same_encoder(tmp_path):
    from safetensors.torch import save_file

    weights = tiny_encoder(tmp_path).state_dict()
    source = choose_encoder(str(tmp_path))
    before = rows_of(source, standardized(8000))
    kept = {name: weight.bfloat16() for name, weight in weights.items() if "encoder.layers.3" not in name}
    save_file(kept, tmp_path / "model.safetensors")
    assert choose_encoder(str(tmp_path)) == source
    assert np.abs(rows_of(source, standardized(8000)).astype(int) - before).mean() < 0.5


@pytest.mark.parametrize("family", ["wav2vec2", "whisper"])
@pytest.mark.parametrize("count", [1, 80, 320, 321, 560])
def test_any_length_has_a_row_for_every_two_frames_at_any_gain(family, count, saved):
    config, samples = FrontEndConfig(source=saved(family)), normal(count, dtype=np.float32) / 10
    loud, quiet = (read_frames(gain * samples, config, sample_rate=16000)[0] for gain in (1, 0.01))
    assert loud.own_rows.shape == (-(-len(loud) // 2), 2 * WIDTH)
    np.testing.assert_allclose(loud.own_rows, quiet.own_rows.astype(int), atol=2)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoders")

    def source(family):
        if not (folder / family).exists():
            tiny_encoder(folder / family, family)
        return choose_encoder(str(folder / family))

    return source


@pytest.mark.parametrize("seconds", [22.9, 23.1, 43.01, 71])
def test_a_long_recording_is_heard_in_pieces_with_margins(seconds, saved, monkeypatch):
    lengths, count = [], round(16000 * seconds)

    def first_samples(_, pieces):
        (piece,) = pieces
        lengths.append(len(piece))
        return [np.stack([piece[::320], np.arange(0, len(piece), 320), np.arange(len(piece), 0, -320)], axis=1)]

    monkeypatch.setattr(encoders.Encoder, "_encode", first_samples)
    blocks = np.array_split(np.arange(count, dtype=np.float32), 17)
    starts, before, after = np.concatenate(list(load_encoder(saved("wav2vec2")).rows(blocks))).T
    np.testing.assert_array_equal(starts, np.arange(0, count, 320))
    assert max(lengths) <= 25 * 16000
    assert (before >= np.minimum(starts, 24000)).all()
    assert (after >= np.minimum(count - starts, 24000)).all()


def test_many_rows_are_kept_in_a_file_and_stay_readable(monkeypatch):
    monkeypatch.setattr(pairs, "_MOST_BYTES_IN_MEMORY", 100)
    rows = np.arange(6000, dtype=np.float32).reshape(-1, 6)
    frames = paired(np.zeros((2000, 40), np.float32), pairs.joined(np.split(rows, 4), rows.shape, "<f4"), 2)
    pairs.release_rows(frames)
    assert not frames.rows.flags.writeable
    np.testing.assert_array_equal(frames.own_rows, rows)


def test_slices_and_copies_for_workers_keep_their_rows():
    config = FrontEndConfig(source=FeatureSource(1, 2), context=3, bases=1)
    frames = paired(np.zeros((10, 40), np.float32), np.arange(5, dtype=np.float32)[:, None], 2)
    windows = paired_windows([frames[3:][:3], pickle.loads(pickle.dumps(frames[7:]))], config)
    assert windows[np.arange(6)][..., 0].tolist() == [[1, 1, 2], [1, 2, 2], [2, 2, 2], [3, 3, 4], [3, 4, 4], [4, 4, 4]]
    with pytest.raises(TypeError, match="plain log-Mel"):
        paired_windows([frames + 1], config)


def test_only_layers_up_to_the_last_chosen_are_read_and_hashed(tmp_path):
    model = tiny_encoder(tmp_path / "a")
    with torch.no_grad():
        model.wav2vec2.encoder.layers[3].final_layer_norm.bias += 1
    model.save_pretrained(tmp_path / "b", max_shard_size="40KB")
    assert len(list((tmp_path / "b").glob("*.safetensors"))) > 1
    assert choose_encoder(str(tmp_path / "a"), [2, 3]) == choose_encoder(str(tmp_path / "b"), [3, 2])
    assert choose_encoder(str(tmp_path / "a"), [4]) != choose_encoder(str(tmp_path / "b"), [4])


def test_other_weights_are_named_and_a_moved_folder_is_found(tmp_path, monkeypatch):
    tiny_encoder(tmp_path / "mine")
    source = choose_encoder(str(tmp_path / "mine"))
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "mine").rename(tmp_path / "elsewhere/mine")
    with pytest.raises(SettingError, match="PHONEPIPE_ENCODERS"):
        load_encoder(source)
    tiny_encoder(tmp_path / "mine", seed=1)
    with pytest.raises(FormatError, match=f"mine when they had {source.sha256[:12]}"):
        load_encoder(source)
    monkeypatch.setenv("PHONEPIPE_ENCODERS", str(tmp_path / "elsewhere"))
    assert load_encoder(source).sha256 == source.sha256


def edit_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))


def test_code_that_a_folder_names_is_not_loaded(tmp_path):
    tiny_encoder(tmp_path)
    plain = choose_encoder(str(tmp_path))
    (tmp_path / "own.py").write_text("raise SystemExit('ran')")
    edit_config(tmp_path, auto_map={"AutoModel": "own.Model", "AutoConfig": "own.Config"}, attn_implementation="own")
    assert rows_of(choose_encoder(str(tmp_path)), standardized(640)).shape == (2, plain.width)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "pickles.*never loaded"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"short"), "cut short"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "config.json").write_text("["), "does not describe an encoder"),
        (lambda folder: edit_config(folder, model_type="bert"), "type bert"),
        (lambda folder: edit_config(folder, intermediate_size=8), "do not fit its config.json"),
        (lambda folder: edit_config(folder, hidden_act="none"), "does not describe an encoder"),
        (lambda folder: edit_config(folder, conv_stride=[5, 2, 2, 2, 2, 2, 1]), "every 10 ms"),
        (lambda folder: edit_config(folder, num_hidden_layers=2), "layers 1 to 2"),
    ],
)
def test_a_bad_folder_is_named(damage, message, tmp_path):
    tiny_encoder(tmp_path)
    damage(tmp_path)
    with pytest.raises((FormatError, SettingError), match=message):
        choose_encoder(str(tmp_path), [3])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SettingError, match=r'pip install "\.\[encoder\]"'):
        choose_encoder("some/model")


FETCHING = """
import sys
from pipeline import PhonepipeError, Progress
from pipeline.features.encoder import choose_encoder

class Shown(Progress):
    note = print
    def advance(self, task, done, total, detail=""):
        print(task, done == total)

for name in ["some/tiny", "some/tiny", "some/missing", "some/stop", "some/tiny", "some/other"]:
    try:
        print(choose_encoder(name, progress=Shown()).sha256)
    except PhonepipeError as error:
        print("Error:", error)
    print("---")
"""


def test_a_download_is_announced_shown_and_cached(tmp_path):
    tiny_encoder(tmp_path / "tiny")
    (tmp_path / "tiny/pytorch_model.bin").write_bytes(b"pickle")
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if any("stop" in path for path in asked):
                return self.send_error(403)
            file = tmp_path / re.sub(r"^/some/|/resolve/\w+", "", self.path)
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("X-Error-Code", "" if content else "RepoNotFound")
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content if self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "home")}
        hub |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | hub
        done = subprocess.run([sys.executable, "-c", FETCHING], env=environment, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    first, again, missing, _, cut_off, other, _ = done.stdout.split("---\n")
    assert first.startswith("Downloading the encoder some/tiny")
    assert "Downloading model.safetensors True" in first
    assert again == cut_off == f"{choose_encoder(str(tmp_path / 'tiny')).sha256}\n"
    assert "no such model" in missing
    assert "could not be downloaded" in other
    assert not [path for path in asked if path.endswith(".bin")]


@pytest.mark.skipif(not os.environ.get("CI"), reason="It downloads 380 MB, so it runs only where CI is set.")
def test_the_real_encoder_gives_its_hidden_states(in_float32):
    name, samples = "facebook/wav2vec2-base-960h", standardized(32000)
    source = choose_encoder(name)
    assert (source.layers, source.width, source.sha256[:12]) == ((7, 9), 1536, "4cc3c244b893")
    with torch.no_grad():
        model = transformers.Wav2Vec2Model.from_pretrained(name).eval()
        states = model(torch.tensor(np.pad(samples, 40))[None], output_hidden_states=True).hidden_states
    assert np.abs(rows_of(source, samples) - as_bytes(states, [7, 9]).clip(0, 255)).max() < 1
