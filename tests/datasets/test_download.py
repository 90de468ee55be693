import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pipeline.base.errors import DownloadError
from pipeline.base.messages import Progress
from pipeline.datasets.download import CORPORA, Archive, PublicCorpus, download


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.withheld = {}, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    """Serve archives as the corpus `tiny`."""

    def publish(*bodies):
        archives = []
        for number, body in enumerate(bodies):
            server.files[f"/{number}.tar.gz"] = body
            checksum = f"sha256:{hashlib.sha256(body).hexdigest()}"
            archives.append(Archive(f"{server.url}/{number}.tar.gz", checksum))
        monkeypatch.setitem(CORPORA, "tiny", PublicCorpus("Tiny", "CC0", tuple(archives)))

    return publish


def tar(name, kind=tarfile.REGTYPE):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.type, member.linkname, member.size = kind, "elsewhere", 6
        archive.addfile(member, io.BytesIO(b"speech"))
    return packed.getvalue()


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_archives_merge_into_one_folder_with_progress_and_no_printing(publish, tmp_path, capfd):
    class Recorder(Progress):
        def advance(self, task, done, total, detail=""):
            if done == total:
                finished.append(task)

    finished = []
    publish(tar("Top/train/a.flac"), tar("Top/dev/b.flac"))
    assert download("tiny", tmp_path, progress=Recorder()) == tmp_path / "tiny"
    assert contents(tmp_path) == {"tiny/train/a.flac": b"speech", "tiny/dev/b.flac": b"speech"}
    assert finished == [f"{step} {n}.tar.gz" for n in (0, 1) for step in ("Downloading", "Unpacking")]
    assert capfd.readouterr() == ("", "")


def test_mirror_replaces_the_address(publish, server, tmp_path):
    publish(tar("Top/a"))
    server.files = {"/mirror/0.tar.gz": server.files["/0.tar.gz"]}
    assert contents(download("tiny", tmp_path, mirror=f"{server.url}/mirror/")) == {"a": b"speech"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda server: server.files.pop("/1.tar.gz"), "404"),
        (lambda server: server.files.update({"/1.tar.gz": b"other"}), "damaged or has changed"),
        (lambda server: setattr(server, "withheld", 100), "cannot download"),
    ],
)
def test_failed_transfer_leaves_nothing(publish, server, tmp_path, fault, cause):
    publish(tar("Top/a"), tar("Top/b"))
    fault(server)
    with pytest.raises(DownloadError, match=cause):
        download("tiny", tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda _: tar("Top/../../escaped"), "outside its folder"),
        (lambda folder: tar(f"{folder}/escaped"), "outside its folder"),
        (lambda _: tar("Top/link", tarfile.SYMTYPE), "a link"),
        (lambda _: b"<html>", "cannot be unpacked"),
    ],
)
def test_unsafe_or_broken_archive_leaves_nothing(publish, tmp_path, make, cause):
    publish(make(tmp_path))
    with pytest.raises(DownloadError, match=cause):
        download("tiny", tmp_path / "data")
    assert contents(tmp_path) == {}


def test_existing_folder_is_kept(publish, tmp_path):
    publish(tar("Top/a"))
    (download("tiny", tmp_path) / "a").write_bytes(b"edited")
    with pytest.raises(DownloadError, match="already there"):
        download("tiny", tmp_path)
    assert contents(tmp_path) == {"tiny/a": b"edited"}


def test_unknown_name_lists_the_choices(tmp_path):
    with pytest.raises(DownloadError, match=r"mini-librispeech.*fsdd"):
        download("timit", tmp_path)
