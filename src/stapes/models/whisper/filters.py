"""Whether to believe what Whisper wrote for a piece."""

from collections.abc import Sequence
from dataclasses import dataclass

from stapes.search.seq2seq.search import Hypothesis
from stapes.text.segments import decode_text
from stapes.text.vocabulary import Vocabulary

_POSSIBLE, _EVEN, _LIKELY, _VERY_LIKELY = 0.3, 0.5, 0.6, 0.8
_UNSURE_LOGPROB, _LOST_LOGPROB = -0.6, -1.0
_PHRASE_TOKENS = 8
# Whisper learnt these from the ends of videos, and writes them for noise with confidence.
_STOCK_PHRASES = {b"you", b"thankyou", b"thankyouverymuch", b"thanksforwatching", b"thankyouforwatching"}
_REPEAT_TOKENS = 4
_LEAST_NOVELTY = 0.9  # The share of such runs that are new. People repeat a phrase now and then.
_FEW_WORDS_SECONDS, _LONG_SECONDS = 2.5, 10
_SPARSE_TOKENS_PER_SECOND = 0.75
_RESPELLING_BYTES, _RESPELLING_SHARE = 4, 0.05  # How much shorter other spellings may make a text.


@dataclass(frozen=True, slots=True)
class Signs:
    """Two probabilities from before the first word."""

    no_speech: float
    description: float
    """Of opening a note such as "[Music]". Those are suppressed, so the model has to write words in their place."""

    @property
    def no_words(self) -> float:
        return self.no_speech + (1 - self.no_speech) * self.description


def is_invented(found: Hypothesis, signs: Signs, seconds: float, vocabulary: Vocabulary) -> bool:
    """OpenAI's no-speech rule, and stricter ones for the short phrases that slip through it."""
    if signs.no_words > _LIKELY and _letters(decode_text(vocabulary, found.tokens)) in _STOCK_PHRASES:
        return True
    if found.mean_logprob >= _UNSURE_LOGPROB:
        return False
    if seconds >= _LONG_SECONDS and len(found.tokens) < _SPARSE_TOKENS_PER_SECOND * seconds:
        return signs.no_words > _POSSIBLE  # Pieces end at pauses, so all this sound gave only a few unsure words.
    lost = found.mean_logprob <= _LOST_LOGPROB
    if len(found.tokens) <= _PHRASE_TOKENS:
        return signs.no_words > (_EVEN if lost else _VERY_LIKELY)
    return lost and signs.no_speech > _LIKELY


def deserves_full_window(found: Hypothesis, signs: Signs, seconds: float) -> bool:
    """Whether pooling the padding may have harmed this text, or it comes close to being taken for invented.

    Speech that is merely hard to make out is no clearer in the full window.
    """
    # A word or two are unsure in any window, if only of their capitals and full stop.
    unsure = found.mean_logprob < _UNSURE_LOGPROB and seconds > _FEW_WORDS_SECONDS
    return _stumbled(found) or (unsure and len(found.tokens) <= _PHRASE_TOKENS and signs.no_words > _LIKELY)


def prompt_did_harm(prompted: Hypothesis, plain: Hypothesis, hotwords: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Whisper takes a prompt for what it has just written, and may skip speech that resembles it."""
    after, before = (_letters(decode_text(vocabulary, found.tokens)) for found in (prompted, plain))
    shorter = len(before) - len(after) > max(_RESPELLING_BYTES, _RESPELLING_SHARE * len(before))
    skipped = any(after.count(phrase) < before.count(phrase) for phrase in map(_letters, hotwords) if phrase)
    emptied = bool(before) and not after
    return shorter or emptied or skipped or (_stumbled(prompted) and not _stumbled(plain))


def _stumbled(found: Hypothesis) -> bool:
    runs = [found.tokens[at : at + _REPEAT_TOKENS] for at in range(len(found.tokens) - _REPEAT_TOKENS + 1)]
    return found.truncated or len(set(runs)) < _LEAST_NOVELTY * len(runs)


def _letters(text: str) -> bytes:
    return "".join(filter(str.isalnum, text.casefold())).encode()
