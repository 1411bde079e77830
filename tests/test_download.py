"""Downloads, against a server on the loopback interface."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from data_pipelines.corpora import download, fold_numbers, load_corpus
from data_pipelines.corpora.catalog import CATALOG
from data_pipelines.corpora.download import Source, published_file
from data_pipelines.errors import UserError

BODY = b"Ana\tTea?\tJoyful\n"
FILE = "emorynlp/EMORY_train.txt"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        self.send_response(404 if self.path == "/gone" else 200)
        self.end_headers()
        self.wfile.write(BODY[:5] if self.path == "/cut" else BODY)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Makes FILE the only known download, at a given route. Returns the list of requests."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.requested = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("ECX_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def at(route):
        source = Source(f"http://127.0.0.1:{server.server_port}{route}", hashlib.sha256(BODY).hexdigest())
        monkeypatch.setattr(download, "sources", lambda: {FILE: source})
        return server.requested

    yield at
    server.shutdown()
    server.server_close()


def test_a_split_downloads_once_and_only_when_iterated(serve, tmp_path, capsys):
    requested = serve("/good")
    corpus = load_corpus("emorynlp")
    assert requested == []
    for _ in range(2):
        assert [document.units[0].text for document in corpus.train] == ["Tea?"]
    assert requested == ["/good"]
    assert (tmp_path / FILE).read_bytes() == BODY
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("route", "cause"), [("/cut", "SHA-256"), ("/gone", "404")])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(serve, tmp_path, route, cause):
    serve(route)
    with pytest.raises(UserError, match=f"(?s){cause}.*Get http.*{route} and save it as .*EMORY_train"):
        published_file(FILE)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_file_that_is_there_is_left_alone(serve, tmp_path):
    requested = serve("/good")
    (tmp_path / FILE).parent.mkdir()
    (tmp_path / FILE).write_text("my own copy")
    assert published_file(FILE).read_text() == "my own copy"
    assert requested == []


def test_a_folder_that_cannot_be_written_is_explained(serve, tmp_path):
    serve("/good")
    (tmp_path / "emorynlp").write_text("a file in the folder's place")
    with pytest.raises(UserError, match="point ECX_DATA"):
        published_file(FILE)


@pytest.mark.parametrize("name", ["sina", "ntcir", "ecf", "reccon", "semeval", "meld", "emorynlp"])
def test_every_split_has_a_pinned_source(name, tmp_path, monkeypatch):
    def refuse(source, path):
        raise UserError(f"{source.url} {source.sha256}")

    monkeypatch.setenv("ECX_DATA", str(tmp_path))
    monkeypatch.setattr(download, "_download", refuse)
    for fold in fold_numbers(name) or (1,):
        for split in CATALOG[name].splits(fold):
            with pytest.raises(UserError) as error:
                list(split)
            assert re.fullmatch(r"https://\S+/[0-9a-f]{40}/\S+ [0-9a-f]{64}", str(error.value))
