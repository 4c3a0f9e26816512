"""Error rates against references, and whether two engines' rates really differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes.bench.report import Accuracy
from stapes.errors import MissingExtraError
from stapes.text.spacing import is_unspaced

try:
    import jiwer
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer
except ImportError as error:
    raise MissingExtraError("error rates need jiwer and whisper-normalizer: pip install 'stapes[bench]'") from error

Metric: TypeAlias = Literal["WER", "CER"]
Counts: TypeAlias = NDArray[np.int64]
"""A row for each stretch of reference: its length, substitutions, deletions and insertions."""

_LONGEST_STRETCH = 60  # A longer reference is resampled in stretches, as if it were several utterances.
_STRETCH = 20
_FEWEST_STRETCHES = 5
_RESAMPLINGS = 5000
_COLUMNS = {"substitute": 1, "delete": 2}


@dataclass(frozen=True, slots=True)
class Reference:
    text: str
    language: str | None = None

    @property
    def metric(self) -> Metric:
        """Scripts without spaces are scored by character, even with a good many Latin words among them."""
        return "CER" if self._share(is_unspaced) > 0.25 else "WER"

    def units(self, text: str) -> list[str]:
        """The words or characters of this reference or of a transcript of it, normalised as in Whisper's paper."""
        if self.metric == "CER":
            return list("".join(_normalizer(english=False)(text).split()))
        english = self.language == "en" if self.language else self._share(lambda letter: not letter.isascii()) < 0.5
        return _normalizer(english=english)(text.replace("’", "'")).split()

    def _share(self, is_of_script: Callable[[str], object]) -> float:
        letters = [character for character in self.text if character.isalpha()]
        return sum(bool(is_of_script(letter)) for letter in letters) / len(letters) if letters else 0


@cache
def _normalizer(*, english: bool) -> Callable[[str], str]:
    # Without its marks, a word of Hindi or Thai falls apart.
    normalizer: Callable[[str], str] = EnglishTextNormalizer() if english else BasicTextNormalizer(preserve_marks=True)
    return normalizer


def count_errors(reference: Reference, text: str) -> Counts:
    expected, found = reference.units(reference.text), reference.units(text)
    if not expected:
        return np.array([[0, 0, 0, len(found)]])
    by_unit = np.zeros((len(expected), 4), np.int64)
    by_unit[:, 0] = 1
    for chunk in jiwer.process_words(" ".join(expected), " ".join(found)).alignments[0]:
        if chunk.type == "insert":
            by_unit[min(chunk.ref_start_idx, len(expected) - 1), 3] += chunk.hyp_end_idx - chunk.hyp_start_idx
        elif chunk.type in _COLUMNS:
            by_unit[chunk.ref_start_idx : chunk.ref_end_idx, _COLUMNS[chunk.type]] = 1
    starts = range(0, len(expected), _STRETCH) if len(expected) > _LONGEST_STRETCH else [0]
    counts: Counts = np.add.reduceat(by_unit, starts)
    return counts


def score(references: Sequence[Reference], transcripts: Sequence[Sequence[str]]) -> list[list[Accuracy]]:
    """Each engine's WER and CER, where the references call for them. All are compared with the first engine."""
    accuracies: list[list[Accuracy]] = [[] for _ in transcripts]
    for metric in sorted({reference.metric for reference in references}, reverse=True):
        chosen = [index for index, reference in enumerate(references) if reference.metric == metric]
        counts = [np.vstack([count_errors(references[i], texts[i]) for i in chosen]) for texts in transcripts]
        if counts[0][:, 0].any():
            accuracies[0].append(_accuracy(metric, counts[0]))
            for theirs, own in zip(accuracies[1:], counts[1:], strict=True):
                theirs.append(replace(_accuracy(metric, own), difference=difference_interval(counts[0], own)))
    return accuracies


def _accuracy(metric: Metric, counts: Counts) -> Accuracy:
    n_units, *errors = counts.sum(axis=0).tolist()
    substitutions, deletions, insertions = (count / n_units for count in errors)
    return Accuracy(metric, n_units, sum(errors) / n_units, substitutions, deletions, insertions)


def difference_interval(ours: Counts, theirs: Counts) -> tuple[float, float] | None:
    """A paired bootstrap's 95% interval for our rate less theirs, unless there is too little to resample."""
    if len(ours) < _FEWEST_STRETCHES:
        return None
    lengths, excess = ours[:, 0], (ours - theirs)[:, 1:].sum(axis=1)
    random = np.random.default_rng(0)
    picks = (random.integers(len(ours), size=len(ours)) for _ in range(_RESAMPLINGS))
    low, high = np.percentile([excess[pick].sum() / max(lengths[pick].sum(), 1) for pick in picks], [2.5, 97.5])
    return float(low), float(high)
