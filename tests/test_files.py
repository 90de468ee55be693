import pytest

from pipeline.errors import SettingError
from pipeline.files import sole_writer, whole_file, whole_folder, write_text


def interrupt(writer, name=""):
    with writer as scratch:
        (scratch / name).write_text("half")
        raise KeyboardInterrupt


def test_an_interrupted_file_leaves_the_old_one_and_no_litter(tmp_path):
    write_text(tmp_path / "x", "old")
    with pytest.raises(KeyboardInterrupt):
        interrupt(whole_file(tmp_path / "x"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_interrupted_folder_does_not_appear(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        interrupt(whole_folder(tmp_path / "folder"), "x")
    assert not list(tmp_path.iterdir())


def test_a_second_writer_is_refused_until_the_first_is_done(tmp_path):
    for _ in range(2):
        with sole_writer(tmp_path / "x"), pytest.raises(SettingError, match="Another"), sole_writer(tmp_path / "x"):
            pass


def test_the_working_directory_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingError, match="working directory"), whole_folder(tmp_path):
        pass
