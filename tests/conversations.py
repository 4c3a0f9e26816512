"""Conversations made of the held-out clips, with who really speaks when."""

from dataclasses import dataclass
from itertools import cycle, groupby

import numpy as np

from stapes import Turn

from support import MINIATURES, RATE, clear_clips, silence

DIARIZER = MINIATURES / "sortformer"


@dataclass(frozen=True)
class Conversation:
    samples: np.ndarray
    turns: list[Turn]
    texts: list[str]

    @property
    def lines(self):
        """(speaker, text) for each run of one speaker."""
        return by_speaker(zip((turn.speaker for turn in self.turns), self.texts, strict=True))


def by_speaker(said):
    return [(speaker, " ".join(text for _, text in run)) for speaker, run in groupby(said, key=lambda pair: pair[0])]


def converse(*voices, pause=0.7):
    """Each named voice says its next sentence. Speakers are numbered as they arrive."""
    arrival = list(dict.fromkeys(voices))
    sentences = {voice: cycle([clip for clip in clear_clips() if clip.speaker == voice]) for voice in arrival}
    parts, turns, texts = [], [], []
    for voice in voices:
        clip, start = next(sentences[voice]), sum(map(len, parts)) / RATE + pause
        parts += [silence(pause), clip.samples]
        turns.append(Turn(arrival.index(voice), start, start + len(clip.samples) / RATE))
        texts.append(clip.text)
    return Conversation(np.concatenate(parts), turns, texts)


def in_chunks(samples, size):
    return (samples[start : start + size] for start in range(0, len(samples), size))
