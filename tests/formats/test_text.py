import gzip

import pytest

from pipeline.errors import FormatError
from pipeline.formats.text import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_encodings_and_line_ends(saved, encoding):
    data = "a ʃ\r\nb\rc\n".encode(encoding)
    assert read_text(saved(data)) == read_text(saved(gzip.compress(data), "a.GZ")) == "a ʃ\nb\nc\n"


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        ("ok\ncafé".encode("cp1252"), "a", "line 2: .*UTF-8"),
        (b"plain", "a.gz", "gzip"),
        (gzip.compress(b"x" * 50)[:-9], "a.gz", "gzip"),
        (b"x" * 101, "a", "limit"),
        (gzip.compress(b"x" * 101), "a.gz", "limit"),
    ],
)
def test_refusals(saved, data, name, cause):
    with pytest.raises(FormatError, match=cause):
        read_text(saved(data, name), max_bytes=100)


def test_missing_file(tmp_path):
    with pytest.raises(FormatError, match="absent: No such file"):
        read_text(tmp_path / "absent")
