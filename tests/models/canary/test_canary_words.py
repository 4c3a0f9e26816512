"""What the trained Canary miniature hears in sentences that it was not trained on."""

import re
import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest

import stapes
from stapes import AttentionOptions
from stapes.protocols import Piece, Request

from support import MINIATURES, RATE, ROOT, clips

CLIPS = clips()
DIGITS = next(clip for clip in CLIPS if clip.text == "nine one five zero three")
BARE = AttentionOptions(punctuation=False)


@pytest.fixture(scope="module", params=["float32", "int8"])
def asr(request):
    asr = stapes.load(MINIATURES / "canary", precision=request.param, threads=1)
    assert (asr.info.precision, asr.info.fallback_reason) == (request.param, None)
    return asr


def hear(asr, samples, language="en", options=BARE, **arguments):
    return asr.transcribe(samples, sample_rate=RATE, language=language, options=options, **arguments)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_every_word_is_right(asr, beam_size):
    assert [hear(asr, clip.samples, beam_size=beam_size).text for clip in CLIPS] == [clip.text for clip in CLIPS]


def test_punctuation_is_on_by_default_and_no_time_is_guessed(asr):
    transcript = hear(asr, DIGITS.samples, "English", options=None)
    assert (transcript.text, transcript.language) == ("Nine one five zero three.", "en")
    assert [(word.start, word.end) for word in transcript.words] == [(None, None)] * 5
    assert all(0.5 < word.confidence <= 1 for word in transcript.words)


@pytest.mark.parametrize(
    ("source", "target", "text"),
    [
        ("en", "German", "neun eins fünf null drei"),
        ("en", "es", "nueve uno cinco cero tres"),
        ("en", "fr", "neuf un cinq zéro trois"),
        ("fr", None, "neuf un cinq zéro trois"),  # The miniature writes in the target language, whatever it hears.
        *((source, "en", DIGITS.text) for source in ("de", "es", "fr")),
    ],
)
def test_the_six_directions(asr, source, target, text):
    assert hear(asr, DIGITS.samples, source, translate_to=target).text == text


def test_the_gates_spare_clear_speech(asr):
    options = AttentionOptions.preset("euhadra", punctuation=False)
    assert hear(asr, DIGITS.samples, options=options).text == DIGITS.text


def test_a_token_cap_keeps_the_start_and_says_so(asr):
    segment, *_ = hear(asr, DIGITS.samples, options=AttentionOptions(punctuation=False, max_tokens=2)).segments
    assert (segment.text, segment.truncated) == ("nine one", True)


def test_the_examples_filter_allows_only_its_pattern(asr):
    pytest.importorskip("numba")
    only_tokens = runpy.run_path(ROOT / "examples/digits_only.py")["only_tokens"]
    score_filter = only_tokens(asr.vocabulary, re.compile(rb" (nine|one|five|zero|three)"))
    assert hear(asr, DIGITS.samples, options=AttentionOptions(score_filter=score_filter)).text == DIGITS.text


def test_pieces_that_are_decoded_in_step_get_the_scores_that_they_get_alone(asr):
    decoding = asr._model.open(Request(language="en", beam_size=2))
    pieces = [Piece(clip.samples, 0) for clip in CLIPS]
    assert 1 < decoding.batch_size < len(pieces)
    assert decoding.recognize(pieces) == [decoding.recognize([piece])[0] for piece in pieces]


def test_threads_share_a_model_in_beam_search(asr):
    with ThreadPoolExecutor(3) as pool:
        texts = list(pool.map(lambda clip: hear(asr, clip.samples, beam_size=2).text, CLIPS))
    assert texts == [clip.text for clip in CLIPS]
