import json
import os
import re
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import stapes

from support import STAPES, STREAMING_MODEL

BOTH = ["--port", "0", "--wyoming", "tcp://127.0.0.1:0"]
SCRIPTED_DIARIZER = """
<ir_version: 8, opset_import: ["": 17]>
scripted (
    float[1, M, 128] chunk, int64[1] chunk_lengths,
    float[1, C, 128] spkcache, int64[1] spkcache_lengths,
    float[1, F, 128] fifo, int64[1] fifo_lengths
) => (
    float[1, T, 4] spkcache_fifo_chunk_preds, float[1, E, 128] chunk_pre_encode_embs, int64[1] chunk_pre_encode_lengths
) <int64[1] zero = {0}, int64[1] time = {1}, int64[1] eight = {8}> {
    chunk_pre_encode_embs = Slice(chunk, zero, chunk_lengths, time, eight)
    chunk_pre_encode_lengths = Shape<start = 1, end = 2>(chunk_pre_encode_embs)
    everything = Concat<axis = 1>(spkcache, fifo, chunk_pre_encode_embs)
    count = Shape<start = 1, end = 2>(everything)
    spkcache_fifo_chunk_preds = Slice(script, zero, count, time)
}
"""


@contextmanager
def running(*options, model=STREAMING_MODEL, key=""):
    """The real command, on ports that the system picks. It must log no traceback, and stop cleanly when told."""
    stapes.load(model)  # Memory that preparing frees would hide a leak in the server.
    command = [*STAPES, "serve", "--model", model, "--threads", "1", *BOTH, *map(str, options)]
    environment = os.environ | {"STAPES_API_KEY": key}
    with NamedTemporaryFile() as file, subprocess.Popen(command, stderr=file, env=environment) as process:

        def log():
            return Path(file.name).read_text(encoding="utf-8")

        def wait_for_log(pattern):
            deadline = time.monotonic() + 120
            while not (found := re.search(pattern, log())):
                assert (process.poll(), time.monotonic() < deadline) == (None, True), log()
                time.sleep(0.01)
            return found[0]

        try:
            ready = wait_for_log("serving .*\n")
            wyoming_port, http_port = map(int, re.findall(r"127\.0\.0\.1:(\d+)", ready))
            url = f"http://127.0.0.1:{http_port}"

            def wait_for_requests(count):
                deadline = time.monotonic() + 20
                while json.load(urllib.request.urlopen(f"{url}/health"))["requests"] != count:
                    assert time.monotonic() < deadline
                    time.sleep(0.01)

            def footprint():
                """Megabytes of memory and open files, on Linux."""
                folder = Path(f"/proc/{process.pid}")
                return int((folder / "statm").read_text().split()[1]) * 4096 / 2**20, len(list(folder.glob("fd/*")))

            yield SimpleNamespace(
                footprint=footprint,
                url=url,
                http_port=http_port,
                wyoming_port=wyoming_port,
                wait_for_requests=wait_for_requests,
                wait_for_log=wait_for_log,
                log=log,
            )
        finally:
            process.terminate()
            process.wait()
        assert (process.returncode, "Traceback" in log()) == (0, False), log()


@pytest.fixture(scope="session")
def server():
    with running() as started:
        yield started


@pytest.fixture(scope="session")
def strict_server(tmp_path_factory):
    """Low limits, a key, an allowed origin, hotwords, and turns that the server ends."""
    hotwords = tmp_path_factory.mktemp("server") / "hotwords.txt"
    hotwords.write_text("car wash :2\nLamp 2\nBüro\n", encoding="utf-8")
    limits = ["--max-megabytes", 1, "--max-minutes", 0.4, "--idle-seconds", 1.5, "--max-requests", 2]
    origins = ["--allow-origin", "HTTPS://App.example:443/captions"]
    with running(*limits, *origins, "--end-turn", "--hotwords", hotwords, key="sesame") as started:
        yield started


@pytest.fixture(scope="session")
def whisper_server(tmp_path_factory):
    """A model that translates and has no streaming encoder, and a diarizer that changes speaker at 4 s."""
    graph = onnx.parser.parse_model(SCRIPTED_DIARIZER)
    script = np.eye(4, dtype=np.float32)[(np.arange(1_000) >= 4 / 0.08).astype(int)]
    graph.graph.initializer.append(onnx.numpy_helper.from_array(script[None], "script"))
    diarizer = tmp_path_factory.mktemp("diarizer") / "sortformer.onnx"
    onnx.save(graph, diarizer)
    with running("--diarizer", diarizer, model="whisper-tiny") as started:
        yield started
