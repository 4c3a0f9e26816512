import pytest

import stapes
from stapes.loading import SPEECH_FAMILIES
from stapes.protocols import LoadSettings
from stapes.sources.locating import locate


@pytest.fixture(scope="session")
def tiny_folder():
    return locate("whisper-tiny", SPEECH_FAMILIES, LoadSettings()).folder


@pytest.fixture(scope="session")
def tiny():
    return stapes.load("whisper-tiny", threads=1)


@pytest.fixture(scope="session")
def untouched():
    return stapes.load("whisper-tiny", threads=1, accelerate=False)


@pytest.fixture(scope="session")
def exact():
    return stapes.load("whisper-tiny", threads=1, precision="float32")
