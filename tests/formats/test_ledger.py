import shutil

import pytest
from praatio import textgrid as praatio

from pipeline.base.errors import SettingError
from pipeline.base.files import LEDGER_FILE
from pipeline.base.segments import Annotation, Segment, Tier
from pipeline.formats import ledger, textgrid
from pipeline.formats.outputs import OUTPUT_FORMATS
from pipeline.model.model import BUNDLED_MODEL

ANNOTATION = Annotation("x", 1.0, [Tier("phones", [Segment(0.1, 1 / 3, 'a"'), Segment(1 / 3, 0.7, "ʃ")])])
REPORT = '<html><meta name="generator" content="phonepipe">'


@pytest.fixture
def grid(tmp_path):
    ledger.write_recorded(tmp_path / "x.TextGrid", OUTPUT_FORMATS["textgrid"].render(ANNOTATION))
    return tmp_path / "x.TextGrid"


def test_a_copied_textgrid_is_our_guess_until_it_is_corrected(grid, tmp_path):
    copy = shutil.copy(grid, tmp_path / "copy.TextGrid")
    assert (ledger.is_own_guess(copy), ledger.is_unedited(copy)) == (True, True)
    copy.write_bytes(copy.read_bytes().replace(b"0.7", b"0.71"))
    assert (ledger.is_own_guess(copy), ledger.status(copy).state) == (False, "edited")


def test_saving_a_textgrid_again_is_no_correction(grid):
    praatio.openTextgrid(grid, includeEmptyIntervals=True).save(grid, "short_textgrid", includeBlankSpaces=True)
    assert (textgrid.mark(grid), ledger.is_own_guess(grid), ledger.is_unedited(grid)) == (None, True, False)


def test_a_textgrid_is_unmarked_unless_a_model_made_it(tmp_path):
    (tmp_path / "x.TextGrid").write_text(textgrid.render(ANNOTATION), encoding="utf-8")
    assert not ledger.is_own_guess(tmp_path / "x.TextGrid")
    assert ledger.status(tmp_path / "x.TextGrid").state == "foreign"


def test_a_ledger_that_was_cut_short_loses_one_line(tmp_path):
    for name in "abc":
        ledger.write_recorded(tmp_path / name, name)
        if name == "b":
            (tmp_path / LEDGER_FILE).write_bytes((tmp_path / LEDGER_FILE).read_bytes()[:-9])
    assert [ledger.status(tmp_path / name).state for name in "abc"] == ["unedited", "foreign", "unedited"]


def test_a_list_is_neither_replaced_nor_removed_once_edited(tmp_path):
    path = tmp_path / "list.csv"
    assert [ledger.update(path, text) for text in ("a", None, "b")] == [True] * 3
    path.write_text("mine")
    assert [ledger.update(path, text) for text in ("c", None)] == [False] * 2
    assert path.read_text() == "mine"


def test_a_report_replaces_an_unedited_report_and_never_a_model(tmp_path):
    report = tmp_path / "report.html"
    report.write_text(REPORT)
    ledger.require_report_place(report, overwrite=False)
    ledger.write_recorded(report, REPORT)
    report.write_text(f"{REPORT}My notes")
    with pytest.raises(SettingError, match="edited"):
        ledger.require_report_place(report, overwrite=True)
    with pytest.raises(SettingError, match="is a model"):
        ledger.require_report_place(BUNDLED_MODEL, overwrite=True)
