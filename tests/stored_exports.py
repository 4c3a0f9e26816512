"""The tiny exports in tests/data/exports, and how one is asked what it hears."""

import stapes
from stapes.loading import is_diarizer
from stapes.protocols import Piece, Request

from conversations import converse
from support import RATE, ROOT, SPEECH, read_flac

EXPORTS = ROOT / "tests/data/exports"
CLIP = read_flac(SPEECH / "ljspeech-1.flac")
UNTRAINED = ("whisper", "parakeet", "cohere")


def heard(folder):
    """Words, or for a diarizer the speakers in turn."""
    if is_diarizer(folder):
        conversation = converse("ljspeech", "john", "ljspeech")
        turns = stapes.load_diarizer(folder, threads=1).diarize(conversation.samples, sample_rate=RATE)
        return " ".join(str(turn.speaker) for turn in turns)
    recognizer = stapes.load(folder, threads=1)
    if recognizer.info.family not in UNTRAINED:
        return recognizer.transcribe(CLIP, sample_rate=RATE, language="en").text
    # The pipeline would not believe random weights, so they get one piece without it.
    options = None if recognizer.info.family == "parakeet" else stapes.AttentionOptions(max_tokens=8)
    [found] = recognizer._model.open(Request(language="en", options=options)).recognize([Piece(CLIP, 0)])
    return found.segment.text
