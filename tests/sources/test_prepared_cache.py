import errno
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock, call

import numpy as np
import pytest
from click.testing import CliRunner

from stapes.cli.models import models
from stapes.errors import CannotAccelerateError, ModelError, OutOfMemoryError, StorageError
from stapes.protocols import LoadSettings
from stapes.sources import cache, manifest
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.store import Store

pytestmark = pytest.mark.usefixtures("empty_cache")


class Model:
    """A recipe whose prepared form is its text in capitals."""

    def __init__(self, file):
        self.file, self.sources, self.n_builds = file, [file], 0
        file.write_text("weights")

    def build(self, store):
        self.n_builds += 1
        (store.folder / "upper").write_text(self.file.read_text().upper())
        return {"text": store.folder / "upper"}

    def recipe(self, name="upper-1", build=None):
        return SimpleNamespace(
            name=name,
            sources=self.sources,
            build=build or self.build,
            open=lambda tree: tree["text"].read_text(),
            fall_back=lambda reason: self.file.read_text(),
        )

    def load(self, name="upper-1", build=None):
        return cache.load_prepared(self.recipe(name, build))


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path / "model.txt")


def test_a_model_is_built_once(model):
    assert (model.load(), model.load(), model.n_builds) == ("WEIGHTS", "WEIGHTS", 1)


def test_a_replaced_model_is_noticed_even_with_the_same_size_and_date(model):
    model.load()
    before = model.file.stat()
    time.sleep(0.02)  # File times have the resolution of the kernel's tick.
    model.file.write_text("WEIGHED")
    os.utime(model.file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert model.load() == "WEIGHED"
    assert len(cache.entries()) == 1


def test_a_model_that_was_only_touched_is_not_built_again(model):
    model.load()
    os.utime(model.file, (1, 1))
    assert (model.load(), model.n_builds) == ("WEIGHTS", 1)


@pytest.mark.parametrize("file", ["upper", "tree.json", "manifest.json"])
@pytest.mark.parametrize("damage", [lambda data: data[:3], lambda data: data[:-4] + b"0" + data[-3:], None])
def test_a_damaged_entry_is_built_again(model, file, damage):
    model.load()
    path = cache.entries()[0].folder / file
    path.write_bytes(damage(path.read_bytes()).replace(b"upper", b"lower")) if damage else path.unlink()
    assert (model.load(), model.n_builds) == ("WEIGHTS", 2)


def test_a_large_entry_is_read_again_only_when_touched_or_after_a_restart(model, monkeypatch):
    def build(store):
        return model.build(store) | {"large": np.zeros(2 << 20, np.int8)}

    model.load(build=build)
    large = cache.entries()[0].folder / "weights.safetensors"
    monkeypatch.setattr(manifest, "checksum", checksum := Mock(wraps=manifest.checksum))
    model.load(build=build)
    assert call(large) not in checksum.mock_calls

    def damage():
        time.sleep(0.02)
        with large.open("r+b") as file:
            file.write(b"!")

    damage()
    assert (model.load(build=build), model.n_builds) == ("WEIGHTS", 2)

    signature = manifest._signature(large)  # A failing card changes no file's times.
    damage()
    monkeypatch.setattr(manifest, "_signature", lambda file: signature)
    monkeypatch.setattr(manifest, "_occasion", lambda: "after a restart")
    assert (model.load(build=build), model.n_builds) == ("WEIGHTS", 3)


def test_a_new_recipe_or_environment_replaces_the_entry(model, monkeypatch):
    model.load("upper-1")
    model.load("upper-2")
    monkeypatch.setattr(manifest, "environment", lambda: "another CPU")
    model.load("upper-2")
    assert (model.n_builds, [entry.recipe for entry in cache.entries()]) == (3, ["upper-2"])


def test_a_refusal_is_remembered_and_told_once(model, caplog):
    recipe = model.recipe(build=Mock(side_effect=CannotAccelerateError("an odd graph")))
    for _ in range(2):
        assert load_or_fall_back(recipe, LoadSettings()) == ("weights", "an odd graph")
    assert recipe.build.call_count == 1
    warnings = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warnings == ["This model runs more slowly than it could: an odd graph"]


@pytest.mark.parametrize("bug", [AttributeError, ValueError])
def test_a_bug_while_preparing_is_called_one_and_is_not_remembered(model, monkeypatch, bug):
    recipe = model.recipe(build=Mock(side_effect=bug("oops")))
    with pytest.raises(bug, match="oops"):
        load_or_fall_back(recipe, LoadSettings())
    monkeypatch.delenv("STAPES_STRICT")
    with pytest.raises(ModelError, match=r"oops.*a fault in stapes"):
        cache.load_prepared(recipe)
    assert load_or_fall_back(recipe, LoadSettings())[0] == "weights"
    assert load_or_fall_back(model.recipe(), LoadSettings()) == ("WEIGHTS", None)


@pytest.mark.parametrize(
    "cause",
    [
        MemoryError(),
        OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)),
        RuntimeError("[ONNXRuntimeError] : 1 : FAIL : Exception during loading: std::bad_alloc"),
        ImportError("libonnx.so: failed to map segment from shared object"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("disguise", [None, ModelError, CannotAccelerateError])
def test_a_lack_of_memory_is_called_that_and_is_not_remembered(model, cause, disguise):
    error = disguise("get it again") if disguise else cause
    error.__cause__ = cause if disguise else None
    with pytest.raises(OutOfMemoryError, match="not enough memory"):
        load_or_fall_back(model.recipe(build=Mock(side_effect=error)), LoadSettings())
    assert cache.entries() == []


def test_loads_at_the_same_time_share_one_build(model):
    def slowly(store):
        time.sleep(0.05)
        return model.build(store)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: model.load(build=slowly), range(4))) == {"WEIGHTS"}
    assert model.n_builds == 1


def test_an_unwritable_cache_prepares_elsewhere_and_leaves_nothing(model, empty_cache, caplog):
    empty_cache.write_text("a file where the folder should be")
    folders = []
    assert model.load(build=lambda store: folders.append(store.folder) or model.build(store)) == "WEIGHTS"
    assert not folders[0].exists()
    assert "prepared on every load" in caplog.text


def test_no_room_anywhere_is_explained_and_leaves_nothing(model):
    def fill(store):
        model.build(store)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(StorageError, match=r"No space.*STAPES_CACHE"):
        model.load(build=fill)
    assert cache.entries() == []
    assert model.load() == "WEIGHTS"


def test_entries_of_deleted_models_and_of_killed_builds_do_not_pile_up(model, tmp_path):
    def be_killed(store):
        model.build(store)
        shutil.copytree(store.folder, tmp_path / "as it was left")
        return {"text": store.folder / "upper"}

    gone, killed, other = model, Model(tmp_path / "killed.txt"), Model(tmp_path / "other.txt")
    killed.load(build=be_killed)
    (entry,) = cache.entries()
    gone.load()
    gone.file.unlink()
    shutil.copytree(tmp_path / "as it was left", entry.folder, dirs_exist_ok=True)
    assert "unfinished" in [entry.recipe for entry in cache.entries()]
    other.load()
    assert [entry.sources for entry in cache.entries()] == [(other.file,)]
    assert len(list(cache.cache_folder().iterdir())) == 1


@pytest.mark.parametrize("clean", ["load", "clear"])
def test_nothing_of_the_users_is_deleted(model, tmp_path, clean):
    model.load()
    (entry,) = cache.entries()
    backup = shutil.copytree(entry.folder, entry.folder.with_name("backup"))
    names = ["notes/thesis.txt", "site/manifest.json", "upper-0123456789abcdef/upper", f"{entry.folder.name}/mine.txt"]
    files = [cache.cache_folder() / name for name in names]
    for file in files:
        file.parent.mkdir(exist_ok=True)
        file.write_text("{}")
    files += backup.iterdir()
    model.file.unlink()
    if clean == "load":
        Model(tmp_path / "other.txt").load()
    else:
        assert CliRunner().invoke(models, ["--clear"]).exit_code == 0
    assert not (entry.folder / "upper").exists()
    assert [file for file in files if not file.exists()] == []


def test_an_upgrade_clears_only_the_entries_of_the_old_version(model, monkeypatch):
    model.load("renamed-since-1")
    monkeypatch.setattr(manifest, "__version__", "99.0")
    model.load("lower-1")
    model.load("upper-1")
    assert [entry.recipe for entry in cache.entries()] == ["lower-1", "upper-1"]


@pytest.mark.parametrize("terminal", [True, False])
def test_a_first_load_shows_its_progress_only_in_a_terminal(model, monkeypatch, capsys, terminal):
    def build(store):
        store.expect(200)
        time.sleep(0.11)  # The bar is drawn ten times a second.
        return store.write(model.build(store) | {"half": np.zeros(100, np.int8)})

    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    model.load(build=build)
    assert ("Preparing:  50%" in capsys.readouterr().err) == terminal


def test_a_tree_of_arrays_comes_back_aligned_and_read_only(tmp_path):
    tree = {
        "size": 3,
        "parts": [np.arange(3, dtype=np.int8), {"matrix": np.arange(6, dtype=np.float32).reshape(2, 3).T}],
    }
    store = Store(tmp_path)
    mapped = store.read(store.write(tree))
    np.testing.assert_equal(mapped, tree)
    matrix = mapped["parts"][1]["matrix"]
    assert (matrix.ctypes.data % 64, matrix.flags.writeable, matrix.flags.c_contiguous) == (0, False, True)
