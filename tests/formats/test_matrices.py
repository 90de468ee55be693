import struct

import kaldi_native_io as kaldi
import numpy as np
import pytest

from pipeline.base.errors import FormatError
from pipeline.formats.matrices import MatrixPlace, list_matrices, read_matrix
from tests.builders import normal

MATRICES = {"a": normal(30, 5, dtype=np.float32), "b": 40 * normal(12, 5, seed=1, dtype=np.float32)}


@pytest.mark.parametrize("form", ["float", "double", "text", "kSpeechFeature", "kTwoByteAuto", "kOneByteAuto"])
def test_archives_are_read_as_kaldi_reads_them(form, tmp_path):
    writers = {"float": kaldi.FloatMatrixWriter, "text": kaldi.FloatMatrixWriter, "double": kaldi.DoubleMatrixWriter}
    with writers.get(form, kaldi.CompressedMatrixWriter)(
        f"ark{',t' * (form == 'text')},scp:{tmp_path}/x.ark,{tmp_path}/x.scp"
    ) as writer:
        for key, matrix in MATRICES.items():
            method = [] if form in writers else [getattr(kaldi.CompressionMethod, form)]
            writer.write(key, matrix.astype(np.float64) if form == "double" else matrix, *method)
    with kaldi.SequentialFloatMatrixReader(f"ark:{tmp_path}/x.ark") as reader:
        expected = {key: matrix.copy() for key, matrix in reader}
    for path in (tmp_path / "x.scp", tmp_path / "x.ark", tmp_path):
        listed = list_matrices(path)
        assert list(listed) == ["a", "b"]
        for key, (place,) in listed.items():
            np.testing.assert_allclose(read_matrix(place)[0], expected[key], atol=1e-4)


def test_an_index_finds_archives_from_the_folder_that_kaldi_ran_in(tmp_path, monkeypatch):
    (tmp_path / "data/train").mkdir(parents=True)
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        with kaldi.FloatMatrixWriter("ark,scp:raw.ark,data/train/feats.scp") as writer:
            writer.write("a", MATRICES["a"])
    np.testing.assert_array_equal(read_matrix(*list_matrices(tmp_path / "data/train")["a"])[0], MATRICES["a"])


def test_a_command_in_an_index_is_refused(tmp_path):
    (tmp_path / "x.scp").write_text("a copy-feats ark:x.ark ark:- |\n")
    with pytest.raises(FormatError, match="Commands are never run"):
        list_matrices(tmp_path / "x.scp")


def test_htk_files_state_their_step_and_may_be_compressed(tmp_path):
    matrix = MATRICES["a"]
    (tmp_path / "a.mfc").write_bytes(struct.pack(">iihh", 30, 125000, 20, 6) + matrix.astype(">f4").tobytes())
    high, low = matrix.max(axis=0), matrix.min(axis=0)
    scales, offsets = 2 * 32767 / (high - low), (high + low) * 32767 / (high - low)
    body = np.array([scales, offsets], ">f4").tobytes() + (scales * matrix - offsets).round().astype(">i2").tobytes()
    (tmp_path / "b.mfc").write_bytes(struct.pack(">iihh", 34, 125000, 10, 6 | 0o12000) + body + b"ck")
    for name in "ab":
        rows, step_ms = read_matrix(MatrixPlace(tmp_path / f"{name}.mfc"))
        np.testing.assert_allclose(rows, matrix, atol=1e-4)
        assert step_ms == 12.5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.npy", np.array([[{}]], object), "Python objects"),
        ("x.npy", np.zeros(5), r"shape \(5,\)"),
        ("x.npy", np.array([[0], [np.nan]]), "frame 1 has a value that is not a finite"),
        ("x.npy", b"", "x.npy cannot be read"),
        ("x.htk", struct.pack(">iihh", 2**30, 100000, 400, 9), "too short"),
        ("x.htk", struct.pack(">iihh", 0, 625, 2, 0), "samples"),
        ("x.mat", b"\0BFV \4\0\0\0\0", "type FV"),
        ("x.mat", b" [\n 1 2\n", "ends within"),
        ("x.mat", b"hello", "no Kaldi matrix"),
    ],
)
def test_a_bad_file_is_named(name, content, message, tmp_path):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        np.save(tmp_path / name, content)
    with pytest.raises(FormatError, match=message):
        read_matrix(MatrixPlace(tmp_path / name))
