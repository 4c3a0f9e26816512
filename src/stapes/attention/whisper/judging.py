"""Whether to believe what Whisper wrote for a piece."""

from dataclasses import dataclass

from stapes.attention.search import Hypothesis

_LIKELY, _VERY_LIKELY = 0.6, 0.8
_UNSURE_LOGPROB, _LOST_LOGPROB = -0.6, -1.0
_STOCK_PHRASE_TOKENS = 8
_REPEAT_TOKENS = 4
_LEAST_NOVELTY = 0.9  # The share of such runs that are new. People repeat a phrase now and then.
_FEW_WORDS_SECONDS = 2.5


@dataclass(frozen=True, slots=True)
class Signs:
    """Two probabilities from before the first word."""

    no_speech: float
    description: float
    """Of opening a note such as "[Music]". Those are suppressed, so the model has to write words in their place."""

    @property
    def no_words(self) -> float:
        return self.no_speech + (1 - self.no_speech) * self.description


def is_invented(found: Hypothesis, signs: Signs) -> bool:
    """OpenAI's no-speech rule, and a stricter one for the stock phrases that slip through it, such as "Thank you."."""
    lost = found.mean_logprob <= _LOST_LOGPROB
    if len(found.tokens) > _STOCK_PHRASE_TOKENS:
        return lost and signs.no_speech > _LIKELY
    return found.mean_logprob < _UNSURE_LOGPROB and signs.no_words > (_LIKELY if lost else _VERY_LIKELY)


def deserves_full_window(found: Hypothesis, seconds: float) -> bool:
    """Whether pooling the padding may have harmed this text."""
    runs = [found.tokens[at : at + _REPEAT_TOKENS] for at in range(len(found.tokens) - _REPEAT_TOKENS + 1)]
    # A word or two are unsure in any window, if only of their capitals and full stop.
    unsure = found.mean_logprob < _UNSURE_LOGPROB and seconds > _FEW_WORDS_SECONDS
    return found.truncated or unsure or len(set(runs)) < _LEAST_NOVELTY * len(runs)
