"""Checksums catch an export's damage. Even a tree that was given right ones must not reach past an array's end."""

import shutil
from contextlib import suppress

import pytest
from stored_exports import EXPORTS, heard

import stapes
from stapes.loading import is_diarizer
from stapes.sources.exports import RECORD, Record
from stapes.sources.store import FORMAT, Store

from fuzzing import REFUSALS, damage_tree, seeds


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # Of overflows, from weights that are huge.
@pytest.mark.parametrize("source", sorted(EXPORTS.glob(f"format-{FORMAT}/*/")), ids=lambda folder: folder.name)
@seeds(3)
def test_an_export_with_an_odd_network_runs_or_is_refused(source, random, tmp_path, monkeypatch):
    monkeypatch.delenv("STAPES_STRICT")  # What a user gets is the point.
    tree = Store(source).open()
    words = {"vocabulary": tree.pop("vocabulary", {"options": {}})}
    words["vocabulary"]["options"]["source"] = tmp_path
    print(damage_tree(random, tree))
    try:
        Store(tmp_path).save(tree | words, compact=True)
    except KeyError:
        return  # The format has no such type of array.
    Record.read(source / RECORD).write(tmp_path)
    if refusal := refusal_of(tmp_path):
        assert str(tmp_path) in refusal
        assert "\n" not in refusal
    else:
        with suppress(*REFUSALS):
            assert isinstance(heard(tmp_path), str)
    shutil.rmtree(tmp_path)  # A long run would fill the disk.


def refusal_of(folder):
    try:
        (stapes.load_diarizer if is_diarizer(folder) else stapes.load)(folder)
    except stapes.StapesError as error:
        return str(error)
    return None
