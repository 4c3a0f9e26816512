import asyncio
import io
import json
import socket
import subprocess

import numpy as np
import pytest
import soxr
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient, AsyncUnixClient
from wyoming.event import Event, read_event, write_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping

from stapes.audio.recording import read_samples

from support import RATE, ROOT, STAPES, STREAMING_MODEL, clear_clips, clips, plain, trimmed

ONE, TWO = clips()[:2]


def speech(pcm, rate=RATE, width=2, channels=1, size=2_048):
    chunks = [AudioChunk(rate, width, channels, pcm[at : at + size]) for at in range(0, len(pcm), size)]
    return [AudioStart(rate, width, channels), *chunks]


def encoded(*events):
    with io.BytesIO() as wire:
        for event in events:
            write_event(event if isinstance(event, Event) else event.event(), wire)
        return wire.getvalue()


async def until(client, kind):
    events = [await client.read_event()]
    while events[-1].type not in (kind, "error"):
        events.append(await client.read_event())
    return events


async def ask(server, events, last="transcript"):
    async with asyncio.timeout(30), AsyncTcpClient("127.0.0.1", server.wyoming_port) as client:
        for event in events:
            await client.write_event(event.event())
        return await until(client, last)


def heard(server, events):
    return plain(Transcript.from_event(asyncio.run(ask(server, events))[-1]).text)


def exchange(server, wire):
    """Send bytes, close the sending half, and read every reply."""
    with socket.create_connection(("127.0.0.1", server.wyoming_port), 30) as connection:
        connection.sendall(wire)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as replies:
            return list(iter(lambda: read_event(replies), None))


def test_describe_offers_what_home_assistant_needs(server):
    [program] = Info.from_event(asyncio.run(ask(server, [Describe()], "info"))[-1]).asr
    assert (program.installed, program.requires_external_vad, program.models[0].name) == (
        True,
        True,
        STREAMING_MODEL.name,
    )
    assert "en" in program.models[0].languages


def test_traditional_characters_are_offered(whisper_server):
    [program] = Info.from_event(exchange(whisper_server, encoded(Describe()))[0]).asr
    assert {"zh", "zh-TW"} <= set(program.models[0].languages)


def test_traditional_characters_are_written(whisper_server, test_data):
    pcm = (read_samples(test_data / "audio/multilingual/fleurs-zh-1883.flac") * 32767).astype("<i2").tobytes()
    text = heard(whisper_server, [Transcribe(language="zh-TW"), *speech(pcm), AudioStop()])
    assert ("開始" in text, "开" in text) == (True, False)


def test_words_come_while_the_person_speaks_and_describe_is_answered_meanwhile(server):
    async def converse():
        async with asyncio.timeout(30), AsyncTcpClient("127.0.0.1", server.wyoming_port) as client:
            for event in [Transcribe(language="en-US", context={"id": 7}), *speech(ONE.pcm)]:
                await client.write_event(event.event())
            events = await until(client, "transcript-chunk")
            await client.write_event(Describe().event())
            events += await until(client, "info")
            await client.write_event(AudioStop().event())
            return events + await until(client, "transcript-stop")

    events = asyncio.run(converse())
    transcript = Transcript.from_event(events[-2])
    assert (events[0].type, plain(transcript.text), transcript.context) == ("transcript-start", ONE.text, {"id": 7})
    assert [event.data["text"] for event in events if event.type == "transcript-chunk"][-1] == transcript.text


def test_words_come_while_the_person_speaks_from_a_model_with_no_streaming_encoder(whisper_server):
    pcm = (read_samples(ROOT / "examples/hello.wav")[: 2 * RATE] * 32767).astype("<i2").tobytes()

    async def converse():
        async with asyncio.timeout(30), AsyncTcpClient("127.0.0.1", whisper_server.wyoming_port) as client:
            reply = asyncio.create_task(until(client, "transcript-chunk"))
            for event in speech(pcm, size=8_000):
                await client.write_event(event.event())
                await asyncio.wait([reply], timeout=0.25)
            return await reply

    assert plain(asyncio.run(converse())[-1].data["text"]).startswith("this")


def test_each_utterance_gets_a_line_in_the_log(server):
    assert heard(server, [*speech(ONE.pcm.ljust(2 * 7 * RATE, b"\0")), AudioStop()]) == ONE.text
    server.wait_for_log(r"Wyoming from 127.0.0.1: done, 7.0 s of audio in \d+\.\d\d s\n")


def test_twenty_clients_each_get_their_own_transcript(server):
    chosen = clear_clips() * 2

    async def crowd():
        return await asyncio.gather(*(ask(server, [*speech(clip.pcm), AudioStop()]) for clip in chosen))

    assert [plain(events[-1].data["text"]) for events in asyncio.run(crowd())] == [clip.text for clip in chosen]


def test_one_connection_may_start_over_and_ask_again(server):
    wire = encoded(
        *speech(TWO.pcm[:30_000]), *speech(ONE.pcm), AudioStop(), Event("new"), *speech(TWO.pcm), AudioStop()
    )
    replies = exchange(server, wire + encoded(AudioStop()))
    assert [plain(event.data["text"]) for event in replies if event.type == "transcript"] == [ONE.text, TWO.text, ""]


def test_wide_stereo_at_another_rate_cut_anywhere(server):
    stereo = (soxr.resample(ONE.samples, RATE, 44_100) * 2**30).astype("<i4").repeat(2)
    assert heard(server, [*speech(stereo.tobytes(), 44_100, 4, 2, size=4_099), AudioStop()]) == ONE.text


def test_channels_in_opposite_phase_do_not_cancel(server):
    stereo = (ONE.samples[:, None] * [32767, -32767]).astype("<i2")
    assert heard(server, [*speech(stereo.tobytes(), channels=2), AudioStop()]) == ONE.text


def test_data_may_stand_in_the_header(server):
    [pong] = exchange(server, json.dumps({"type": "ping", "data": {"text": "hi"}}).encode() + b"\n")
    assert (pong.type, pong.data) == ("pong", {"text": "hi"})


def test_hints_that_the_model_cannot_take_are_left_out(server):
    hinted = Transcribe(transcript_names=["the light", "灯"], transcript_terms=["music"])
    assert heard(server, [hinted, *speech(TWO.pcm), AudioStop()]) == TWO.text


def test_a_model_with_no_streaming_encoder_and_more_hints_than_its_prompt_holds(whisper_server):
    hinted = Transcribe(language="en", transcript_terms=[f"bedroom lamp {number}" for number in range(150)])
    pcm = (read_samples(ROOT / "examples/hello.wav") * 32767).astype("<i2").tobytes()
    assert "short recording" in heard(whisper_server, [hinted, *speech(pcm), AudioStop()])
    left_out = whisper_server.wait_for_log("left out the hotwords .*")
    assert ("lamp 20'" in left_out, "lamp 149': the model has no room" in left_out) == (False, True)


@pytest.mark.parametrize(
    ("wire", "code"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "malformed"),
        (b"[1]\n", "malformed"),
        (b"{}\n", "malformed"),
        (b"x" * 100_000, "malformed"),
        (b'{"type": "ping", "data": [1]}\n', "malformed"),
        (b'{"type": "ping", "data_length": "9"}\n', "malformed"),
        (b'{"type": "audio-chunk", "payload_length": 99999999999}\n', "event_too_large"),
        (encoded(Event("audio-start", {"rate": "fast"})), "malformed"),
        (encoded(AudioStart(RATE, 7, 1)), "malformed"),
        (encoded(AudioStart(1, 2, 1)), "invalid_value"),
        (encoded(AudioStart(RATE, 2, 1), AudioChunk(8_000, 2, 1, b"00")), "malformed"),
        (encoded(Transcribe(language="Klingon"), *speech(ONE.pcm), AudioStop()), "invalid_value"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_gets_an_error(server, wire, code):
    last = exchange(server, wire)[-1]
    assert (last.type, last.data["code"]) == ("error", code)


def test_the_server_can_end_the_turn_itself(strict_server):
    [program] = Info.from_event(exchange(strict_server, encoded(Describe()))[0]).asr
    assert not program.requires_external_vad
    assert heard(strict_server, speech(ONE.pcm + bytes(4 * RATE) + TWO.pcm)) == ONE.text
    assert heard(strict_server, speech(np.zeros(16 * RATE, np.int16).tobytes())) == ""


def test_a_breath_does_not_end_a_long_turn(strict_server):
    chosen = clear_clips()[:6]
    pcm = b"".join((trimmed(clip.samples) * 32767).astype("<i2").tobytes() + bytes(12_800) for clip in chosen)
    assert len(pcm) > 2 * 12 * RATE
    assert heard(strict_server, speech(pcm + bytes(4 * RATE))).endswith(chosen[-1].text)


def test_limits(strict_server):
    too_long = exchange(strict_server, encoded(*speech(bytes(2 * 30 * RATE), size=10**6)))
    assert too_long[-1].data["code"] == "audio_too_long"

    async def crowd():
        return await asyncio.gather(*(ask(strict_server, [Ping()]) for _ in range(3)))

    assert sorted(events[-1].data["code"] for events in asyncio.run(crowd())) == ["busy", "idle", "idle"]


def test_standard_input_and_output():
    command = [*STAPES, "serve", "--model", STREAMING_MODEL, "--wyoming", "stdio://"]
    replies = io.BytesIO(
        subprocess.run(command, input=encoded(*speech(ONE.pcm), AudioStop()), capture_output=True).stdout
    )
    assert plain(list(iter(lambda: read_event(replies), None))[-2].data["text"]) == ONE.text


def test_a_unix_socket_replaces_a_dead_one_but_not_a_live_one(tmp_path, monkeypatch):
    async def transcribe():
        async with asyncio.timeout(30), AsyncUnixClient("socket") as client:
            for event in [*speech(ONE.pcm), AudioStop()]:
                await client.write_event(event.event())
            return plain((await until(client, "transcript"))[-1].data["text"])

    monkeypatch.chdir(tmp_path)  # A socket's path may be only about 100 bytes long.
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("socket")
    command = [*STAPES, "serve", "--model", STREAMING_MODEL, "--wyoming", "unix://socket"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        try:
            assert any("serving" in line for line in first.stderr)
            second = subprocess.run(command, capture_output=True, text=True, timeout=60)
            assert (second.returncode, "choose another path" in second.stderr) == (1, True)
            assert asyncio.run(transcribe()) == ONE.text
        finally:
            first.terminate()
    assert (first.returncode, list(tmp_path.iterdir())) == (0, [])
