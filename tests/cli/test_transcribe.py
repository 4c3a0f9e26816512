import json
import os
import shutil
import signal
import subprocess
import sys
import wave
from pathlib import Path

import pytest

from stapes import Segment
from stapes.cli.batch import plan
from stapes.cli.ledger import LEDGER
from stapes.cli.saving import write_whole
from stapes.errors import StorageError
from stapes.models.zipformer.streaming import ChunkTranscriber
from stapes.sources import cache
from stapes.sources.catalog import CATALOG

from support import RATE, ROOT, STAPES, STREAMING_MODEL, clear_clips, clips, plain

ONE, TWO, THREE = clips()[:3]
TRANSCRIBE = ["transcribe", "--model", str(STREAMING_MODEL)]


def place(files):
    for name, clip in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip.path, name)


def results(folder="out"):
    files = [file for file in Path(folder).rglob("*") if file.is_file() and file.name != LEDGER]
    return {str(file.relative_to(folder)): plain(file.read_text()) for file in files}


def write_wav(path, pcm, channels=1):
    with wave.open(str(path), "wb") as wav:
        wav.setparams((channels, 2, RATE, 0, "NONE", ""))
        wav.writeframes(pcm)


def test_one_file_prints_only_its_text(stapes):
    status, out, errors = stapes(*TRANSCRIBE, ONE.path)
    assert (status, plain(out), errors) == (0, ONE.text, [])


def test_json_has_a_line_for_each_file_in_the_order_given(stapes):
    chosen = clear_clips()[::-2]
    _, out, _ = stapes(*TRANSCRIBE, "--format", "json", "--jobs", 3, *(clip.path for clip in chosen))
    rows = list(map(json.loads, out.splitlines()))
    assert [(row["file"], plain(row["text"])) for row in rows] == [(str(clip.path), clip.text) for clip in chosen]
    assert all(word["start"] < word["end"] for word in rows[0]["segments"][0]["words"])


def test_json_gives_each_segment_one_of_the_languages_listed(stapes):
    out = stapes("transcribe", ROOT / "examples/hello.wav", "-m", "whisper-tiny", "-l", "de, English", "-f", "json")[1]
    assert [segment["language"] for segment in json.loads(out)["segments"]] == ["en"]


def test_separate_channels_are_named_as_speakers(stapes):
    write_wav("call.wav", b"".join(b"\0\0" + ONE.pcm[n : n + 2] for n in range(0, len(ONE.pcm), 2)), channels=2)
    assert plain(stapes(*TRANSCRIBE, "call.wav", "--channels", "separate", "--track", 0)[1]) == f"speaker 2 {ONE.text}"


def test_lost_words_are_reported_with_their_file_and_time(stapes, monkeypatch):
    monkeypatch.setattr(ChunkTranscriber, "finish", lambda _: [Segment("and and", 60, 65, truncated=True)])
    place({"a.flac": ONE, "b.flac": TWO, "c.flac": THREE})
    _, _, errors = stapes(*TRANSCRIBE, ".", "--jobs", 2, "-f", "srt", "-o", "out")
    assert sorted(line.split(": ")[2] for line in errors if "0:01:05" in line) == ["a.flac", "b.flac", "c.flac"]


def test_a_bad_file_is_reported_and_the_rest_go_on(stapes):
    place({"in/a.flac": ONE, "in/deep/z.FLAC": TWO, "in/._a.flac": ONE, "in/cover.jpg": ONE})
    Path("in/bad.mp3").write_text("not audio")
    status, _, errors = stapes(*TRANSCRIBE, "in", "gone.wav", "in/a.flac", "--output-dir", "out", "--jobs", 2)
    assert (status, results()) == (1, {"a.txt": ONE.text, "deep/z.txt": TWO.text})
    assert ["gone.wav" in errors[0], "bad.mp3" in errors[1], "2 of 4" in errors[2]] == [True] * 3


def test_two_inputs_never_share_an_output(stapes):
    place({"x/a.flac": ONE, "y/a.flac": TWO, "y/A.wav": THREE})
    assert stapes(*TRANSCRIBE, "x", "y", "-o", "out")[0] == 0
    assert results() == {"x/a.flac.txt": ONE.text, "y/a.flac.txt": TWO.text, "A.wav.txt": THREE.text}


def test_names_stay_distinct_however_alike(stapes):
    names = ["a.wav", "A.wav", "a.wav.wav", "a.wav.1.wav", "a.wav.2.wav", "a.mp3", "é.wav", "e\u0301.wav"]
    place(dict.fromkeys(names, ONE))
    jobs, _ = plan([Path()])
    assert len({str(job.stem).lower().replace("e\u0301", "é") for job in jobs}) == len(os.listdir())  # noqa: PTH208


def test_a_result_is_replaced_only_on_request(stapes):
    place({"a.flac": ONE})
    write_whole(Path("out/a.txt"), "corrected")
    status, out, errors = stapes(*TRANSCRIBE, "a.flac", "-o", "out", "-f", "txt", "-f", "srt")
    assert (status, out, results()["a.txt"]) == (0, "out/a.srt\n", "corrected")
    assert "--overwrite" in errors[0]
    stapes(*TRANSCRIBE, "a.flac", "-o", "out", "--overwrite")
    assert results()["a.txt"] == ONE.text


@pytest.mark.parametrize("states_its_length", [True, False])
def test_the_result_of_a_half_copied_file_gives_way_to_the_whole_one(stapes, states_its_length):
    write_wav("a.wav", ONE.pcm + TWO.pcm)
    whole = Path("a.wav").read_bytes()
    if not states_its_length:
        whole = whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:]
    Path("a.wav").write_bytes(whole[: 44 + len(ONE.pcm)])
    assert [stapes(*TRANSCRIBE, "a.wav", "-o", "out")[0] for _ in range(2)] == [states_its_length] * 2
    Path("a.wav").write_bytes(whole)
    assert stapes(*TRANSCRIBE, "a.wav", "-o", "out")[:2] == (0, "out/a.txt\n")
    assert results() == {"a.txt": f"{ONE.text} {TWO.text}"}
    shutil.copytree("out", "moved")
    assert stapes(*TRANSCRIBE, Path("a.wav").rename("a.wave"), "-o", "moved")[:2] == (0, "")


def test_an_edited_result_of_half_a_file_is_kept_beside_the_whole_one(stapes):
    write_wav("whole.wav", ONE.pcm + TWO.pcm)
    Path("a.wav").write_bytes(Path("whole.wav").read_bytes()[: len(ONE.pcm)])
    stapes(*TRANSCRIBE, "a.wav", "-o", "out")
    Path("out/a.txt").write_text("corrected")
    stapes(*TRANSCRIBE, Path("whole.wav").replace("a.wav"), "-o", "out")
    assert results() == {"a.txt": "corrected", "a.2.txt": f"{ONE.text} {TWO.text}"}


def test_another_recording_of_the_same_name_gets_a_result_of_its_own(stapes):
    place({"mon/rec.flac": ONE, "tue/rec.flac": TWO, "tue/rec.2.flac": THREE})
    stapes(*TRANSCRIBE, "mon", "-o", "out")
    with Path("out", LEDGER).open("a") as ledger:
        ledger.write('\n{"result": "half a li')
    status, _, [message] = stapes(*TRANSCRIBE, "tue", "-o", "out")
    assert (status, "tue/rec.flac gets rec.3" in message) == (0, True)
    assert [stapes(*TRANSCRIBE, day, "-o", "out")[:2] for day in ("mon", "tue")] == [(0, "")] * 2
    stapes(*TRANSCRIBE, "tue/rec.flac", "-o", "out", "--overwrite")
    assert results() == {"rec.txt": ONE.text, "rec.3.txt": TWO.text, "rec.2.txt": THREE.text}


@pytest.mark.parametrize("format", ["txt", "srt"])
def test_results_come_as_they_are_final_and_ctrl_c_leaves_them_whole(tmp_path, format):
    write_wav(tmp_path / "long.wav", (ONE.pcm + bytes(4 * RATE)) * 1000)
    command = [*STAPES, *TRANSCRIBE, "long.wav", "-f", format]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        out = first + process.stdout.read()
    assert (process.returncode, 0 < plain(out).count(ONE.text) < 1000) == (130, True)
    assert plain(out).endswith(ONE.text)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(stapes, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    write_whole(Path("out/a.txt"), "old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(StorageError, match=r"a\.txt: No space"):
        write_whole(Path("out/a.txt"), "new")
    assert results() == {"a.txt": "old"}


def test_a_truncated_file_gives_what_it_has_and_fails(stapes):
    write_wav("a.wav", ONE.pcm + TWO.pcm)
    os.truncate("a.wav", 44 + len(ONE.pcm))
    status, out, errors = stapes(*TRANSCRIBE, "a.wav")
    assert (status, plain(out)) == (1, ONE.text)
    assert "a.wav is damaged: it is cut short" in errors[0]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["gone\x1b[2J\n.wav"], "gone\\u001b[2J\\u000a.wav"),
        (["empty.wav"], "empty.wav: it is empty"),
        (["nothing"], "no audio or video files"),
        ([ONE.path, TWO.path, "-f", "srt"], "--output-dir"),
        ([ONE.path, TWO.path, "--translate-to", "de"], "translate"),
        ([ONE.path, "--hotwords", "gone.txt"], "gone.txt"),
        ([ONE.path, "--model", "wisper-base"], "whisper-base"),
        ([ONE.path, "--format", "doc"], "'doc'"),
        ([ONE.path, "--hotwords", "car wash"], "--hotword,"),
        ([ONE.path, "--model", "large-v3"], "openai/whisper-large-v3"),
        ([ONE.path, "--model", STREAMING_MODEL / "encoder.onnx"], "give the folder"),
        ([ONE.path, "-o", "talk.srt"], "-f srt > talk.srt"),
        ([ONE.path, "--srt"], "stapes transcribe --help"),
        (["https://example.invalid/talk.mp3"], "download it first"),
        ([ONE.path, "-o", "empty.wav/out"], "empty.wav"),
    ],
)
def test_a_mistake_gets_one_line(stapes, arguments, complaint):
    Path("empty.wav").touch()
    Path("nothing").mkdir()
    status, out, [error] = stapes(*TRANSCRIBE, *arguments)
    assert (status != 0, out) == (True, "")
    assert complaint in error


@pytest.mark.parametrize("deletion", [["--clear"], ["--remove", STREAMING_MODEL]])
def test_models_shows_and_clears_what_is_prepared(stapes, monkeypatch, tmp_path, deletion):
    assert "zipformer" in stapes("prepare", "--model", STREAMING_MODEL)[1]
    for entry in cache.entries():
        if entry.sources and entry.sources[0].parent == STREAMING_MODEL:
            shutil.copytree(entry.folder, tmp_path / "prepared" / entry.folder.name)
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path))
    listed = stapes("models")[1]
    assert all(f"\n{name} " in listed and f"  {each.repository}\n" in listed for name, each in CATALOG.items())
    assert str(STREAMING_MODEL) in listed
    assert stapes("models", *deletion)[0] == 0
    assert (STREAMING_MODEL / "tokens.txt").exists()
    assert str(STREAMING_MODEL) not in stapes("models")[1]


def test_ctrl_c_keeps_whole_results_and_leaves_no_other_file(tmp_path):
    write_wav(tmp_path / "long.wav", ONE.pcm * 600)
    command = [*STAPES, *TRANSCRIBE, ONE.path, "long.wav", "-o", "out"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, results(tmp_path / "out")) == (130, {f"{ONE.path.stem}.txt": ONE.text})
    assert b"Traceback" not in errors


def test_help_loads_no_inference_library():
    run = subprocess.run([sys.executable, "-X", "importtime", *STAPES[1:], "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "transcribe" in run.stdout
    assert "click" in imported
    assert imported.isdisjoint({"numpy", "onnxruntime", "onnx", "av", "huggingface_hub", "asyncio"})
