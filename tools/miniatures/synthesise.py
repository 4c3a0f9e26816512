"""Synthesise the example recording, the test clips or the training pool."""

import argparse
import io
import json
import pickle
import random
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import piper
import soundfile
import soxr
from corpus import (
    CLIPS,
    COMMANDS,
    DIGITS,
    HELD_OUT,
    POOL,
    ROOT,
    SAMPLE_RATE,
    SPEAKERS,
    Recording,
    Word,
    is_held_out,
    join,
    silence,
)
from huggingface_hub import hf_hub_download
from piper.patch_voice_with_alignment import add_alignment_output

EXAMPLE = "This is a short recording to test speech recognition."
PIPER_VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
POOL_SENTENCES = {"ljspeech": 400, "john": 450, "cori": 400, "espeak": 80}  # espeak hardly varies
PEAK = 0.7


def audible_span(audio, start, end):
    """Narrow a span to the 10 ms frames within 40 dB of its loudest."""
    hop = SAMPLE_RATE // 100
    frames = (min(end, len(audio)) - start) // hop
    level = audio[start : start + frames * hop].reshape(frames, hop).std(axis=1)
    audible = np.flatnonzero(level > level.max() / 100)
    return start + int(audible[0]) * hop, start + int(audible[-1] + 1) * hop


def resample(audio, rate):
    return soxr.resample(audio * (PEAK / np.abs(audio).max()), rate, SAMPLE_RATE).astype(np.float32)


class PiperSpeaker:
    """A piper voice. Word times come from the durations that it gives its phonemes."""

    def __init__(self, name):
        self.name = name
        model = onnx.load(hf_hub_download("rhasspy/piper-voices", PIPER_VOICES[name]))
        add_alignment_output(model)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        settings = Path(hf_hub_download("rhasspy/piper-voices", PIPER_VOICES[name] + ".json"))
        config = piper.PiperConfig.from_dict(json.loads(settings.read_bytes()))
        self.voice = piper.PiperVoice(onnxruntime.InferenceSession(model.SerializeToString(), options), config)

    def read(self, text):
        (chunk,) = self.voice.synthesize(text)
        return resample(chunk.audio_float_array, chunk.sample_rate)

    def say(self, text, slowness):
        # Word by word, because the phonemiser would fuse "on the" and lose the boundary.
        phonemes = " ".join("ðə" if word == "the" else "".join(self.voice.phonemize(word)[0]) for word in text.split())
        config = piper.SynthesisConfig(length_scale=slowness)
        (chunk,) = self.voice.synthesize(f"[[{phonemes}.]]", config, include_alignments=True)
        audio = resample(chunk.audio_float_array, chunk.sample_rate)
        lengths = np.array([item.num_samples for item in chunk.phoneme_alignments]) * SAMPLE_RATE / chunk.sample_rate
        middles = np.cumsum(lengths) - lengths / 2
        spaces = [int(at) for at, item in zip(middles, chunk.phoneme_alignments, strict=True) if item.phoneme == " "]
        spans = zip(text.split(), [0, *spaces], [*spaces, len(audio)], strict=True)
        return Recording(audio, [Word(word, *audible_span(audio, start, end), self.name) for word, start, end in spans])


class EspeakSpeaker:
    """espeak-ng, one word at a time, since its command reports no word times."""

    def say(self, text, slowness):
        return join([silence(0.1), *(self.say_word(word, slowness) for word in text.split()), silence(0.1)])

    def say_word(self, word, slowness):
        speed, pitch = int(random.uniform(190, 210) / slowness), random.randint(40, 60)
        command = ["espeak-ng", "-v", "en-us", "-s", str(speed), "-p", str(pitch), "--stdout", word]
        wave = subprocess.run(command, capture_output=True, check=True).stdout
        audio = resample(*soundfile.read(io.BytesIO(wave), dtype="float32"))
        start, end = audible_span(audio, 0, len(audio))
        spoken = Recording(audio[start:end], [Word(word, 0, end - start, "espeak")])
        return join([spoken, silence(random.uniform(0.01, 0.06))])


def load_speaker(name):
    return PiperSpeaker(name) if name in PIPER_VOICES else EspeakSpeaker()


def random_sentence():
    while True:
        items = [random.choice(DIGITS if random.random() < 0.7 else COMMANDS) for _ in range(random.randint(3, 6))]
        if not is_held_out(text := " ".join(items)):
            return text


def write_example():
    audio = np.concatenate([silence(0.25).audio, PiperSpeaker("ljspeech").read(EXAMPLE)])
    (ROOT / "examples").mkdir(exist_ok=True)
    soundfile.write(ROOT / "examples/hello.wav", audio, SAMPLE_RATE, "PCM_16")


def write_clips():
    CLIPS.mkdir(parents=True, exist_ok=True)
    with (CLIPS / "manifest.jsonl").open("w", encoding="utf-8") as manifest:
        for name, sentences in HELD_OUT.items():
            speaker = load_speaker(name)
            for number, text in enumerate(sentences, 1):
                clip = speaker.say(text, slowness=1.1)
                file = f"{name}-{number}.flac"
                soundfile.write(CLIPS / file, clip.audio, SAMPLE_RATE, "PCM_16")
                times = [[round(word.start / SAMPLE_RATE, 2), round(word.end / SAMPLE_RATE, 2)] for word in clip.words]
                entry = {"audio": file, "text": text, "speaker": name, "duration": len(clip.audio) / SAMPLE_RATE}
                print(json.dumps(entry | {"word_times": times}), file=manifest)


def write_pool():
    pool = {}
    for name in SPEAKERS:
        speaker = load_speaker(name)
        pool[name] = [speaker.say(random_sentence(), random.uniform(0.9, 1.25)) for _ in range(POOL_SENTENCES[name])]
    POOL.parent.mkdir(parents=True, exist_ok=True)
    POOL.write_bytes(pickle.dumps(pool))


if __name__ == "__main__":
    jobs = {"example": write_example, "clips": write_clips, "pool": write_pool}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    job = parser.parse_args().job
    random.seed(job)
    onnxruntime.set_seed(random.getrandbits(31))
    jobs[job]()
