import errno
from pathlib import Path

import pytest

from pipeline.formats.tensors import MODEL_FILE
from pipeline.training import loop
from tests.builders import TINY_OPTIONS


def test_a_full_disk_is_named_and_leaves_the_last_checkpoint_whole(phonepipe, tiny_store, tmp_path):
    write_bytes, written = Path.write_bytes, []

    def fill_up(path, data):
        written.append(path)
        if len(written) < 5:
            return write_bytes(path, data)
        write_bytes(path, data[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    def train(name):
        return phonepipe("train", tiny_store.path, "-o", tmp_path / name, *TINY_OPTIONS)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(Path, "write_bytes", fill_up)
        assert "checkpoint.safetensors: No space left on device" in train("full").err
    assert "Resuming after step 4" in train("full").err
    train("roomy")
    assert (tmp_path / "full" / MODEL_FILE).read_bytes() == (tmp_path / "roomy" / MODEL_FILE).read_bytes()
