"""Making an export, and what happens to one afterwards."""

import errno
import json
import pickle
import shutil
import signal
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest
from safetensors.numpy import load_file

import stapes
from stapes import exporting
from stapes.errors import ArgumentError, ModelError, StapesError, StorageError
from stapes.exporting import export
from stapes.protocols import LoadSettings
from stapes.sources import hub
from stapes.sources.exports import FILES, RECORD, Record
from stapes.sources.staging import staged
from stapes.sources.store import FORMAT, TREE, WEIGHTS, Store

from reference import cohere
from support import MINIATURES, RATE, STAPES, STREAMING_MODEL, clips, plain

QUICK_MODEL = MINIATURES / "parakeet-ctc"
CLIP = clips()[0]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Made from published int8 weights, which AVX2 could not take as they are."""
    folder = tmp_path_factory.mktemp("exports") / "zipformer"
    export(STREAMING_MODEL, folder, LoadSettings())
    return folder


@pytest.fixture
def copy(exported, tmp_path):
    return shutil.copytree(exported, tmp_path / "a copy")


def content(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def branches(tree):
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from branches(child)


def test_a_moved_export_gives_its_sources_transcript_and_writes_nothing(copy, monkeypatch, tmp_path):
    expected = stapes.load(STREAMING_MODEL).transcribe(CLIP.samples, sample_rate=RATE)
    monkeypatch.setenv("STAPES_CACHE", str(tmp_path / "cache"))
    before, recognizer = content(copy), pickle.loads(pickle.dumps(stapes.load(copy)))
    assert recognizer.transcribe(CLIP.samples, sample_rate=RATE) == expected
    assert plain(expected.text) == CLIP.text
    assert (content(copy), list(tmp_path.iterdir())) == (before, [copy])


def test_the_bytes_do_not_depend_on_the_instruction_set_or_on_any_path(tmp_path, monkeypatch):
    export(QUICK_MODEL, tmp_path / "here", LoadSettings())
    monkeypatch.setenv("STAPES_INSTRUCTION_SET", "portable")
    export(shutil.copytree(QUICK_MODEL, tmp_path / QUICK_MODEL.name), tmp_path / "there", LoadSettings())
    assert content(tmp_path / "here") == content(tmp_path / "there")


def test_no_pair_of_int8_weights_can_saturate_avx2(exported):
    layers = [branch["weights"] for branch in branches(Store(exported).open()) if "sums" in branch]
    assert len(layers) > 20
    assert max(np.abs(weights.reshape(-1, 2).sum(axis=1, dtype=int)).max() for weights in layers) <= 128


def test_the_safetensors_library_reads_the_same_arrays(exported):
    references, tensors = json.loads((exported / TREE).read_bytes()), load_file(exported / WEIGHTS)
    theirs = json.loads(json.dumps(references), object_hook=lambda branch: tensors.get(branch.get("@array"), branch))
    ours = Store(exported).open()
    np.testing.assert_equal([ours["encoder"], ours["head"]], [theirs["encoder"], theirs["head"]])


def test_a_catalogue_model_keeps_its_languages_licence_and_credit(tmp_path, monkeypatch):
    commit = shutil.copytree(QUICK_MODEL, tmp_path / "0123abc")
    (commit / "LICENSE").write_text("The terms.")
    snapshot = hub.Snapshot(commit, tuple(file.name for file in commit.iterdir()), "nvidia/parakeet-ctc-0.6b")
    monkeypatch.setattr(hub, "find_snapshot", Mock(return_value=snapshot))
    export("parakeet-ctc-0.6b", tmp_path / "export", LoadSettings())
    assert stapes.load(tmp_path / "export").info.languages == ("en",)
    notice = (tmp_path / "export/README.txt").read_text()
    assert all(part in notice for part in ("CC-BY-4.0", "NVIDIA", "nvidia/parakeet-ctc-0.6b/tree/0123abc", "int8"))
    assert (tmp_path / "export/LICENSE").read_text() == "The terms."


def test_another_models_licence_is_its_cards(tmp_path):
    source = shutil.copytree(QUICK_MODEL, tmp_path / "model")
    (source / "README.md").write_text("---\nlicense: other\nlicense_name: house-terms\n---\n")
    (source / "NOTICE").touch()
    assert export(source, tmp_path / "export", LoadSettings()).licence == "house-terms"


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "one bit"])
def test_a_damaged_file_is_named_in_one_line(copy, name, damage):
    data = bytearray((copy / name).read_bytes())
    data[len(data) // 2] ^= 1
    (copy / name).write_bytes({"cut": data[: len(data) // 2], "one bit": data}.get(damage, b""))
    if damage == "missing":
        (copy / name).unlink()
    with pytest.raises(StapesError, match=rf"^{copy / name} [^\n]*again$"):
        stapes.load(copy)


def test_a_record_that_an_editor_saved_still_opens(copy):
    fields = json.loads((copy / RECORD).read_bytes())
    (copy / RECORD).write_text(json.dumps(fields, indent="\t", sort_keys=True), "utf-8-sig", newline="\r\n")
    assert stapes.load(copy).info.family == "zipformer"


def test_a_newer_export_asks_for_a_newer_stapes(copy):
    fields = json.loads((copy / RECORD).read_bytes())
    Record(**{key: value for key, value in fields.items() if key != "xxh3"} | {"family": "moonshine"}).write(copy)
    with pytest.raises(ModelError, match=rf"{RECORD} is of the family 'moonshine'.*upgrade"):
        stapes.load(copy)
    (copy / RECORD).write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(ModelError, match=rf"{RECORD} is in format {FORMAT + 1}.*upgrade"):
        stapes.load(copy)


@pytest.mark.parametrize(
    "setting",
    [{"precision": "float32"}, {"variant": "160ms"}, {"accelerate": False}, {"providers": ["other"]}],
    ids=str,
)
def test_a_setting_that_an_export_cannot_honour_is_refused(exported, setting):
    with pytest.raises(ArgumentError, match="export"):
        stapes.load(exported, **setting)


def test_an_export_is_neither_a_diarizer_nor_a_source(exported, tmp_path):
    with pytest.raises(ArgumentError, match="is not a diarizer"):
        stapes.load_diarizer(exported)
    with pytest.raises(ArgumentError, match="already an export"):
        export(exported, tmp_path / "again", LoadSettings())


def test_a_model_that_only_onnxruntime_runs_is_refused_and_leaves_nothing(tmp_path):
    cohere.write_export(tmp_path / "model", "quantized")
    with pytest.raises(ModelError, match="cannot be exported"):
        export(tmp_path / "model", tmp_path / "export", LoadSettings())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_only_an_export_is_replaced_and_only_when_asked(copy):
    loaded = stapes.load(copy)
    with pytest.raises(ArgumentError, match="--overwrite"):
        export(QUICK_MODEL, copy, LoadSettings())
    (copy / "notes.txt").write_text("mine")
    for output in (copy, copy / "notes.txt"):
        with pytest.raises(ArgumentError, match=r"notes\.txt"):
            export(QUICK_MODEL, output, LoadSettings(), overwrite=True)
    (copy / "notes.txt").unlink()
    export(QUICK_MODEL, copy, LoadSettings(), overwrite=True)
    assert (stapes.load(copy).info.family, list(copy.parent.iterdir())) == ("parakeet", [copy])
    assert plain(loaded.transcribe(CLIP.samples, sample_rate=RATE).text) == CLIP.text


def test_another_programs_weights_are_not_taken_for_an_export(tmp_path):
    (tmp_path / WEIGHTS).write_text("mine")
    with pytest.raises(ArgumentError, match="no part of an export"):
        export(QUICK_MODEL, tmp_path, LoadSettings(), overwrite=True)


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(errno.ENOSPC, "No space"), StorageError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_leaves_the_earlier_export_as_it_was(copy, monkeypatch, failure, raised):
    before = content(copy)
    monkeypatch.setattr(exporting, "write_notices", Mock(side_effect=failure))
    with pytest.raises(raised):
        export(QUICK_MODEL, copy, LoadSettings(), overwrite=True)
    assert (content(copy), list(copy.parent.iterdir())) == (before, [copy])


def test_two_exports_cannot_write_one_folder(tmp_path):
    with staged(tmp_path / "export") as new:
        with pytest.raises(StorageError, match="another process"):
            export(QUICK_MODEL, tmp_path / "export", LoadSettings())
        assert new.is_dir()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "terminate"])
def test_a_stopped_command_leaves_no_export_and_the_next_one_tidies_up(tmp_path, number):
    stopped = f"""if True:
        import signal, stapes.cli, stapes.exporting
        stapes.exporting.write_notices = lambda *_: signal.raise_signal({number})
        stapes.cli.main()
    """
    arguments = ["export", "--model", QUICK_MODEL, "--output", tmp_path / "export"]
    assert subprocess.run([sys.executable, "-c", stopped, *arguments], check=False).returncode
    left = [".export.stapes-unfinished"] if number == signal.SIGKILL else []
    assert [path.name for path in tmp_path.iterdir()] == left
    subprocess.run([*STAPES, *arguments], check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["export"]
    assert stapes.load(tmp_path / "export").info.family == "parakeet"
