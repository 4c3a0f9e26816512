import runpy
import shutil
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from support import RATE, ROOT, STREAMING_MODEL, clips, plain, silence

CLIPS = clips()[1:3]


def run(example, *arguments):
    command = [sys.executable, ROOT / "examples" / example, STREAMING_MODEL, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_dask_subtitles_a_folder_and_names_a_bad_file(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/notes.txt").write_text("not audio")
    for clip in CLIPS:
        shutil.copy(clip.path, tmp_path / "in")
    result = run("dask_folder.py", tmp_path / "in", tmp_path / "out")
    assert result.returncode == 1
    assert "notes.txt" in result.stderr
    for clip in CLIPS:
        assert plain((tmp_path / f"out/{clip.path.name}.srt").read_text().split("\n", 2)[2]) == clip.text


def test_asyncio_keeps_its_sources_apart():
    lines = run("asyncio_streams.py", *(clip.path for clip in CLIPS)).stdout.splitlines()
    heard = {path: plain(text) for path, _, text in (line.rpartition(": ") for line in lines)}
    assert heard == {str(clip.path): clip.text for clip in CLIPS}


def test_the_assistant_answers_each_request_and_stops_talking_when_the_next_begins(monkeypatch):
    audio = np.concatenate([CLIPS[0].samples, silence(2), CLIPS[1].samples, silence(2)])
    second_begins, events = len(CLIPS[0].samples) / RATE + 2, []

    class Microphone(Mock):
        sample_rate = RATE

        def __iter__(self):
            for Microphone.position in range(0, len(audio), 320):
                yield audio[self.position : self.position + 320]

    def speak(command):
        events.append(plain(command[-1]))
        return Mock(terminate=lambda: events.append(Microphone.position / RATE))

    monkeypatch.setattr("stapes.audio.microphone.Microphone", Microphone)
    main = runpy.run_path(ROOT / "examples/voice_assistant.py")["main"]
    monkeypatch.setitem(main.__globals__, "subprocess", Mock(Popen=speak))
    main(STREAMING_MODEL)
    interrupted = pytest.approx(second_begins + 0.3, abs=0.3)
    assert events == [f"you said {CLIPS[0].text}", interrupted, f"you said {CLIPS[1].text}"]
