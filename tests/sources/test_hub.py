"""Downloads, from a mock of the hub on loopback."""

import json
import subprocess
import sys
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants, hf_api

import stapes
from stapes.errors import DownloadError, ModelError, OutOfMemoryError, StorageError
from stapes.sources import room

from support import STAPES, STREAMING_MODEL, clips, plain

CLIP = clips()[0]
MINI = ["--model", "acme/mini", "--no-accelerate"]
COMMIT = "ab" * 20


class MockHub(BaseHTTPRequestHandler):
    """Serves `files` as acme/mini, after any `refusals` whose path fits, and refuses all else."""

    def do_GET(self):
        hub, status, body = self.server, 403, b"{}"
        hub.requests += [self.path] * (self.command == "GET")
        headers = {"X-Repo-Commit": COMMIT, "Retry-After": 0}
        if hub.refusals and hub.refusals[0][0] in self.path:
            _, status, headers["X-Error-Message"] = hub.refusals.pop(0)
        elif self.path.startswith("/api/models/acme/mini"):
            siblings = [{"rfilename": name} for name in hub.files]
            status, body = 200, json.dumps({"id": "acme/mini", "sha": COMMIT, "siblings": siblings}).encode()
        elif self.path.startswith(f"/acme/mini/resolve/{COMMIT}/"):
            status, body = 200, hub.files[self.path.rpartition("/")[2]]
        size = hub.sizes.get(self.path.rpartition("/")[2], len(body)) if self.command == "HEAD" else len(body)
        self.send_response(status)
        for header in (headers | {"Content-Length": size, "ETag": sha256(body).hexdigest()}).items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch, empty_cache):
    """It starts with the streaming miniature, and a large file that no load needs."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHub) as server:
        server.files = {file.name: file.read_bytes() for file in STREAMING_MODEL.iterdir()} | {"model.pt": b"large"}
        server.requests, server.refusals, server.sizes = [], [], {}
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint, home = f"http://127.0.0.1:{server.server_port}", tmp_path / "hub"
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        monkeypatch.setenv("HF_HOME", str(home))
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        # The hub client in this process has read the environment already.
        monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        settings = {"ENDPOINT": endpoint, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        for name, value in (settings | {"HF_HUB_CACHE": str(home / "hub"), "HF_TOKEN_PATH": str(home / "t")}).items():
            monkeypatch.setattr(constants, name, value)
        yield server
        server.shutdown()


def load_mini():
    return stapes.load("acme/mini", accelerate=False)


def fetched(hub):
    return {request.rpartition("/")[2] for request in hub.requests if "/resolve/" in request}


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)


def test_a_model_is_fetched_once_and_can_be_removed(hub, tmp_path, monkeypatch, empty_cache):
    assert plain(run(*STAPES, "transcribe", *MINI, CLIP.path).stdout) == CLIP.text
    assert "model.pt" not in fetched(hub)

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


def test_a_busy_hub_is_asked_again(hub):
    hub.refusals = [("/api/models", 429, "slow down"), ("/api/models", 503, "back soon")]
    assert (load_mini().info.family, hub.refusals) == ("zipformer", [])


@pytest.mark.parametrize(
    ("refusal", "token", "reason"),
    [
        (("/api/models", 503, "Down for repairs"), None, r"is busy \(HTTP 503: Down for repairs"),
        (("/api/models", 401, "Invalid credentials in Authorization header"), "old", "token.*Invalid cred.*HF_TOKEN"),
        (("/api/models", 401, "Token expired"), "old", "token.*Token expired.*HF_TOKEN"),
        (("/api/models", 401, "Invalid username or password."), None, "no public model with this id"),
        (("/resolve/", 403, "Not in your region"), None, r"refused it \(HTTP 403: Not in your region"),
    ],
)
def test_the_hubs_own_reason_is_given(hub, monkeypatch, refusal, token, reason):
    hub.refusals = [refusal] * 10
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(DownloadError, match=reason):
        load_mini()


@pytest.mark.parametrize("load", [stapes.load, stapes.load_diarizer])
@pytest.mark.parametrize(
    "weights", [["model.safetensors"], ["model.onnx"], ["encoder_model.onnx", "decoder_model_merged.onnx"]]
)
def test_a_foreign_model_is_refused_from_its_config(hub, load, weights):
    hub.files = dict.fromkeys([*weights, "tokenizer.json"], b"large") | {"config.json": b'{"model_type": "wav2vec2"}'}
    with pytest.raises(ModelError, match=r"config\.json.*wav2vec2"):
        load("acme/mini")
    assert fetched(hub) == {"config.json"}


@pytest.mark.parametrize(
    ("memory", "error", "complaint"),
    [(10**9, OutOfMemoryError, "only 1000 MB can be had"), (10**18, StorageError, "MB free.*HF_HOME")],
)
def test_a_download_that_cannot_fit_is_not_begun(hub, monkeypatch, memory, error, complaint):
    hub.sizes["encoder.int8.onnx"] = 10**17
    monkeypatch.setattr(room, "usable_memory", lambda: memory)
    with pytest.raises(error, match=complaint):
        load_mini()
    assert fetched(hub) <= {"tokens.txt"}


@pytest.mark.parametrize(
    ("line", "file"), [("0::/app/stt", "app/memory.max"), ("4:memory:/stt", "memory/stt/memory.limit_in_bytes")]
)
def test_a_services_memory_limit_counts(tmp_path, line, file):
    for name, text in {"proc/self/cgroup": line, f"sys/fs/cgroup/{file}": "123456789\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert room.usable_memory(tmp_path) == 123456789
