import pytest

import stapes
from stapes.errors import ArgumentError
from stapes.server.hints import Trial
from stapes.server.limits import Limits
from stapes.server.service import Service

from support import MINIATURES, STREAMING_MODEL

OFFERED = {"Lamp 2": None, "car wash": 2.0, "the light": None}


@pytest.mark.parametrize(
    ("model", "usable", "logged"),
    [
        (STREAMING_MODEL, {"car wash": 2.0, "the light": None}, "left out the hotwords 'Lamp 2': "),
        ("whisper-tiny", dict.fromkeys(OFFERED), "takes 'car wash' without weights"),
        (MINIATURES / "canary", {}, "'Lamp 2', 'car wash', 'the light': Canary takes no hotwords"),
    ],
    ids=["zipformer", "whisper", "canary"],
)
def test_each_family_keeps_the_phrases_that_it_can_take(model, usable, logged, caplog):
    assert Trial(stapes.load(model, threads=1), {"language": "en"}).hotwords(OFFERED) == usable
    assert logged in caplog.text


def test_a_full_prompt_keeps_the_servers_own_phrases_and_as_many_more_as_fit():
    whisper = stapes.load("whisper-tiny", threads=1)
    names = [f"lamp {number}" for number in range(150)]
    service = Service(whisper, "whisper-tiny", {"hotwords": {"Aoife": None}}, Limits())
    own, *kept = service.arguments(["en"], names)["hotwords"]
    assert (own, kept) == ("Aoife", names[: len(kept)])
    with pytest.raises(ArgumentError, match="give fewer"):
        whisper.stream(language="en", hotwords=[own, *names[: len(kept) + 1]])


@pytest.mark.parametrize(
    ("model", "default", "offered", "chosen"),
    [
        ("whisper-tiny", "fr", ["en", "Klingon", "de"], ["en", "de"]),
        ("whisper-tiny", "zh-TW", ["zh"], "zh-TW"),
        (MINIATURES / "canary", "de", ["en", "de"], "de"),
    ],
    ids=["unknown ones are left out", "a bare code keeps the script", "a model that cannot detect"],
)
def test_the_languages_of_a_request(model, default, offered, chosen):
    service = Service(stapes.load(model, threads=1), "small", {"language": default}, Limits())
    assert service.arguments(offered)["language"] == chosen


def test_a_server_of_a_hub_id_answers_to_the_catalogues_name():
    service = Service(None, "GilgameshWind/X-ASR-zh-en", {}, Limits())
    assert [service.answers_to(name) for name in ("x-asr-zh-en", "other/x-asr-zh-en")] == [True, False]
