"""Power cuts, full disks and privacy, in real processes."""

import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time

import pytest

import stapes
from stapes.nn.threads import POOL_SIZE, Share
from stapes.sources.cache import entries

from support import MINIATURES, RATE, ROOT, clips

CLIP = clips()[0]
USE = """
import sys, stapes
folder, audio = sys.argv[1:]
if "sortformer" in folder:
    model = stapes.load_diarizer(folder, threads=1)
    result = model.diarize(audio)
else:
    model = stapes.load(folder, threads=1)
    result = model.transcribe(audio, language="en")
print(model.info, repr(result))
"""
NAMES = ["zipformer-streaming", "canary", "sortformer"]
every_miniature = pytest.mark.parametrize("name", NAMES)


def start(model, *wrapper, **arguments):
    command = [*wrapper, sys.executable, "-c", USE, str(model), str(CLIP.path)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **arguments)


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return printed


class EndlessWav:
    def __init__(self):
        layout = struct.pack("<IHHIIHH", 16, 1, 1, RATE, 2 * RATE, 2, 16)
        self._pending = b"RIFF\xff\xff\xff\xffWAVEfmt " + layout + b"data\xff\xff\xff\xff"

    def read(self, size):
        self._pending = self._pending or (CLIP.samples * 32767).astype("<i2").tobytes()
        data, self._pending = self._pending[:size], self._pending[size:]
        return data


@pytest.fixture(scope="module")
def expected(private_cache):
    return {name: output(start(MINIATURES / name)) for name in NAMES}


@every_miniature
def test_a_load_after_killed_preparations_is_right(name, expected, empty_cache):
    chance = random.Random(0)
    for _ in range(3):
        process = start(MINIATURES / name)
        while process.poll() is None and not any(empty_cache.glob("prepared/*/*")):
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.2))
        process.kill()
        process.communicate()
    assert output(start(MINIATURES / name)) == expected[name]
    assert "unfinished" not in [entry.recipe for entry in entries()]


@every_miniature
def test_a_cache_that_is_full_then_shared_then_truncated_then_unwritable(name, expected, empty_cache):
    """In one story, since each step would otherwise need a preparation of its own first."""
    process = start(MINIATURES / name, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)))
    assert "set STAPES_CACHE to a folder with room" in process.communicate(timeout=300)[1]

    at_once = [start(MINIATURES / name) for _ in range(2)]
    assert list(map(output, at_once)) == [expected[name]] * 2

    largest = max(empty_cache.glob("prepared/*/*"), key=os.path.getsize)
    os.truncate(largest, largest.stat().st_size // 2)
    assert output(start(MINIATURES / name)) == expected[name]

    shutil.rmtree(empty_cache)
    empty_cache.touch()  # Unlike permissions, this stops root too.
    assert output(start(MINIATURES / name)) == expected[name]


SHORT_OF_MEMORY = """
import resource, sys, stapes.cli, stapes.models.zipformer.prepare
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + int(sys.argv.pop()), -1))
stapes.cli.main()
"""


@pytest.mark.skipif(sys.platform != "linux" or "ASAN_OPTIONS" in os.environ, reason="limits the address space")
def test_a_first_load_without_the_memory_says_so_and_caches_nothing(empty_cache):
    command = [sys.executable, "-c", SHORT_OF_MEMORY, "prepare", "-m", MINIATURES / "zipformer-offline", "8000000"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    (line,) = (line for line in result.stderr.splitlines() if "Preparing" not in line)
    assert (result.returncode, entries()) == (1, [])
    assert "not enough memory" in line


def test_a_model_replaced_under_the_same_name_is_the_new_one(tmp_path):
    folder = shutil.copytree(MINIATURES / "zipformer-streaming", tmp_path / "model")
    old = stapes.load(folder)
    shutil.copytree(MINIATURES / "zipformer-offline", folder, dirs_exist_ok=True)
    new = stapes.load(folder)
    assert (old.info.streaming, new.info.streaming) == (True, False)
    assert old.transcribe(CLIP.path).text == new.transcribe(CLIP.path).text == CLIP.text.upper()


@pytest.mark.parametrize("name", ["zipformer-streaming", "zipformer-offline", "canary"])
def test_ctrl_c_interrupts_a_recording_that_never_ends(name):
    recognizer, begun = stapes.load(MINIATURES / name, threads=2), threading.Event()
    threading.Thread(target=lambda: begun.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True).start()

    def progress(done, _total):
        assert done < 3600, "the interruption was lost"
        if done > 30:
            begun.set()

    with pytest.raises(KeyboardInterrupt) as _kept:  # Its traceback holds the decoder.
        recognizer.transcribe(EndlessWav(), language="en", progress=progress)
    all_free = threading.Barrier(POOL_SIZE, timeout=30)
    assert len(list(Share(POOL_SIZE).map(lambda _: all_free.wait(), range(POOL_SIZE), timeout=30))) == POOL_SIZE


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("model", ["whisper-tiny", MINIATURES / "sortformer"], ids=["whisper", "sortformer"])
def test_a_cached_model_opens_no_socket_and_leaves_no_file(model, tmp_path):
    output(start(model))
    home, trace = tmp_path / "home", tmp_path / "trace"
    home.mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH", "STAPES_CACHE") if name in os.environ}
    environment |= {"HOME": str(home), "TMPDIR": str(home)}  # Nothing tells onnxruntime to keep quiet but stapes.
    assert output(start(model, "strace", "-f", "-e", "trace=network", "-o", trace, env=environment, cwd=ROOT))
    assert [line for line in trace.read_text().splitlines() if "(" in line] == []
    assert list(home.iterdir()) == []
