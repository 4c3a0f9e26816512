import hashlib
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from support import MINIATURES, SPEECH

STREAMING = MINIATURES / "zipformer-streaming"
CLIP = SPEECH / "john-2.flac"


def bench(*arguments):
    command = [sys.executable, "-m", "stapes", "bench", "--rounds", "1", "--threads", "1", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def saved_report(tmp_path, *arguments):
    run = bench(*arguments, "--json", tmp_path / "report.json")
    assert run.returncode == 0, run.stderr
    return run.stdout, json.loads((tmp_path / "report.json").read_text())


def test_a_streaming_model_beside_its_peer(tmp_path):
    arguments = ["--against", "sherpa-onnx", "--threads", "1,2", "--references", SPEECH / "manifest.jsonl"]
    shown, report = saved_report(tmp_path, "-m", STREAMING, *arguments, "--plot", tmp_path / "speed.png")
    assert [[(result["label"], result["threads"]) for result in results] for results in report["comparisons"]] == [
        [("stapes", threads), ("sherpa-onnx", threads)] for threads in (1, 2)
    ]
    ours, peer = report["comparisons"][0]
    assert list(ours["speed"]) == list(peer["speed"]) == ["file", "live"]
    assert list(ours["steps"]) == ["features", "encoder", "search", "whole chunk"]
    assert all(step["median"] <= step["p95"] <= step["worst"] for step in ours["steps"].values())
    assert ours["delay"]["by_pause"] is not None
    assert max(ours["accuracy"][0]["rate"], peer["accuracy"][0]["rate"]) < 0.1
    assert len(peer["accuracy"][0]["difference"]) == 2
    assert report["machine"]["instruction_set"] in shown
    assert all(words in shown for words in ["real-time factor", "99th", "first word", "peak memory", "WER"])
    assert (tmp_path / "speed.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("model", "peer"), [("zipformer-offline", "sherpa-onnx"), ("canary", "onnx-asr"), ("sortformer", "untouched")]
)
def test_each_other_family_and_its_peer_do_the_same_job(tmp_path, model, peer):
    _, report = saved_report(tmp_path, "-m", MINIATURES / model, CLIP, "--against", peer, "--precision", "float32")
    [[ours, theirs]] = report["comparisons"]
    assert ours["texts"][0] == theirs["texts"][0].strip() != ""
    assert {"features", "encoder", "search"} <= set(ours["steps"])


def test_two_precisions_are_compared_without_references(tmp_path):
    model = MINIATURES / "sortformer"
    shown, report = saved_report(tmp_path, "-m", model, CLIP, "--against", "int8", "--plot", tmp_path / "speed.svg")
    [[ours, other]] = report["comparisons"]
    assert (ours["precision"], other["precision"], other["disagreement"]["n_units"] > 10) == ("float32", "int8", True)
    assert f"stapes int8 differs from stapes float32 in {other['disagreement']['share']:.2%} of the speaker" in shown
    [graph] = model.glob("*.onnx")
    assert report["model_sha256"] == hashlib.sha256(graph.read_bytes()).hexdigest()
    assert datetime.fromisoformat(report["date"]) <= datetime.now(UTC)
    picture = (tmp_path / "speed.svg").read_text()
    assert ("Other programs" in shown, "Other programs" in picture) == (report["busy"], report["busy"])
    assert report["date"][:10] in picture


def test_whisper_hears_the_built_in_sample(tmp_path):
    _, report = saved_report(tmp_path, "-m", "whisper-tiny")
    assert "smallest bone in the human body" in report["comparisons"][0][0]["texts"][0]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--against", "onnx-asr"], "compare it against sherpa-onnx or untouched"),
        (["--against", "int8"], "already runs in int8"),
        (["--threads", "1,many"], "'many' is not a valid integer"),
        (["--latency", "1s"], "a diarizer's setting"),
        (["--plot", "speed.txt"], ".png"),
        (["--json", "talk.wav"], "a .json file to write"),
        (["--json", CLIP / "report.json"], "cannot make the folder"),
        (["--references", "set.json", "--json", "./set.json"], "another name"),
        (["missing.wav"], "missing.wav"),
    ],
)
def test_a_bad_request_gets_one_line(arguments, complaint):
    run = bench("-m", STREAMING, *arguments)
    assert run.returncode
    assert not run.stdout
    assert complaint in run.stderr.splitlines()[-1]
    assert "Traceback" not in run.stderr
