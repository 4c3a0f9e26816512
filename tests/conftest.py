import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import stapes
from stapes.errors import DownloadError
from stapes.nn import instruction_sets
from stapes.nn.cores import usable_cores

MOST_WORKERS = 4

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # The reference packages import onnxruntime themselves.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Idle threads would spin in every process that a test starts.
os.environ["STAPES_STRICT"] = "1"

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with Ctrl-C ignored.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def is_worker(config):
    return hasattr(config, "workerinput")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """Spread the whole suite over the cores, a file at a time, unless `-n` is given. Named tests run in one process."""
    whole_suite = config.args_source is pytest.Config.ArgsSource.TESTPATHS and not is_worker(config)
    if whole_suite and config.getoption("numprocesses", default=0) is None and not config.option.usepdb:
        config.option.numprocesses, config.option.dist = min(usable_cores(), MOST_WORKERS), "loadfile"
    return (yield)


def pytest_collection_finish():
    gc.freeze()  # Preparing a model collects garbage, which would search all the reference packages every time.


@pytest.fixture(scope="session", autouse=True)
def private_cache(request, tmp_path_factory):
    """Prepare every model afresh, once per run for all workers, and leave the user's cache alone."""
    own = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STAPES_CACHE", str((own.parent if is_worker(request.config) else own) / "cache"))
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


@pytest.fixture(scope="session")
def parakeet():
    try:
        return stapes.load("parakeet-tdt-0.6b-v3", threads=1)
    except DownloadError as refusal:
        pytest.skip(f"the hub refuses Parakeet: {refusal}")
