import gzip

import pytest

from pipeline.base.errors import FormatError
from pipeline.base.text_files import files_read, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_encodings_and_line_ends(saved, encoding):
    data = "a ʃ\r\nb\rc\n".encode(encoding)
    assert read_text(saved(data)) == read_text(saved(gzip.compress(data, mtime=0), "a.GZ")) == "a ʃ\nb\nc\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("text", ["", "a", "café", "a 你好"])
def test_short_unicode_text_is_never_taken_for_another_encoding(saved, encoding, mark, text):
    with files_read() as noted:
        assert read_text(saved((mark + text).encode(encoding))) == text
    assert list(noted.values()) == [True]


@pytest.mark.parametrize("text", ["café", "£5", "“Don’t” – go", "Straße", "a\n" * 9000 + "é"], ids=len)
def test_windows_1252_is_read_and_noted(saved, text):
    path = saved(text.encode("cp1252"))
    with files_read() as noted:
        assert read_text(path) == text
    assert noted == {path: False}


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        ("ok\nあ、".encode("shift_jis"), "a", "line 2: .*UTF-8"),
        ("cut short".encode("utf-16")[:-1], "a", "UTF-8"),
        (b"PK\x03\x04\x14\x00\xe9", "a", "UTF-8"),
        (b"plain", "a.gz", "gzip"),
        (gzip.compress(b"x" * 50, mtime=0)[:-9], "a.gz", "gzip"),
        (b"x" * 101, "a", "limit"),
        (gzip.compress(b"x" * 101, mtime=0), "a.gz", "limit"),
    ],
)
def test_refusals(saved, data, name, cause):
    with pytest.raises(FormatError, match=cause):
        read_text(saved(data, name), max_bytes=100)


def test_missing_file(tmp_path):
    with pytest.raises(FormatError, match="absent: No such file"):
        read_text(tmp_path / "absent")
