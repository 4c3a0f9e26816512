import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from stapes.nn import instruction_sets

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # The reference packages import onnxruntime themselves.
os.environ["STAPES_STRICT"] = "1"

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with Ctrl-C ignored.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Prepare every model afresh, once per run, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAPES_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=instruction_sets())
def each_instruction_set(request, monkeypatch):
    monkeypatch.setenv("STAPES_INSTRUCTION_SET", request.param)
    return request.param


def optional_folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def test_data():
    """Public recordings, small trained models and reference arrays that are too large to keep here."""
    return optional_folder("STAPES_TEST_DATA")


@pytest.fixture(scope="session")
def standins():
    return optional_folder("STANDINS")
