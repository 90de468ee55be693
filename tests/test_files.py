from pathlib import Path

import pytest

from pipeline.base.errors import SettingError
from pipeline.base.files import Names, whole_file, whole_folder, write_lock, write_text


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
        with write_lock(tmp_path / "x"), pytest.raises(SettingError, match="Another"), write_lock(tmp_path / "x"):
            pass


def test_the_working_directory_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SettingError, match="working directory"), whole_folder(tmp_path):
        pass


def test_two_writers_of_one_file_do_not_share_a_scratch_file(tmp_path):
    with whole_file(tmp_path / "x") as scratch:
        scratch.write_text("first")
        write_text(tmp_path / "x", "second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


@pytest.mark.parametrize("inside", [False, True])
def test_a_lock_leaves_nothing_behind(tmp_path, inside):
    with write_lock(tmp_path / "new/out", inside=inside):
        pass
    assert not list(tmp_path.iterdir())


def test_what_a_killed_command_left_is_swept(tmp_path):
    (tmp_path / ".phonepipe-99999999-ab.partial").write_text("half")
    with whole_file(tmp_path / "x") as scratch:
        scratch.write_text("whole")
        with write_lock(tmp_path, inside=True):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["x"]


@pytest.mark.parametrize("failing", ["folder", "scratch"])
def test_the_old_folder_stays_if_the_new_cannot_take_its_place(tmp_path, monkeypatch, failing):
    write_text(tmp_path / "folder/x", "old")
    rename = Path.rename

    def refused(path, target):
        if path == {"folder": tmp_path / "folder", "scratch": scratch}[failing]:
            raise PermissionError
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refused)
    with pytest.raises((SettingError, OSError)), whole_folder(tmp_path / "folder", replacing=["x"]) as scratch:
        write_text(scratch / "x", "new")
    assert {path.name: (path / "x").read_text() for path in tmp_path.iterdir()} == {"folder": "old"}


def test_a_folder_with_other_files_keeps_them_all(tmp_path):
    for name in ("x", "notes"):
        write_text(tmp_path / "folder" / name, "old")
    with pytest.raises(SettingError, match="notes"), whole_folder(tmp_path / "folder", replacing=["x"]):
        pass
    assert {path.name for path in (tmp_path / "folder").iterdir()} == {"x", "notes"}


def test_names_are_allowed_and_distinct_on_every_system():
    wanted = ["CON", "a/nul.take", "console", "why?", "why*", "a./b ", "../up", "caf\u00e9", "CAFE\u0301", "why_-2"]
    expected = ["CON_", "a/nul_.take", "console", "why_", "why_-2", "a_/b_", "up", "caf\u00e9", "CAFE\u0301-2"]
    assert list(map(Names().claim, wanted)) == [*expected, "why_-2-2"]
