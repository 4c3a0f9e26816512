import pytest

from stapes.models.whisper.filters import Signs, is_invented, is_sure, prompt_did_harm, stumbled
from stapes.search.seq2seq.search import Hypothesis
from stapes.text.vocabulary import Vocabulary


def text(tokens, logprob, **flags):
    return Hypothesis(tuple(tokens), (logprob,) * len(tokens), logprob, **flags)


@pytest.mark.parametrize(
    ("n_tokens", "logprob", "signs", "invented"),
    [
        pytest.param(20, -1.2, Signs(0.7, 0), True, id="OpenAI's rule"),
        pytest.param(20, -0.8, Signs(0.7, 0), False, id="speech in noise"),
        pytest.param(20, -1.2, Signs(0.3, 0.9), False, id="speech after music"),
        pytest.param(1, -1.5, Signs(0.3, 0.9), True, id="Music"),
        pytest.param(3, -0.3, Signs(0.8, 0.4), False, id="a phrase clearly said"),
        pytest.param(1, -1.3, Signs(0.4, 0.1), False, id="one unsure word"),
        pytest.param(3, -1.4, Signs(0.6, 0.3), True, id="a guess at a murmur"),
    ],
)
def test_invented_text(n_tokens, logprob, signs, invented):
    assert is_invented(text(range(n_tokens), logprob), signs, Vocabulary(["▁word"] * n_tokens)) == invented


@pytest.mark.parametrize(("signs", "invented"), [(Signs(0.5, 0.5), True), (Signs(0.3, 0.2), False)])
def test_thank_you_is_invented_however_sure_unless_someone_seems_to_speak(signs, invented):
    assert is_invented(text(range(3), -0.3), signs, Vocabulary(["▁Thank", "▁you", "."])) == invented


def test_a_mark_alone_is_invented():
    assert is_invented(text([0], -0.1), Signs(0, 0), Vocabulary(["▁."]))


@pytest.mark.parametrize(
    ("language", "first", "sure", "invented"),
    [(0.4, -2.0, False, True), (0.4, -1.0, True, False), (0.95, -2.0, True, False)],
)
def test_without_a_no_speech_token_a_guessed_phrase_needs_a_clear_language(language, first, sure, invented):
    found, signs = Hypothesis((0, 1), (first, 0.0)), Signs(0, 0, language)
    assert (is_sure(found, signs), is_invented(found, signs, Vocabulary(["▁Vielen", "▁Dank"]))) == (sure, invented)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        pytest.param(text(range(20), -0.8), False, id="unsure"),
        pytest.param(text(range(20), -0.2, looped=True), True, id="looped"),
        pytest.param(text([*range(8)] * 2, -0.2), True, id="written twice"),
        pytest.param(text([*range(40), *range(5)], -0.2), False, id="a phrase repeated"),
    ],
)
def test_stumbling(found, expected):
    assert stumbled(found) == expected


@pytest.mark.parametrize(
    ("plain", "prompted", "harmed"),
    [
        pytest.param("ask Cooper Netties now", "Ask Kubernetes now.", False, id="respelt"),
        pytest.param("Cooper Netties is down", "is down", True, id="shorter"),
        pytest.param("Yes", ".", True, id="a short answer is gone"),
        pytest.param("turn on 742", "Seven, Four, Two.", True, id="a hotword that was heard is gone"),
        pytest.param("turn on the light", "turn on the light turn on the light", True, id="written twice"),
    ],
)
def test_harm_from_a_prompt(plain, prompted, harmed):
    words = sorted({*plain.split(), *prompted.split()})
    after, before = (text([words.index(word) for word in said.split()], -0.2) for said in (prompted, plain))
    assert (
        prompt_did_harm(after, before, ["Kubernetes", "Turn on"], Vocabulary([f"▁{word}" for word in words])) == harmed
    )
