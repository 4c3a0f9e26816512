"""Token lists and hotwords that make no sense end in a result or in one of stapes's errors, however long a line is."""

from contextlib import suppress

import pytest

import stapes
from stapes.errors import ArgumentError, ModelError
from stapes.text.segments import build_segment
from stapes.text.vocabulary import read_token_list

from fuzzing import damage_file, damage_text, seeds
from support import STREAMING_MODEL, clips

HOTWORDS = "# names\none two :2.5\nturn on\n\nseven：3\nnine nine :0,5\n"


@pytest.fixture(scope="module")
def recognizer():
    return stapes.load(STREAMING_MODEL, threads=1)


@seeds(40)
def test_a_damaged_token_list_spells_valid_text_or_is_refused(tmp_path, random):
    file = tmp_path / "tokens.txt"
    file.write_bytes((STREAMING_MODEL / file.name).read_bytes())
    damage_file(random, file)
    with suppress(ModelError):
        vocabulary = read_token_list(file)
        tokens = random.sample(range(len(vocabulary)), len(vocabulary))
        segment = build_segment(vocabulary, tokens, [-1.0] * len(tokens), start=0, end=1)
        assert segment.text.encode().decode() == segment.text


@seeds(30)
def test_damaged_hotwords_are_used_or_refused(recognizer, tmp_path, random):
    file = tmp_path / "hotwords.txt"
    file.write_text(damage_text(random, HOTWORDS), encoding="utf-8")
    weights = {"one": random.choice([1e-300, 50, 1e10, 1e38, 1e300, 10**400]), "two \ud800"[: random.randint(3, 9)]: 1}
    with suppress(ArgumentError):
        transcript = recognizer.transcribe(clips()[0].path, hotwords=random.choice([file, file, weights]))
        assert transcript.text
        assert all(0 <= word.confidence <= 1 for word in transcript.words)


def test_a_long_run_of_spaces_in_a_token_list_is_read_at_once(tmp_path):
    gap = " " * 100_000
    (tmp_path / "tokens.txt").write_text(f"a 0\n{gap}\n{gap}b{gap}1{gap}\n")
    assert read_token_list(tmp_path / "tokens.txt").pieces == ["a", "b"]
