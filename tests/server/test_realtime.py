import base64
import json
import os
import socket
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import av
import numpy as np
import openai
import pydantic
import pytest
import soxr
from openai.types.realtime import RealtimeServerEvent
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from stapes.audio.recording import read_samples

from support import RATE, ROOT, clear_clips, clips, plain, silence

ONE, TWO = clips()[:2]
HELLO = read_samples(ROOT / "examples/hello.wav")
EVENT = pydantic.TypeAdapter(RealtimeServerEvent)
COMMIT, CLEAR = {"type": "input_audio_buffer.commit"}, {"type": "input_audio_buffer.clear"}
KEY = {"Authorization": "Bearer sesame"}


def pcm(*parts, rate=24_000):
    return (np.clip(soxr.resample(np.concatenate(parts), RATE, rate), -1, 1) * 32767).astype("<i2").tobytes()


def appends(audio, size=2_400):
    chunks = (audio[at : at + size] for at in range(0, len(audio), size))
    return [{"type": "input_audio_buffer.append", "audio": base64.b64encode(chunk).decode()} for chunk in chunks]


def update(include=None, **audio_input):
    session = {"type": "transcription", "audio": {"input": audio_input}} | ({"include": include} if include else {})
    return {"type": "session.update", "session": session}


MANUAL = update(turn_detection=None)


def converse(server, *events):
    """Send events through OpenAI's client, and give all the replies, each checked against that client's types."""
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="sesame")
    with client, client.realtime.connect(extra_query={"intent": "transcription"}) as connection:
        for event in (*events, CLEAR):
            connection.send(event)
        replies, n_clears = [], events.count(CLEAR) + 1
        while len(named("cleared", replies)) < n_clears:
            replies.append(json.loads(connection.recv_bytes()))
    for reply in replies:
        if not reply["type"].endswith(".partial"):
            EVENT.validate_python(reply)
    assert len({reply["event_id"] for reply in replies}) == len(replies)
    return replies[:-1]


def name_of(event):
    return event["type"].rpartition(".")[2]


def named(name, events):
    return [event for event in events if name_of(event) == name]


def transcripts(events):
    """The text of each turn, which its deltas must add up to."""
    for turn in named("completed", events):
        deltas = [event["delta"] for event in named("delta", events) if event["item_id"] == turn["item_id"]]
        assert "".join(deltas) == turn["transcript"]
    return [plain(turn["transcript"]) for turn in named("completed", events)]


@contextmanager
def opened(server, query="", **options):
    with connect(f"ws://127.0.0.1:{server.http_port}/v1/realtime{query}", proxy=None, **options) as websocket:
        assert json.loads(websocket.recv(30))["type"] == "session.created"
        yield websocket


def status_of(server, query="", **options):
    try:
        with opened(server, query, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def until_closed(websocket):
    events = []
    with suppress(ConnectionClosed):
        while True:
            events.append(json.loads(websocket.recv(30)))
    return events, websocket.close_code


def test_the_client_commits(server):
    events = converse(server, MANUAL, *appends(pcm(ONE.samples)), COMMIT, *appends(pcm(TWO.samples)), COMMIT)
    assert transcripts(events) == [ONE.text, TWO.text]
    names = [name_of(event) for event in events if name_of(event) != "delta"]
    assert names == ["created", "updated", *["committed", "added", "done", "completed"] * 2]
    first, second = named("committed", events)
    assert (first["previous_item_id"], second["previous_item_id"]) == (None, first["item_id"])
    assert named("completed", events)[1]["usage"]["seconds"] == pytest.approx(len(TWO.samples) / RATE, abs=0.01)
    assert name_of(events[2]) == "delta"  # A streaming model's words need not wait for the commit.


def test_the_server_finds_the_turns_however_the_audio_is_cut(server):
    audio = pcm(silence(1), ONE.samples, silence(2), TWO.samples, silence(2))
    events, at_once = (converse(server, *appends(audio, size)) for size in (1_001, len(audio)))
    assert transcripts(events) == transcripts(at_once) == [ONE.text, TWO.text]
    names = [name_of(event) for event in events if name_of(event) != "delta"]
    assert names == ["created", *["speech_started", "speech_stopped", "committed", "added", "done", "completed"] * 2]
    one, two = (1_000 * len(clip.samples) / RATE for clip in (ONE, TWO))
    for replies in (events, at_once):
        starts = [event["audio_start_ms"] for event in named("speech_started", replies)]
        ends = [event["audio_end_ms"] for event in named("speech_stopped", replies)]
        assert starts == pytest.approx([1_000, 3_000 + one], abs=400)
        assert ends == pytest.approx([1_500 + one, 3_500 + one + two], abs=600)


def test_no_delta_is_taken_back_by_greedy_or_by_beam_search(server):
    speech = [event for clip in clips() for event in (*appends(pcm(clip.samples), 9_600), COMMIT)]
    for keywords in ([], ["the light", "灯"]):
        assert len(transcripts(converse(server, MANUAL, update(transcription={"keywords": keywords}), *speech))) == 12


def test_a_model_without_a_streaming_encoder(whisper_server):
    turn = update(turn_detection={"type": "semantic_vad"}, transcription={"languages": ["en", "de"]})
    events = converse(whisper_server, turn, *appends(pcm(HELLO, silence(2))))
    assert transcripts(events) == ["this is a short recording to test speech recognition"]
    assert named("completed", events)[0]["languages"] == [{"code": "en"}]
    assert not named("partial", events)


def test_text_that_may_change_comes_only_to_a_client_that_asks_for_it(whisper_server):
    with opened(whisper_server) as websocket:
        websocket.send(json.dumps(update(["item.input_audio_transcription.partial"], turn_detection=None)))
        events, chunks = [json.loads(websocket.recv(30))], iter(appends(pcm(HELLO), 24_000))
        while name_of(events[-1]) != "partial":
            websocket.send(json.dumps(next(chunks)))
            with suppress(TimeoutError):
                events.append(json.loads(websocket.recv(0.5)))
    assert plain(events[-1]["text"]).startswith("this")
    assert not named("delta", events)


def test_log_probabilities(server):
    logprobs = update(["item.input_audio_transcription.logprobs"], turn_detection=None)
    events = converse(server, logprobs, *appends(pcm(ONE.samples)), COMMIT)
    [turn] = named("completed", events)
    assert plain("".join(token["token"] for token in turn["logprobs"])) == ONE.text
    assert [token for event in named("delta", events) for token in event["logprobs"]] == turn["logprobs"]


@pytest.mark.parametrize(("kind", "codec"), [("audio/pcmu", "pcm_mulaw"), ("audio/pcma", "pcm_alaw")])
def test_telephone_audio(whisper_server, kind, codec):
    encoder = av.CodecContext.create(codec, "w")
    encoder.sample_rate, encoder.layout, encoder.format = 8_000, "mono", "s16"
    frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm(HELLO, rate=8_000), "<i2")[None], "s16", "mono")
    frame.sample_rate = 8_000
    audio = b"".join(map(bytes, encoder.encode(frame)))
    events = converse(whisper_server, update(format={"type": kind}, turn_detection=None), *appends(audio), COMMIT)
    assert "short recording" in transcripts(events)[0]


def test_clear_drops_audio_but_a_commit_within_a_sample_or_an_update_within_a_word_loses_none(server):
    audio, middle = pcm(ONE.samples, TWO.samples), 3 * len(ONE.samples) + 1
    first, second = audio[: middle // 2], audio[middle // 2 : middle]
    hinted = update(transcription={"prompt": "music"})
    dropped = [MANUAL, *appends(pcm(TWO.samples)), CLEAR]
    events = converse(
        server, *dropped, *appends(first), hinted, *appends(second), COMMIT, *appends(audio[middle:]), COMMIT
    )
    assert transcripts(events) == [ONE.text, TWO.text]


def test_an_update_keeps_what_it_leaves_out_and_a_refused_one_changes_nothing(server):
    events = converse(
        server,
        update(turn_detection={"type": "server_vad", "silence_duration_ms": 350}, transcription={"language": "en"}),
        update(turn_detection=None, transcription={"language": "Klingon"}),
        update(transcription={"prompt": "Lamp 2"}, noise_reduction={"type": "far_field"}),
        update(transcription={"model": "gpt-realtime-whisper"}),
    )
    assert [name_of(event) for event in events] == ["created", "updated", "error", "updated", "updated"]
    kept, live = (event["session"]["audio"]["input"] for event in events[-2:])
    assert (kept["turn_detection"]["silence_duration_ms"], kept["transcription"]["language"]) == (350, "en")
    assert live["turn_detection"] is None


def test_each_bad_event_gets_an_error_and_the_session_goes_on(server):
    append = {"type": "input_audio_buffer.append"}
    bad = [
        ("{", "invalid_json"),
        ("[]", "invalid_json"),
        ("[" * 50_000, "invalid_json"),
        (b"\0\1", "invalid_json"),
        ("[" + "[]," * 10**6 + "[]]", "event_too_large"),
        (update(transcription={"prompt": "x" * 10**5}), "event_too_large"),
        ({"type": ["response.create"]}, "invalid_value"),
        (append, "invalid_value"),
        (append | {"audio": "not base64!"}, "invalid_value"),
        (append | {"audio": "é"}, "invalid_value"),
        (append | {"audio": 7}, "invalid_value"),
        ({"type": "session.update"}, "invalid_value"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "invalid_value"),
        ({"type": "session.update", "session": {"input_audio_format": "g711_ulaw"}}, "unknown_parameter"),
        (update(format={"type": "audio/pcm", "rate": 1}), "invalid_value"),
        (update(transcription={"keywords": [None]}), "invalid_value"),
        (update(transcription={"model": "whisper-large"}), "model_not_found"),
        (update(turn_detection={"silence_duration_ms": float("nan")}), "invalid_value"),
        (COMMIT | {"event_id": "mine"}, "input_audio_buffer_commit_empty"),
    ]
    with opened(server) as websocket:
        for event, code in bad:
            websocket.send(json.dumps(event) if isinstance(event, dict) else event)
            error = EVENT.validate_json(websocket.recv(30)).error
            assert error.code == code, str(event)[:80]
        assert error.event_id == "mine"
        for event in [MANUAL, *appends(pcm(ONE.samples)), COMMIT]:
            websocket.send(json.dumps(event))
        assert plain(next(e for e in map(json.loads, websocket) if name_of(e) == "completed")["transcript"]) == ONE.text


def test_ten_clients_each_get_their_own_transcript(server):
    def heard(clip):
        return transcripts(converse(server, MANUAL, *appends(pcm(clip.samples)), COMMIT))

    with ThreadPoolExecutor(10) as pool:
        assert list(pool.map(heard, clear_clips())) == [[clip.text] for clip in clear_clips()]


def test_each_session_gets_a_line_in_the_log(server):
    converse(server, *appends(bytes(2 * 24_000 * 7), 10**6))
    server.wait_for_log(r"/v1/realtime from 127.0.0.1: done, 7.0 s of audio in \d+\.\d\d s\n")


@pytest.mark.parametrize(
    ("query", "options", "status"),
    [
        ("", {}, 401),
        ("", {"subprotocols": ["realtime", "openai-insecure-api-key.wrong"]}, 401),
        ("", {"subprotocols": ["realtime", "openai-insecure-api-key.%73esame"]}, 101),
        ("", {"additional_headers": KEY, "origin": "https://other.example"}, 403),
        ("", {"additional_headers": KEY, "origin": "https://app.example"}, 101),
        ("?model=whisper-large", {"additional_headers": KEY}, 404),
    ],
)
def test_who_may_connect(strict_server, query, options, status):
    strict_server.wait_for_requests(0)
    assert status_of(strict_server, query, **options) == status


def test_limits(strict_server):
    with opened(strict_server, additional_headers=KEY) as websocket:
        with suppress(ConnectionClosed):
            websocket.send(json.dumps(appends(bytes(2**20), 2**20)[0]))
        assert until_closed(websocket)[1] in (1009, 1006)  # With the frame unread, a reset may overtake the reason.
    with opened(strict_server, additional_headers=KEY) as websocket:
        for event in appends(bytes(2 * 24_000 * 25), 500_000):
            websocket.send(json.dumps(event))
        events, code = until_closed(websocket)
        assert (events[-1]["error"]["code"], code) == ("audio_too_long", 1008)
    strict_server.wait_for_requests(0)
    with ExitStack() as stack:
        idle = [stack.enter_context(opened(strict_server, additional_headers=KEY)) for _ in range(2)]
        assert status_of(strict_server, additional_headers=KEY) == 429
        assert [until_closed(websocket) for websocket in idle] == [([], 1001)] * 2


def frame(payload, opcode=1):
    length = bytes([128 + len(payload)]) if len(payload) < 126 else struct.pack("!BQ", 255, len(payload))
    return bytes([128 + opcode]) + length + bytes(4) + payload


def by_hand(server, wire):
    """A client that reads nothing but the handshake, and never says goodbye."""
    connection = socket.create_connection(("127.0.0.1", server.http_port), 30)
    connection.sendall(
        b"GET /v1/realtime HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer sesame\r\nUpgrade: websocket\r\n"
        b"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    )
    assert connection.recv(12) == b"HTTP/1.1 101"
    with suppress(ConnectionError):
        connection.sendall(wire)
    return connection


def test_a_client_that_stops_reading_loses_its_place(strict_server):
    echoed = frame(json.dumps({"type": "?", "event_id": "x" * 60_000}).encode())
    with by_hand(strict_server, echoed * 400):
        strict_server.wait_for_requests(0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_300_clients_that_vanish_or_send_nonsense_leave_nothing_behind(server):
    speech = frame(json.dumps(appends(pcm(ONE.samples), 10**6)[0]).encode())
    oversize, large = struct.pack("!BBQ", 129, 255, 2**40), frame(b"x" * 2**20)

    def footprint_after(rounds):
        for _ in range(rounds):
            for wire in (speech, speech[:9_999], speech + oversize, large, frame(b"\xff"), b""):
                by_hand(server, wire).close()
            server.wait_for_requests(0)
        return server.footprint()

    megabytes, files = footprint_after(10)
    later_megabytes, later_files = footprint_after(40)
    assert later_megabytes < megabytes + 8
    assert later_files <= files + 5
    assert transcripts(converse(server, MANUAL, *appends(pcm(ONE.samples)), COMMIT)) == [ONE.text]


@pytest.mark.skipif("LIVEKIT_PYTHON" not in os.environ, reason="needs a Python that has livekit-plugins-openai")
def test_livekits_own_class(server):
    command = [os.environ["LIVEKIT_PYTHON"], ROOT / "tests/server/livekit_client.py", f"{server.url}/v1"]
    audio = pcm(silence(1), ONE.samples, silence(2), TWO.samples, silence(2))
    events = [json.loads(line) for line in subprocess.check_output(command, input=audio).splitlines()]
    kinds = [kind for kind, _ in events if kind not in ("interim_transcript", "recognition_usage")]
    assert kinds == ["start_of_speech", "end_of_speech", "final_transcript"] * 2
    assert [plain(text) for kind, text in events if kind == "final_transcript"] == [ONE.text, TWO.text]
