import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pipeline.base.errors import FormatError, SettingError
from pipeline.formats import tensors
from pipeline.formats.tensors import MODEL_FILE
from pipeline.model.model import MODEL_VERSION, Model
from tests.builders import cut_short

KIND = "phone model"
SPOILERS = {
    "cut short": cut_short,
    "does not exist": lambda path: path.unlink(),
    "not a phone model file": lambda path: path.write_bytes(pickle.dumps({"weights": [1.0]})),
    "not a phonepipe": lambda path: safetensors.numpy.save_file({"weights": np.ones(2)}, path),
    "holds a checkpoint": lambda path: tensors.write(path, "checkpoint", 1, {}, {}),
    "Upgrade phonepipe": lambda path: tensors.write(path, KIND, MODEL_VERSION + 1, {}, {}),
    "damaged": lambda path: tensors.write(path, KIND, MODEL_VERSION, {}, {}),
}


@pytest.fixture
def model_file(tiny_run, tmp_path):
    return shutil.copy(tiny_run / MODEL_FILE, tmp_path / MODEL_FILE)


def test_a_loaded_model_saves_to_the_same_bytes(tiny_model, model_file, tmp_path):
    tiny_model.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_file.read_bytes()


def test_arrays_that_are_not_contiguous_read_back(tmp_path):
    transposed = np.arange(6).reshape(2, 3).T
    tensors.write(tmp_path / "x", "sample", 1, {"x": transposed}, {})
    assert_array_equal(tensors.read(tmp_path / "x", "sample", 1)[0]["x"], transposed)


@pytest.mark.parametrize("message", SPOILERS)
def test_a_file_that_is_no_usable_model_is_refused_with_the_cause(model_file, message):
    SPOILERS[message](model_file)
    with pytest.raises(FormatError, match=f"{MODEL_FILE}.*{message}"):
        Model.load(model_file)


@pytest.mark.parametrize("spoil", [lambda array: array[:-1], lambda array: array * np.nan], ids=["shape", "nan"])
@pytest.mark.parametrize("name", ["layer.0", "training_mean", "feature_std", "language_model"])
def test_a_model_whose_parts_do_not_fit_is_refused(model_file, name, spoil):
    arrays, description = tensors.read(model_file, KIND, MODEL_VERSION)
    tensors.write(model_file, KIND, MODEL_VERSION, arrays | {name: spoil(arrays[name])}, description)
    with pytest.raises(FormatError, match="damaged"):
        Model.load(model_file)


@given(st.binary(), st.booleans())
def test_arbitrary_bytes_give_our_error(tmp_path_factory, content, has_length):
    path = tmp_path_factory.getbasetemp() / "arbitrary.safetensors"
    path.write_bytes(len(content).to_bytes(8, "little") * has_length + content)
    with pytest.raises(FormatError):
        Model.load(path)


def test_loading_a_model_imports_no_slow_library():
    code = "import sys; from pipeline.model.model import Model; Model.load(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"librosa", "sklearn", "torch", "matplotlib"} & set(modules)


def test_only_the_bare_name_is_the_bundled_model(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "english").mkdir()
    assert Model.load("english").digest() == Model.load().digest()
    (tmp_path / "english/run.json").write_text("{}")
    for path in ("./english", "english/", Path("english")):
        with pytest.raises(FormatError, match="folder without"):
            Model.load(path)
    tiny_model.save(tmp_path / "english" / MODEL_FILE)
    assert Model.load("./english").digest() == tiny_model.digest() != Model.load().digest()
    with pytest.raises(SettingError, match=r"\./english"):
        Model.load("english")
