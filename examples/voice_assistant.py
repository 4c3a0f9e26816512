"""A voice assistant that stops talking when you talk over it (barge-in): python voice_assistant.py [MODEL]

Needs the microphone extra and espeak-ng. Use headphones or a speaker that cancels echoes, or it interrupts itself.
"""

import subprocess
import sys
from contextlib import closing, suppress

import stapes
from stapes.audio.microphone import Microphone


def answer(request):
    return f"You said: {request}"  # Your language model or your intents go here.


def main(model="whisper-base"):
    asr = stapes.load(model)
    voice, heard = None, []
    with closing(Microphone()) as microphone, suppress(KeyboardInterrupt):
        stream = asr.stream(sample_rate=microphone.sample_rate, endpoint_silence=0.6, partial_interval=None)
        for chunk in microphone:
            heard += [segment.text for segment in stream.feed(chunk) if segment.final and segment.text]
            if voice and (stream.speaking or heard):
                voice.terminate()
                voice.wait()
                voice = None
            if heard and not stream.speaking:  # A long request comes in several segments.
                reply, heard = answer(" ".join(heard)), []
                print(reply)
                voice = subprocess.Popen(["espeak-ng", "--", reply])


if __name__ == "__main__":
    main(*sys.argv[1:])
