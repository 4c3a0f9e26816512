"""Print what the microphone hears, as it is spoken: python microphone.py [MODEL]

Needs the microphone extra.
"""

import sys
from contextlib import closing, suppress

import stapes
from stapes.audio.microphone import Microphone


def show(segments):
    for segment in segments:
        # A segment that is not final is replaced by the next one, so it stays on the same line.
        print(f"\r\x1b[K{segment.text}", end="\n" if segment.final else "", flush=True)


def main(model="whisper-base"):
    asr = stapes.load(model)
    with closing(Microphone()) as microphone:
        stream = asr.stream(sample_rate=microphone.sample_rate)
        with suppress(KeyboardInterrupt):
            for chunk in microphone:
                show(stream.feed(chunk))
    show(stream.finish())


if __name__ == "__main__":
    main(*sys.argv[1:])
