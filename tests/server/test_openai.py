import http.client
import io
import json
import socket
import subprocess
import sys
import wave
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest
from openai.types.audio import Transcription, TranscriptionDiarized, TranscriptionVerbose

from support import RATE, ROOT, STAPES, STREAMING_MODEL, clear_clips, clips, plain

ONE, TWO = clips()[:2]
HELLO, HELLO_TEXT = ROOT / "examples/hello.wav", "This is a short recording to test speech recognition."
PATH = "/v1/audio/transcriptions"
FORM_TYPE = "multipart/form-data; boundary=b0undary"


def client_of(server, key="any"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0, timeout=30)


@pytest.fixture(scope="module")
def client(server):
    return client_of(server)


def transcribe(client, file=ONE.path, **arguments):
    return client.audio.transcriptions.create(file=file, **{"model": "whisper-1"} | arguments)


def wav(pcm, rate=RATE):
    content = io.BytesIO()
    with wave.open(content, "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    return content.getvalue()


def form(content):
    return (
        b'--b0undary\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%b\r\n--b0undary--' % content
    )


def post(server, body, claimed_length=None):
    """Start a request by hand, and leave the connection open."""
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=30)
    length = {"Content-Length": claimed_length} if claimed_length else {}
    connection.request("POST", PATH, body, {"Content-Type": FORM_TYPE, "Authorization": "Bearer sesame"} | length)
    return connection


def outcome(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, json.load(response).get("error", {}).get("code")


def test_the_example_in_the_manual(server, capsys):
    code = (ROOT / "docs/servers.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0]
    exec(code.replace("http://127.0.0.1:8000", server.url).replace("talk.mp3", str(ONE.path)), {})
    assert plain(capsys.readouterr().out) == ONE.text


def test_only_a_wrong_base_url_is_blamed_for_an_unknown_path(server, client):
    with pytest.raises(openai.NotFoundError, match="must end in /v1"):
        client.with_options(base_url=server.url).models.list()
    with pytest.raises(openai.NotFoundError, match=r"/v1/files: Not Found(?!;)"):
        client.files.list()


def test_every_format(client):
    result = Transcription.model_validate(transcribe(client, include=["logprobs"]).to_dict())
    assert plain(result.text) == plain("".join(token.token for token in result.logprobs)) == ONE.text
    assert plain(transcribe(client, response_format="text")) == ONE.text
    assert transcribe(client, response_format="srt").startswith("1\n00:00:00,")
    assert plain(transcribe(client, response_format="vtt")).endswith(ONE.text)


def test_verbose_json(client):
    reply = transcribe(
        client, response_format="verbose_json", timestamp_granularities=["word", "segment"], language="en"
    )
    result = TranscriptionVerbose.model_validate(reply.to_dict())
    assert (result.language, result.duration) == ("english", pytest.approx(len(ONE.samples) / RATE, abs=1e-3))
    assert [plain(word.word) for word in result.words] == ONE.text.split()
    assert plain(result.segments[0].text) == ONE.text


def test_streamed_deltas_add_up_to_the_text(client):
    *deltas, done = transcribe(client, wav(ONE.pcm + bytes(6 * RATE) + TWO.pcm), stream=True)
    assert len(deltas) == 2
    assert "".join(event.delta for event in deltas) == done.text
    assert plain(done.text) == f"{ONE.text} {TWO.text}"


def test_hints_never_fail_a_request_and_the_log_names_the_keywords_left_out(server, client):
    keywords = ["the light", "灯", "long " * 50]
    assert plain(transcribe(client, keywords=keywords, prompt="Lights, my PIN is 4711, music.").text) == ONE.text
    assert "'灯', 'long long" in server.wait_for_log("left out the hotwords .*")
    server.wait_for_log("left out 1 of a prompt's phrases")
    assert "4711" not in server.log()


def test_a_server_starts_without_the_hotwords_that_its_model_cannot_spell(strict_server):
    assert "left out the hotwords 'Lamp 2', 'Büro': " in strict_server.log()


def test_a_refusal_beside_hints_names_the_real_fault_and_no_path(client):
    with pytest.raises(openai.BadRequestError, match="Klingon") as refusal:
        transcribe(client, keywords=["灯"], language="Klingon")
    assert STREAMING_MODEL.name not in str(refusal.value)


@pytest.mark.parametrize("name", ["whisper-tiny", "openai/whisper-tiny", "OpenAI/Whisper-Tiny"])
def test_a_model_answers_to_its_other_names(whisper_server, name):
    assert transcribe(client_of(whisper_server), HELLO, model=name).text == HELLO_TEXT
    with pytest.raises(openai.NotFoundError):
        client_of(whisper_server).models.retrieve(name[:-4] + "base")


def test_whisper_1_ignores_stream_for_a_format_that_has_no_events(client):
    reply = transcribe(client, response_format="verbose_json", extra_body={"stream": True})
    assert plain(TranscriptionVerbose.model_validate(reply.to_dict()).segments[0].text) == ONE.text
    assert transcribe(client, response_format="srt", extra_body={"stream": True}).startswith("1\n00:00:00,")


def test_the_language_is_one_of_those_offered_and_the_reply_says_which(whisper_server):
    client = client_of(whisper_server)
    assert transcribe(client, HELLO, languages=["de", "en"]).to_dict()["languages"] == [{"code": "en"}]
    *_, done = transcribe(client, HELLO, languages=["de", "fr"], stream=True)
    assert [language.code for language in done.languages] in (["de"], ["fr"])


def test_an_accent_is_not_taken_for_a_language_that_was_not_offered(whisper_server, test_data):
    reply = transcribe(client_of(whisper_server), test_data / "faults/accented-command.flac", languages=["en", "de"])
    assert [language.code for language in reply.languages] in (["en"], ["de"])


def test_speakers(whisper_server):
    with wave.open(str(HELLO)) as hello:
        pcm = hello.readframes(hello.getnframes())
        meeting = wav(pcm + bytes(4 * hello.getframerate()) + pcm, hello.getframerate())
    reply = transcribe(client_of(whisper_server), meeting, response_format="diarized_json")
    segments = TranscriptionDiarized.model_validate(reply.to_dict()).segments
    assert [(segment.speaker, segment.text) for segment in segments] == [("A", HELLO_TEXT), ("B", HELLO_TEXT)]
    *streamed, _ = transcribe(client_of(whisper_server), meeting, response_format="diarized_json", stream=True)
    assert [event.to_dict() for event in streamed] == [segment.to_dict() for segment in segments]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_translations(whisper_server, client):
    translations = client_of(whisper_server).audio.translations
    result = translations.create(file=HELLO, model="whisper-1", response_format="verbose_json", prompt="A test.")
    assert (result.task, result.language, result.text) == ("translate", "english", HELLO_TEXT)
    with pytest.raises(openai.BadRequestError, match="translat"):
        client.audio.translations.create(file=ONE.path, model="whisper-1")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_spanish_comes_back_in_english(whisper_server, test_data):
    spanish = test_data / "audio/formats/mls-spanish.opus"
    words = plain(client_of(whisper_server).audio.translations.create(file=spanish, model="whisper-1").text).split()
    assert {"the", "surprise"} <= set(words)


def test_a_request_cannot_load_a_model(client):
    assert [model.id for model in client.models.list()] == [STREAMING_MODEL.name, "whisper-1"]
    assert client.models.retrieve("whisper-1").id == "whisper-1"
    with pytest.raises(openai.NotFoundError, match="whisper-1"):
        transcribe(client, model=str(STREAMING_MODEL.with_name("zipformer-offline")))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"file": b""}, "empty"),
        ({"file": b"words", "stream": True}, "not audio"),
        ({"file": ("a.ffconcat", f"ffconcat version 1.0\nfile {ONE.path}\n".encode())}, "not audio"),
        ({"response_format": "doc"}, "response_format"),
        ({"response_format": "diarized_json"}, "--speakers"),
        ({"response_format": "srt", "stream": True, "model": "gpt-4o-transcribe"}, "cannot be streamed"),
        ({"timestamp_granularities": ["word"]}, "verbose_json"),
        ({"known_speaker_names": ["Ann"]}, "not supported"),
        ({"language": "Klingon"}, "Klingon"),
    ],
)
def test_a_bad_request_says_why(client, arguments, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        transcribe(client, **arguments)


def test_a_damaged_upload_says_so(client):
    result = transcribe(client, wav(ONE.pcm + TWO.pcm)[: 44 + len(ONE.pcm)])
    assert (plain(result.text), result.damage) == (ONE.text, "it is cut short at 2.7 s")


def test_twenty_clients_each_get_their_own_transcript(client):
    chosen = clear_clips() * 2
    with ThreadPoolExecutor(20) as pool:
        texts = pool.map(lambda clip: plain(transcribe(client, clip.path).text), chosen)
    assert list(texts) == [clip.text for clip in chosen]


def test_the_key(strict_server):
    with pytest.raises(openai.AuthenticationError):
        transcribe(client_of(strict_server))
    with pytest.raises(openai.AuthenticationError):
        client_of(strict_server).models.list()
    assert plain(transcribe(client_of(strict_server, "sesame")).text) == ONE.text


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        ("https://other.example", "127.0.0.1:8000", 403),
        ("http://127.0.0.1:3000", "127.0.0.1:8000", 403),
        ("null", "127.0.0.1:8000", 403),
        ("http://rebound.example:8000", "rebound.example:8000", 403),
        *((f"http://{host}", host, 200) for host in ("localhost:8000", "[::1]:8000", "10.0.0.2", "pi.local:8000")),
    ],
)
def test_of_web_pages_only_the_servers_own_may_call_it(server, origin, host, status):
    connection = http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=30)
    connection.request("POST", PATH, form(wav(b"00")), {"Content-Type": FORM_TYPE, "Origin": origin, "Host": host})
    assert outcome(connection) == (status, "origin_not_allowed" if status == 403 else None)


@pytest.mark.parametrize(("method", "status"), [("OPTIONS", 200), ("POST", 401)])
def test_a_page_of_an_allowed_origin_may_read_the_reply_but_still_needs_the_key(strict_server, method, status):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    with closing(http.client.HTTPConnection("127.0.0.1", strict_server.http_port, timeout=30)) as connection:
        connection.request(method, PATH, headers={"Origin": "https://app.example"} | asking)
        response = connection.getresponse()
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (status, "https://app.example")


def test_each_request_gets_a_line_in_the_log_without_its_words(server, client):
    transcribe(client, wav(ONE.pcm.ljust(2 * 7 * RATE, b"\0")))
    server.wait_for_log(rf"{PATH} from 127.0.0.1: done, 7.0 s of audio in \d+\.\d\d s\n")
    assert outcome(post(server, form(b"junk")))[0] == 400
    server.wait_for_log(f"{PATH} from 127.0.0.1: invalid_audio")
    assert ONE.text not in server.log().lower()


def test_limits(strict_server):
    assert outcome(post(strict_server, b"", claimed_length=10**10)) == (413, "upload_too_large")
    assert outcome(post(strict_server, iter([form(bytes(2**21))]))) == (413, "upload_too_large")
    assert outcome(post(strict_server, form(wav(bytes(2 * 30 * RATE))))) == (413, "audio_too_long")
    with socket.create_connection(("127.0.0.1", strict_server.http_port), 30) as mute:
        stalled = [post(strict_server, b"--b0", claimed_length=999) for _ in range(3)]
        assert sorted(map(outcome, stalled)) == [(408, "idle"), (408, "idle"), (429, "busy")]
        assert mute.recv(1) == b""


def test_a_port_in_use_gets_one_line(server):
    command = [*STAPES, "serve", "--model", STREAMING_MODEL, "--port", str(server.http_port)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "choose another" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_500_requests_good_dropped_and_malformed_leave_nothing_behind(server):
    short, long = form(wav(ONE.pcm[:RATE])), form(wav(ONE.pcm * 8))
    chunk = (
        b'{"type":"audio-chunk","data":{"rate":16000,"width":2,"channels":1},"payload_length":16000}\n' + ONE.pcm[:RATE]
    )

    def footprint_after(rounds):
        for _ in range(rounds):
            assert outcome(post(server, short))[0] == 200
            assert outcome(post(server, form(b"junk")))[0] == 400
            assert outcome(post(server, b"junk"))[0] == 400
            post(server, long).close()
            post(server, long[:9_999], claimed_length=len(long)).close()
            for wire in (chunk + b'{"type":"audio-stop"}\n', chunk * 3, chunk[:999], chunk + b"junk\n", b""):
                with socket.create_connection(("127.0.0.1", server.wyoming_port)) as connection:
                    connection.sendall(wire)
        server.wait_for_requests(0)
        return server.footprint()

    megabytes, files = footprint_after(10)
    later_megabytes, later_files = footprint_after(50)
    assert later_megabytes < megabytes + 8
    assert later_files <= files + 5
