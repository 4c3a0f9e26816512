import pytest

from stapes.errors import ArgumentError
from stapes.text.hotwords import collect_hotwords, parse_hotword

FILE = "kitchen light\nZoë :2.5\n# rooms\nwake me at 10:30\n"
EXPECTED = {"kitchen light": None, "Zoë": 2.5, "wake me at 10:30": None}


@pytest.mark.parametrize(
    "text",
    [FILE, "\ufeff" + FILE.replace("\n", "\r\n"), FILE.replace("\n", " \n\n\t"), FILE.replace("ë", "e\u0308")],
    ids=["clean", "bom-crlf", "blank-lines", "decomposed"],
)
def test_an_edited_file_reads_the_same(tmp_path, text):
    (tmp_path / "words.txt").write_bytes(text.encode())
    assert collect_hotwords(tmp_path / "words.txt") == EXPECTED


@pytest.mark.parametrize("line", ["room 2 :1.5", "room 2: 1.5", "room\u00a02\t:1,5", " room  2 ： 1.5 "])
def test_ways_to_write_a_weight(line):
    assert parse_hotword(line) == {"room 2": 1.5}


@pytest.mark.parametrize("line", ["lamp :high", ":2", "lamp :0", "lamp:-1", "lamp :1000", "lamp " * 50])
def test_a_bad_line_is_named(tmp_path, line):
    (tmp_path / "words.txt").write_text(f"fine\n{line}\n")
    with pytest.raises(ArgumentError, match=r"words\.txt, line 2"):
        collect_hotwords(tmp_path / "words.txt")


def test_lists_and_mappings():
    assert collect_hotwords([" a  b ", "", "c:2"]) == {"a b": None, "c:2": None}
    assert collect_hotwords({"a": 2, "b": None}) == {"a": 2.0, "b": None}


@pytest.mark.parametrize("bad", ["one phrase", 3, [3], {"a": "2"}, {"a": float("nan")}])
def test_what_is_not_hotwords(bad):
    with pytest.raises(ArgumentError, match="hotword"):
        collect_hotwords(bad)
