import struct

import kaldi_native_io
import numpy as np
import pytest


def test_npy_holds_a_distribution_per_frame_and_the_columns_are_named(
    phonepipe, model, mixed_folder, samples, tmp_path
):
    status, _, err = phonepipe("posteriors", mixed_folder, "-o", tmp_path / "out")
    assert status == 1
    assert "broken.wav" in err
    posteriors = np.load(tmp_path / "out/anna/take 1.npy")
    assert posteriors.shape == ((len(samples) + 80) // 160, 135)
    np.testing.assert_allclose(posteriors.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(posteriors, model.posteriors(samples, 16000), atol=1e-4)
    assert np.load(tmp_path / "out/click.npy").shape == (0, 135)
    assert (tmp_path / "out/columns.txt").read_text().split()[:4] == ["aa_s2", "aa_s3", "aa_s4", "ae_s2"]


def test_kaldi_reads_the_archives_and_their_index(phonepipe, model, mixed_folder, sentence, tmp_path):
    output = tmp_path / "my out"
    phonepipe("posteriors", mixed_folder, "-o", output, "--format", "ark", "--log-likelihoods")
    expected = model.posteriors(sentence, log_likelihoods=True)
    with kaldi_native_io.SequentialFloatMatrixReader(f"scp:{output}/posteriors.scp") as reader:
        matrices = {key: matrix.copy() for key, matrix in reader}
    assert list(matrices) == ["anna/take_1", "björn/take_1", "click"]
    assert matrices["click"].size == 0
    np.testing.assert_allclose(matrices["björn/take_1"], expected, atol=1e-3)
    with kaldi_native_io.RandomAccessFloatMatrixReader(f"ark:{output}/anna/take 1.ark") as reader:
        np.testing.assert_allclose(reader["anna/take_1"], expected, atol=1e-3)


def test_htk_has_the_header_of_user_features(phonepipe, model, sentence, tmp_path):
    assert phonepipe("posteriors", sentence, "-o", tmp_path, "--format", "htk", "--per", "phone").status == 0
    data = (tmp_path / f"{sentence.stem}.htk").read_bytes()
    expected = model.posteriors(sentence, per="phone")
    assert struct.unpack(">iihh", data[:12]) == (len(expected), 100_000, 4 * 45, 9)
    np.testing.assert_allclose(np.frombuffer(data[12:], ">f4").reshape(-1, 45), expected, atol=1e-5)


@pytest.mark.parametrize(("per", "states"), [("state", 1), ("phone", 3)])
def test_likelihoods_times_priors_are_the_posteriors(model, sentence, per, states):
    counts = model.classifier.state_frames.reshape(-1, states).sum(axis=1)
    seen = counts > 0
    posteriors = model.posteriors(sentence).reshape(-1, len(counts), states).sum(axis=2)
    np.testing.assert_allclose(model.posteriors(sentence, per=per), posteriors, atol=1e-6)
    restored = np.exp(model.posteriors(sentence, per=per, log_likelihoods=True)) * counts / counts.sum()
    np.testing.assert_allclose(restored[:, seen], posteriors[:, seen], atol=1e-5)


def test_a_folder_takes_more_recordings_but_not_other_columns(phonepipe, mixed_folder, sentence, tmp_path):
    output = tmp_path / "out"
    assert phonepipe("posteriors", sentence, "-o", output).status == 0
    assert "--overwrite" in phonepipe("posteriors", sentence, "-o", output, "--per", "phone").err
    refusal = phonepipe("posteriors", mixed_folder / "anna", "-o", output, "--per", "phone", "--overwrite").err
    assert "columns.txt names other columns" in refusal
    assert phonepipe("posteriors", mixed_folder / "anna", "-o", output).status == 0
