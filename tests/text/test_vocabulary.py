import json

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from stapes.errors import ArgumentError, ModelError
from stapes.text.languages import language_code, language_name
from stapes.text.segments import decode_text
from stapes.text.vocabulary import read_token_list, read_tokenizer_json

TOKENS = "<blk> 0\n<sos/eos> 1\n<unk> 2\n▁HE 3\nLLO 4\n 5\n7 6\n\u3000 7\n"
PIECES = ["<blk>", "<sos/eos>", "<unk>", "▁HE", "LLO", " ", "7", "\u3000"]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="tokens.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \n\n  \n"),
        lambda text: text.replace(" ", "\t").rstrip("\n"),
        lambda text: "\n".join(reversed(text.split("\n"))),
    ],
    ids=["clean", "bom-crlf", "blank-lines", "tabs", "reversed"],
)
def test_an_edited_token_list_reads_the_same(saved, edit):
    assert read_token_list(saved(edit(TOKENS))).pieces == PIECES


def test_control_tokens_are_found_but_never_shown(saved):
    vocabulary = read_token_list(saved(TOKENS + "<|en|> 8\n<unk> 9\n"))
    assert (vocabulary.id_of("<unk>"), vocabulary.id_of("<|en|>"), vocabulary.find("<|de|>")) == (2, 8, None)
    assert decode_text(vocabulary, [8, 1, 3, 2, 4, 9, 0]) == "HELLO"
    with pytest.raises(ModelError, match=r"tokens.txt has no token <\|de\|>"):
        vocabulary.id_of("<|de|>")


def test_lines_beyond_the_model_are_ignored(saved):
    assert len(read_token_list(saved(TOKENS + "#0 500\n"), size=6)) == 6


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (TOKENS, "no token with id 8, but the model has 9"),
        ("", "no token with id 0"),
        (TOKENS + "X 3\n", "line 9: id 3 is used twice"),
        (TOKENS + "HELLO\n", "line 9: expected a token and its id"),
        (TOKENS.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_wrong_token_list_is_named(saved, content, complaint):
    with pytest.raises(ModelError, match=f"tokens.txt.*{complaint}"):
        read_token_list(saved(content), size=9)


def test_byte_fallback_covers_all_bytes(saved):
    vocabulary = read_token_list(saved("".join(f"<0x{byte:02X}> {byte}\n" for byte in range(256))))
    assert b"".join(vocabulary[token] for token in range(256)) == bytes(range(256))


def test_icefall_byte_level_pieces(saved):
    letters = [*range(256, 288), *range(32, 127), *range(288, 306), *range(308, 319), *range(321, 329)]
    letters += [*range(330, 383), *range(384, 423)]
    vocabulary = read_token_list(saved("".join(f"{chr(c).replace(' ', '▁')} {i}\n" for i, c in enumerate(letters))))
    assert decode_text(vocabulary, list(" 你 好 MY FRIEND 한국 사람".encode())) == "你好 MY FRIEND 한국 사람"


def test_gpt2_pieces_decode_as_the_tokenizers_library_does(tmp_path):
    text = "Bonjour ! It's the .NET café, 你好 世界 🙂 \u00ad ok"
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=270, initial_alphabet=alphabet, special_tokens=["[END]"])
    tokenizer.train_from_iterator([text], trainer)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    ids = tokenizer.encode(text + "[END]").ids
    assert decode_text(read_tokenizer_json(tmp_path / "tokenizer.json"), ids) == tokenizer.decode(ids).strip() == text


@pytest.mark.parametrize("listed", [{"▁a": 0, "<0xC3>": 1, "<0xA9>": 2}, [["▁a", 0.0], ["<0xC3>", -1], ["<0xA9>", -2]]])
def test_sentencepiece_json_as_a_map_or_a_list(saved, listed):
    content = {"model": {"vocab": listed}, "added_tokens": [{"id": 3, "content": "<|en|>"}]}
    assert decode_text(read_tokenizer_json(saved(json.dumps(content), "tokenizer.json")), [3, 0, 1, 2, 0]) == "aé a"


@pytest.mark.parametrize("content", ['{"model": {"vo', "[]", "{}", '{"model": {"vocab": 3}}'])
def test_a_damaged_tokenizer_is_named(saved, content):
    with pytest.raises(ModelError, match=r"tokenizer\.json"):
        read_tokenizer_json(saved(content, "tokenizer.json"))


def test_languages_by_name_code_or_tag():
    given = ["Spanish", "es", "ES-419", "pt_BR", "Lao", "zh-Hans-CN", "mandarin", "nb", "haitian creole"]
    assert list(map(language_code, given)) == ["es", "es", "es", "pt", "lo", "zh", "zh", "no", "ht"]
    assert language_name("de") == "german"
    with pytest.raises(ArgumentError, match="Klingon"):
        language_code("Klingon")
