"""Whether to believe what Whisper wrote for a piece."""

from collections.abc import Sequence
from dataclasses import dataclass

from stapes.search.seq2seq.search import Hypothesis
from stapes.text.segments import decode_text
from stapes.text.vocabulary import Vocabulary

_EVEN, _LIKELY, _VERY_LIKELY, _CLEAR = 0.5, 0.6, 0.7, 0.8
_LOST_LOGPROB, _GUESSED_FIRST_LOGPROB, _GUESSED_LOGPROB = -1.0, -1.4, -1.7
_PHRASE_TOKENS = 8
# Whisper learnt these from the ends of videos, and writes them for noise with confidence.
_STOCK_PHRASES = {b"you", b"thankyou", b"thankyouverymuch", b"thanksforwatching", b"thankyouforwatching"}
_REPEAT_TOKENS = 4
_LEAST_NOVELTY = 0.9  # The share of such runs that are new. People repeat a phrase now and then.
_RESPELLING_BYTES, _RESPELLING_SHARE = 4, 0.05  # How much shorter other spellings may make a text.


@dataclass(frozen=True, slots=True)
class Signs:
    """Probabilities from before the first word."""

    no_speech: float
    description: float
    """Of opening a note such as "[Music]". Those are suppressed, so the model has to write words in their place."""
    language: float | None = None
    """Of the likeliest language, from a model that never writes the no-speech token. Noise has no clear language."""

    @property
    def no_words(self) -> float:
        return self.no_speech + (1 - self.no_speech) * self.description


def is_sure(found: Hypothesis, signs: Signs) -> bool:
    """Whether Whisper heard someone speak. It is never sure of a single word's spelling, so that counts for little."""
    return bool(
        signs.no_words < _EVEN and not _began_with_a_guess(found, signs) and found.mean_logprob > _GUESSED_LOGPROB
    )


def is_invented(found: Hypothesis, signs: Signs, vocabulary: Vocabulary) -> bool:
    """OpenAI's no-speech rule, with its like for the short phrases that slip through it."""
    letters = _letters(decode_text(vocabulary, found.tokens))
    if not letters or (signs.no_words > _LIKELY and letters in _STOCK_PHRASES):
        return True
    if len(found.tokens) > _PHRASE_TOKENS:
        return signs.no_speech > _LIKELY and found.mean_logprob <= _LOST_LOGPROB
    return _began_with_a_guess(found, signs) or (signs.no_words > _VERY_LIKELY and found.mean_logprob <= _LOST_LOGPROB)


def _began_with_a_guess(found: Hypothesis, signs: Signs) -> bool:
    """Only the first token tells, for a stock phrase of any language is certain once it has begun."""
    return signs.language is not None and signs.language < _CLEAR and found.logprobs[0] <= _GUESSED_FIRST_LOGPROB


def prompt_did_harm(prompted: Hypothesis, plain: Hypothesis, hotwords: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Whisper takes a prompt for what it has just written, and may skip speech that resembles it."""
    after, before = (_letters(decode_text(vocabulary, found.tokens)) for found in (prompted, plain))
    shorter = len(before) - len(after) > max(_RESPELLING_BYTES, _RESPELLING_SHARE * len(before))
    skipped = any(after.count(phrase) < before.count(phrase) for phrase in map(_letters, hotwords) if phrase)
    emptied = bool(before) and not after
    return shorter or emptied or skipped or (stumbled(prompted) and not stumbled(plain))


def stumbled(found: Hypothesis) -> bool:
    """Whether the text repeats itself. Whisper loses count, also of what was really said several times."""
    runs = [found.tokens[at : at + _REPEAT_TOKENS] for at in range(len(found.tokens) - _REPEAT_TOKENS + 1)]
    return found.truncated or len(set(runs)) < _LEAST_NOVELTY * len(runs)


def _letters(text: str) -> bytes:
    return "".join(filter(str.isalnum, text.casefold())).encode()
