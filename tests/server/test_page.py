"""The page, in headless Chromium with a recording as its microphone."""

import json
import shutil
import wave
from contextlib import contextmanager

import pytest

from support import ROOT, clips, plain

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

CLIP = clips()[0]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("page") / "microphone.wav"
    with wave.open(str(microphone), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(32_000) + CLIP.pcm)
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}%noloop",
    ]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def visiting(browser, server):
    """The page must raise no error, and ask for nothing but from its own server."""
    errors, addresses = [], []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
        page.goto(server.url)
        yield page
    assert errors == []
    assert [address for address in addresses if not address.startswith((server.url, "data:"))] == []


def test_live_captions_from_a_server_that_has_a_key(browser, strict_server):
    with visiting(browser, strict_server) as page:
        page.get_by_label("API key").fill("sesame")
        page.get_by_text("Continue").click()
        page.get_by_text("zipformer-streaming").wait_for()
        page.get_by_label("Listen").click()
        page.wait_for_selector("#captions p.open")
        assert plain(page.wait_for_selector("#captions p:not(.open)").inner_text()) == CLIP.text
        page.get_by_label("Listen").click()
        page.get_by_text("Off", exact=True).wait_for()
        assert page.locator("#problem").is_hidden()


def test_a_file_becomes_a_transcript_and_subtitles(browser, server):
    with visiting(browser, server) as page:
        page.set_input_files("#file", ROOT / "README.md")
        assert "not audio" in page.wait_for_selector("#problem").inner_text()
        page.set_input_files("#file", CLIP.path)
        assert plain(page.wait_for_selector("#transcript button").inner_text()) == f"00 00 {CLIP.text}"
        with page.expect_download() as saved:
            page.get_by_text("SRT").click()
        assert saved.value.suggested_filename == f"{CLIP.path.stem}.srt"
        assert saved.value.path().read_text(encoding="utf-8").startswith("1\n00:00:00,")


def test_markup_in_a_transcript_stays_text(browser, server):
    text = "<img src=x> & <b>bold</b>"
    vtt = "WEBVTT\n\n00:00.000 --> 00:01.000\n&lt;img src=x&gt; &amp; &lt;b&gt;bold&lt;/b&gt;\n"
    reply = f"data: {json.dumps({'type': 'transcript.text.done', 'text': text, 'srt': '', 'vtt': vtt})}\n\n"
    turn = json.dumps({"type": "conversation.item.input_audio_transcription.completed", "transcript": text})
    with visiting(browser, server) as page:
        page.route("**/transcriptions", lambda route: route.fulfill(body=reply))
        page.route_web_socket("**/realtime", lambda socket: socket.send(turn))
        page.reload()
        page.set_input_files("#file", CLIP.path)
        page.get_by_label("Listen").click()
        assert page.wait_for_selector("#transcript button").text_content() == f"00:00{text}"
        assert page.wait_for_selector("#captions p").text_content() == text
        assert page.locator("main img, main b").count() == 0
