"""What clients and the log are told when the model goes wrong. The server runs in this process, so that it can."""

import asyncio
import json

import openai
from websockets.asyncio.client import connect

import stapes
from stapes.cli.terminal import show_log
from stapes.errors import ModelError
from stapes.pipeline.stream import Stream
from stapes.server.limits import Limits
from stapes.server.openai.access import Access
from stapes.server.openai.server import serving
from stapes.server.service import Service

from support import MINIATURES, STREAMING_MODEL, clips


def test_a_truncated_segment_is_logged_with_its_time(capsys):
    decoding = {"language": "en", "options": stapes.AttentionOptions(max_tokens=1)}
    service = Service(stapes.load(MINIATURES / "canary", threads=1), "canary", decoding, Limits())

    async def transcribe():
        async with (
            serving(service, "127.0.0.1", 0, Access()) as url,
            openai.AsyncOpenAI(base_url=url, api_key="any") as client,
        ):
            await client.audio.transcriptions.create(model="canary", file=clips()[0].path.read_bytes())

    with show_log():
        asyncio.run(transcribe())
    assert "warning: Words may be missing near 0:00:0" in capsys.readouterr().err


def test_a_turn_that_the_model_fails_on_ends_alone_and_only_the_log_has_the_path(monkeypatch, caplog):
    def fail(_):
        monkeypatch.undo()
        raise ModelError("/srv/models/encoder.onnx failed")

    async def two_turns():
        async with (
            serving(service, "127.0.0.1", 0, Access()) as url,
            connect(f"ws{url[4:]}/realtime", proxy=None) as socket,
        ):
            for _ in range(2):
                await socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": "AAAA" * 4_000}))
                await socket.send(json.dumps({"type": "input_audio_buffer.commit"}))
            return [await asyncio.wait_for(socket.recv(), 30) for _ in range(9)]

    service = Service(stapes.load(STREAMING_MODEL, threads=1), "small", {}, Limits())
    monkeypatch.setattr(Stream, "finish", fail)
    replies = asyncio.run(two_turns())
    assert [json.loads(reply)["type"].rpartition(".")[2] for reply in replies[4::4]] == ["failed", "completed"]
    assert ("/srv" in "".join(replies), "/srv" in caplog.text) == (False, True)
