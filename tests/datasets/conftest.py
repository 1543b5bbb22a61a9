import hashlib
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tabpfn_mt.datasets import openml_client

NAMESPACE = 'xmlns:oml="http://openml.org/openml"'


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """An empty cache, and a server address that refuses every connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TABPFN_MT_OPENML_SERVER", f"http://127.0.0.1:{closed.getsockname()[1]}/api/v1/xml")
        monkeypatch.setenv("TABPFN_MT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("OPENML_CACHE_DIR", str(tmp_path / "openml"))
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(openml_client, "PAUSE_SECONDS", 0)
        yield


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server = self.server
        server.requests[self.path] += 1
        number = int(self.path.rsplit("/", 1)[1])
        if number not in server.tables:
            error = "<oml:code>111</oml:code><oml:message>Unknown dataset</oml:message>"
            return self.reply(412, f"<oml:error {NAMESPACE}>{error}</oml:error>".encode())
        description, arff = server.tables[number]
        if self.path.startswith("/api/"):
            return self.reply(200, description)
        fault = server.faults.pop(0) if server.faults else None
        if fault == "stall":
            server.closing.wait()
        elif fault == "error":
            self.reply(503, b"busy")
        else:
            body = {None: arff, "cut": arff[: len(arff) // 2], "corrupt": arff[:-2] + b"X\n"}[fault]
            self.reply(200, body, len(arff))

    def reply(self, status, body, length=None):
        self.send_response(status)
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        self.wfile.write(body)


class OpenML(ThreadingHTTPServer):
    """Serves what `add` was given. Each entry of `faults` spoils one download."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tables, self.faults, self.requests, self.closing = {}, [], Counter(), threading.Event()

    def add(self, number, arff, **fields):
        fields = {
            "id": number,
            "name": "table",
            "version": 1,
            "format": "ARFF",
            "url": f"{self.url}/arff/{number}",
            "parquet_url": f"{self.url}/parquet/{number}",
            "md5_checksum": hashlib.md5(arff.encode()).hexdigest(),
            **fields,
        }
        body = "".join(f"<oml:{key}>{value}</oml:{key}>" for key, value in fields.items())
        description = f"<oml:data_set_description {NAMESPACE}>{body}</oml:data_set_description>"
        self.tables[number] = description.encode(), arff.encode()


@pytest.fixture
def server(offline, monkeypatch):
    with OpenML() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TABPFN_MT_OPENML_SERVER", f"{running.url}/api/v1/xml")
        yield running
        running.closing.set()
        running.shutdown()
