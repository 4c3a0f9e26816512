import json
import os
import subprocess
import wave
from pathlib import Path

import pytest
from pyannote.database.util import load_rttm

from conversations import DIARIZER, by_speaker, converse
from support import RATE, STAPES, STREAMING_MODEL, plain

TALK = converse("john", "cori", "john")
PCM = (TALK.samples * 32768).astype("<i2").tobytes()
DIARIZE = ["diarize", "--model", DIARIZER]
NAMED_LINES = [f"speaker {speaker + 1} {text}" for speaker, text in TALK.lines]


@pytest.fixture
def talk(tmp_path):
    path = tmp_path / "our $first$ talk.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(PCM)
    return path


def test_the_table_lists_turns_and_totals(stapes, talk):
    status, out, errors = stapes(*DIARIZE, talk)
    heading, *turns, _, first, second = out.splitlines()
    assert (status, errors, heading.split()) == (0, [], ["START", "END", "SPEAKER"])
    assert [line[-9:] for line in turns] == ["Speaker 1", "Speaker 2", "Speaker 1"]
    assert (first[-7:], second[-6:]) == ("2 turns", "1 turn")


def test_rttm_and_json_hold_the_same_turns(stapes, talk):
    fields = json.loads(stapes(*DIARIZE, talk, "-f", "json")[1])
    assert fields["duration"] == pytest.approx(len(TALK.samples) / RATE, abs=1e-3)
    assert [turn["start"] for turn in fields["turns"]] == pytest.approx([turn.start for turn in TALK.turns], abs=0.4)
    Path("talk.rttm").write_text(stapes(*DIARIZE, talk, "-f", "rttm")[1])
    tracks = load_rttm("talk.rttm")["our_$first$_talk"].itertracks(yield_label=True)
    assert [(label, span.start, round(span.end, 3)) for span, _, label in tracks] == [
        (f"speaker_{turn['speaker']}", turn["start"], turn["end"]) for turn in fields["turns"]
    ]


def test_a_plot_has_a_row_for_each_speaker(stapes, talk):
    assert stapes(*DIARIZE, talk, "--plot", "talk.svg")[0] == 0
    assert [f"Speaker {number}" in Path("talk.svg").read_text() for number in (1, 2, 3)] == [True, True, False]


@pytest.mark.parametrize(
    ("file", "expected", "named"), [("talk.wav", 2, "talk.wav"), ("/dev/null/talk.png", 1, "/dev/null")]
)
def test_a_plot_that_cannot_be_made_is_refused_first(stapes, talk, file, expected, named):
    status, out, (error,) = stapes(*DIARIZE, talk, "--plot", file)
    assert (status, out, named in error) == (expected, "", True)


def test_a_bad_file_does_not_stop_the_others(stapes, talk):
    Path("notes.wav").write_text("not audio")
    status, out, errors = stapes(*DIARIZE, "notes.wav", "missing.wav", talk, "-f", "json", "--max-speakers", 1)
    assert (status, len(errors)) == (1, 2)
    assert [turn["speaker"] for turn in json.loads(out)["turns"]] == [0, 0]


def test_a_truncated_file_gives_the_turns_that_it_has_and_fails(stapes, talk):
    os.truncate(talk, len(PCM) // 2)
    status, out, _ = stapes(*DIARIZE, talk, "-f", "json")
    fields = json.loads(out)
    assert (status, "cut short" in fields["damage"], fields["turns"][0]["speaker"]) == (1, True, 0)


def test_transcribe_names_the_speakers(stapes, talk):
    out = stapes("transcribe", talk, "--model", STREAMING_MODEL, "--speakers", "--diarizer", DIARIZER)[1]
    assert list(map(plain, out.splitlines())) == NAMED_LINES


def test_listen_names_the_speakers():
    command = [*STAPES, "listen", "--model", STREAMING_MODEL, "--diarizer", DIARIZER, "--latency", "1s"]
    out = subprocess.run(command, input=PCM, capture_output=True, check=True).stdout.decode()
    said = by_speaker(line.split(": ") for line in out.splitlines())
    assert [plain(" ".join(line)) for line in said] == NAMED_LINES
