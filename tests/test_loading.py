import os
import shutil

import pytest

import stapes
from stapes.errors import ArgumentError, ModelError, ModelNotFoundError
from stapes.loading import SPEECH_FAMILIES
from stapes.sources.catalog import CATALOG

from support import ROOT, STREAMING_MODEL, plain


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STREAMING_MODEL, tmp_path / "model")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"), (b"", "is empty")],
)
def test_a_file_that_was_never_fetched_is_named(folder, content, complaint):
    for file in folder.glob("encoder*"):
        file.write_bytes(content)
    with pytest.raises(ModelError, match=rf"model/encoder.*{complaint}"):
        stapes.load(folder)


def test_a_truncated_download_is_named(folder):
    for file in folder.glob("joiner*"):
        os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(ModelError, match="joiner"):
        stapes.load(folder, accelerate=False)


def test_a_missing_file_is_named(folder):
    (folder / "tokens.txt").unlink()
    with pytest.raises(ModelNotFoundError, match=r"model.*tokens\.txt"):
        stapes.load(folder)
    (folder / "tokens.txt").symlink_to("gone")
    with pytest.raises(ModelNotFoundError, match=r"tokens\.txt.*link"):
        stapes.load(folder)


def test_two_models_in_one_folder_are_refused(folder):
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        (folder / name).write_text('{"model_type": "whisper"}')
    with pytest.raises(ModelError, match="several models"):
        stapes.load(folder)


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("wisper-base", "did you mean whisper-base"),
        ("tiny", "did you mean whisper-tiny"),
        ("/no/such/folder", "stapes models"),
        (ROOT / "examples", r"not the folder of a .* it has .*\.py"),
    ],
)
def test_what_is_no_model(model, complaint):
    with pytest.raises(ModelNotFoundError, match=complaint):
        stapes.load(model)


@pytest.mark.parametrize(
    "argument",
    [
        {"model": None},
        {"model": "sortformer-v2"},
        {"precision": "int4"},
        {"threads": 0},
        {"variant": 160},
        {"providers": []},
    ],
    ids=str,
)
def test_a_wrong_argument_raises(argument):
    with pytest.raises(ArgumentError):
        stapes.load(**{"model": STREAMING_MODEL} | argument)


@pytest.mark.published
@pytest.mark.parametrize("name", [name for name, listing in CATALOG.items() if listing.family in SPEECH_FAMILIES])
def test_a_catalogue_model_transcribes(name):
    asr = stapes.load(name)
    language = "en" if "en" in asr.info.languages else asr.info.languages[0]
    text = asr.transcribe(ROOT / "examples/hello.wav", language=language).text
    assert "short recording" in plain(text) if language == "en" else text
