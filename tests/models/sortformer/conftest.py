import pytest

import stapes

from conversations import DIARIZER


@pytest.fixture(scope="session")
def diarizer():
    return stapes.load_diarizer(DIARIZER, threads=1)
