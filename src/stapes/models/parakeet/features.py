"""Parakeet's features, which leave out digital silence.

Each mel bin is normalised over the piece, so zeros from an editor, a noise gate or a codec would shift all the speech.
Keeping them out of the statistics alone is worse: the model then often says nothing at all.
"""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from stapes.features import HOP, MelSettings, log_mel, normalize_bins
from stapes.models.fastconformer.weights import SUBSAMPLING
from stapes.protocols import SAMPLE_RATE, Samples
from stapes.search.transducer.emissions import Emission

MELS_PER_SECOND: Final = SAMPLE_RATE // HOP

_AUDIBLE = 1.01  # Times the energy that is added to every bin before its logarithm.


class Features:
    def __init__(self, samples: Samples, settings: MelSettings) -> None:
        mels = log_mel(samples, settings)
        self._kept = np.flatnonzero(mels.max(axis=1) > math.log(_AUDIBLE * settings.energy_offset))
        self.mels = normalize_bins(mels[self._kept])

    def in_mel_frames(self, emissions: Sequence[Emission]) -> list[Emission]:
        """Move emissions from the encoder's frames to the piece's own mel frames, with the silence back in."""
        kept, moved = self._kept.tolist(), []
        for token, frame, duration, logprob in emissions:
            spanned = kept[frame * SUBSAMPLING : (frame + duration) * SUBSAMPLING]
            unbroken = sum(mel - spanned[0] == index for index, mel in enumerate(spanned))
            moved.append((token, spanned[0], unbroken, logprob))
        return moved
