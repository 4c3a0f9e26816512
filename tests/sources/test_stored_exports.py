"""Exports that earlier releases wrote. People keep theirs for years, so these are never made again."""

import json

import pytest
from stored_exports import EXPORTS, heard

from stapes.sources.catalog import CATALOG
from stapes.sources.exports import RECORD, Record
from stapes.sources.store import FORMAT

FOLDERS = sorted(record.parent for record in EXPORTS.glob(f"*/*/{RECORD}"))
each_export = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: f"{folder.parent.name}-{folder.name}")


def test_every_family_has_one_in_this_format():
    families = {Record.read(record).family for record in EXPORTS.glob(f"format-{FORMAT}/*/{RECORD}")}
    assert families == {listing.family for listing in CATALOG.values()}


@each_export
def test_it_still_says_the_same(folder, each_instruction_set):
    assert heard(folder) == json.loads((folder.parent / "expected.json").read_bytes())[folder.name]
