"""Whether subtitles can be read."""

import re

import stapes
from benchmarks.data import joined, recordings
from benchmarks.figures import Figure, Figures, case
from stapes.protocols import SAMPLE_RATE
from stapes.writers.cues import CueLimits, make_cues

_ENDS_IN_A_TITLE = re.compile(r"\b(Mrs?|Ms|Dr|St)\.?$")


@case
def subtitles() -> Figures:
    """whisper-base's cues for read English, joined as one recording."""
    samples = joined(recordings("english")).read()
    transcript = stapes.load("whisper-base").transcribe(
        samples, sample_rate=SAMPLE_RATE, language="en", word_times=True
    )
    cues = make_cues(transcript, CueLimits())
    n_fast = sum(len(" ".join(cue.lines)) > 20 * (cue.end - cue.start) for cue in cues)
    detail = f"{n_fast} of {len(cues)}, whether or not the speech leaves room"
    yield Figure("cues over 20 characters a second", 100 * n_fast / len(cues), "%", at_most=5, detail=detail)
    n_titles = sum(bool(_ENDS_IN_A_TITLE.search(line)) for cue in cues for line in cue.lines)
    yield Figure("lines that end in a title", n_titles, "lines", at_most=0)
