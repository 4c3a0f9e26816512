import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

import stapes
from stapes.errors import ArgumentError, ModelError, ModelNotFoundError
from stapes.loading import SPEECH_FAMILIES
from stapes.sources.catalog import CATALOG

from support import ROOT, STAPES, STREAMING_MODEL, clips, plain

CLIP = clips()[0]
MINI = ["--model", "acme/mini", "--no-accelerate"]
COMMIT = "ab" * 20


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STREAMING_MODEL, tmp_path / "model")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"), (b"", "is empty")],
)
def test_a_file_that_was_never_fetched_is_named(folder, content, complaint):
    for file in folder.glob("encoder*"):
        file.write_bytes(content)
    with pytest.raises(ModelError, match=rf"model/encoder.*{complaint}"):
        stapes.load(folder)


def test_a_truncated_download_is_named(folder):
    for file in folder.glob("joiner*"):
        os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(ModelError, match="joiner"):
        stapes.load(folder, accelerate=False)


def test_a_missing_file_is_named(folder):
    (folder / "tokens.txt").unlink()
    with pytest.raises(ModelNotFoundError, match=r"model.*tokens\.txt"):
        stapes.load(folder)
    (folder / "tokens.txt").symlink_to("gone")
    with pytest.raises(ModelNotFoundError, match=r"tokens\.txt.*link"):
        stapes.load(folder)


def test_two_models_in_one_folder_are_refused(folder):
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        (folder / name).write_text('{"model_type": "whisper"}')
    with pytest.raises(ModelError, match="several models"):
        stapes.load(folder)


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("wisper-base", "did you mean whisper-base"),
        ("tiny", "did you mean whisper-tiny"),
        ("/no/such/folder", "stapes models"),
        (ROOT / "examples", r"not the folder of a .* it has .*\.py"),
    ],
)
def test_what_is_no_model(model, complaint):
    with pytest.raises(ModelNotFoundError, match=complaint):
        stapes.load(model)


@pytest.mark.parametrize(
    "argument",
    [
        {"model": None},
        {"model": "sortformer-v2"},
        {"precision": "int4"},
        {"threads": 0},
        {"variant": 160},
        {"providers": []},
    ],
    ids=str,
)
def test_a_wrong_argument_raises(argument):
    with pytest.raises(ArgumentError):
        stapes.load(**{"model": STREAMING_MODEL} | argument)


class FakeHub(BaseHTTPRequestHandler):
    """Serves the streaming miniature as acme/mini, with a large file that no load needs, and refuses all else."""

    def do_GET(self):
        self.server.requests.append(self.path)
        files = {file.name: file.read_bytes() for file in STREAMING_MODEL.iterdir()} | {"checkpoint.pt": b"large"}
        status, body = 403, b"{}"
        if self.path.startswith("/api/models/acme/mini"):
            siblings = [{"rfilename": name} for name in files]
            status, body = 200, json.dumps({"id": "acme/mini", "sha": COMMIT, "siblings": siblings}).encode()
        elif self.path.startswith(f"/acme/mini/resolve/{COMMIT}/"):
            status, body = 200, files[self.path.rpartition("/")[2]]
        self.send_response(status)
        for header in {"Content-Length": len(body), "ETag": sha256(body).hexdigest(), "X-Repo-Commit": COMMIT}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch, empty_cache):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeHub) as server:
        server.requests = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield server
        server.shutdown()


def run(*command):
    """The hub client reads its settings once, so these tests need processes of their own."""
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


def test_a_model_is_fetched_once_and_can_be_removed(hub, tmp_path, monkeypatch, empty_cache):
    assert plain(run(*STAPES, "transcribe", *MINI, CLIP.path).stdout) == CLIP.text
    assert not any("checkpoint.pt" in request for request in hub.requests)

    hub.requests.clear()
    later = run(
        sys.executable,
        "-c",
        "import stapes, sys; stapes.load('acme/mini', accelerate=False); print('huggingface_hub' in sys.modules)",
    )
    assert (later.stdout, hub.requests) == ("False\n", [])
    assert "acme/mini" in run(*STAPES, "models").stdout

    with monkeypatch.context() as offline:  # As if another program had downloaded it.
        offline.setenv("HF_HUB_OFFLINE", "1")
        (empty_cache / "downloads").rename(tmp_path / "records")
        assert run(*STAPES, "prepare", *MINI).returncode == 0
        (tmp_path / "records").rename(empty_cache / "downloads")

    assert run(*STAPES, "models", "--remove", "acme/mini").stdout.startswith("Freed")
    assert not list(tmp_path.glob("hub/**/*.onnx"))


@pytest.mark.parametrize("reachable", [True, False])
def test_a_failed_download_says_why_and_how_to_use_a_folder(hub, reachable):
    if not reachable:
        hub.shutdown()
        hub.server_close()
    result = run(*STAPES, "prepare", "-m", "zipformer-vi")
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert ("HTTP 403" if reachable else "cannot be reached") in line
    assert "give their folder" in line


@pytest.mark.published
@pytest.mark.parametrize("name", [name for name, listing in CATALOG.items() if listing.family in SPEECH_FAMILIES])
def test_a_catalogue_model_transcribes(name):
    asr = stapes.load(name)
    language = "en" if "en" in asr.info.languages else asr.info.languages[0]
    text = asr.transcribe(ROOT / "examples/hello.wav", language=language).text
    assert "short recording" in plain(text) if language == "en" else text
