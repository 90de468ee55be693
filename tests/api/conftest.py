import shutil

import pytest
import soundfile

import pipeline


@pytest.fixture(scope="session")
def model():
    return pipeline.load()


@pytest.fixture
def mixed_folder(tmp_path, sentence, samples):
    """One stem under two speakers, a recording without frames, and a file that is not audio."""
    folder = tmp_path / "in"
    for name in ("anna/take 1.wav", "björn/take 1.wav"):
        (folder / name).parent.mkdir(parents=True)
        shutil.copy(sentence, folder / name)
    soundfile.write(folder / "click.wav", samples[:40], 16000)
    (folder / "broken.wav").write_text("not audio")
    return folder
