"""Endless training examples, recombined from the pool and degraded at random."""

import pickle
import random

import numpy as np
import soxr
from corpus import POOL, SAMPLE_RATE, SPEAKERS, Recording, is_held_out, join, silence

SPEEDS = (0.92, 0.96, 1.0, 1.04, 1.08)
NOISE_SAMPLES = 100 * SAMPLE_RATE


def chance(probability):
    return random.random() < probability


def decibels(low, high):
    return 10 ** (random.uniform(low, high) / 20)


def change_speed(recording, speed):
    words = [word._replace(start=int(word.start / speed), end=int(word.end / speed)) for word in recording.words]
    return Recording(soxr.resample(recording.audio, SAMPLE_RATE * speed, SAMPLE_RATE), words)


def excerpt(recording, first, count):
    words = recording.words[first : first + count]
    start = words[0].start
    moved = [word._replace(start=word.start - start, end=word.end - start) for word in words]
    return Recording(recording.audio[start : words[-1].end], moved)


def pause():
    kind = random.random()
    return silence(random.uniform(0, 0.15 if kind < 0.3 else 1.0 if kind < 0.88 else 3.0))


def coloured_noise(slope):
    """Unit noise whose amplitude falls as frequency to the power of `slope`."""
    spectrum = np.fft.rfft(np.random.default_rng(random.getrandbits(32)).standard_normal(NOISE_SAMPLES))
    noise = np.fft.irfft(spectrum / np.linspace(0.005, 1, len(spectrum)) ** slope)
    return (noise / noise.std()).astype(np.float32)


class Mixer:
    """Makes examples of an exact length, so that a batch needs no padding."""

    def __init__(self):
        pool = pickle.loads(POOL.read_bytes())
        self.pool = {name: [change_speed(item, speed) for item in pool[name] for speed in SPEEDS] for name in pool}
        self.noises = [coloured_noise(slope) for slope in (0, 0.5, 1)]

    def sentence(self, speaker):
        """A sentence as it was synthesised, or a new one spliced from a few words of several."""
        if chance(0.25):
            return random.choice(self.pool[speaker])
        parts = []
        for source in random.choices(self.pool[speaker], k=random.randint(1, 5)):
            part = excerpt(source, random.randrange(len(source.words)), random.randint(1, 3))
            gap = silence(random.uniform(0, 0.2 if chance(0.15) else 0.02))
            parts += [part, gap] * (2 if chance(0.04) else 1)
        return join(parts)

    def dictation(self, seconds):
        """Sentences by any voices, some said twice; now and then, nothing at all."""
        while True:
            parts = [silence(0)]
            wanted = 0 if chance(0.03) else seconds * (random.random() if chance(0.15) else 1)
            while sum(len(part.audio) for part in parts) < wanted * SAMPLE_RATE:
                sentence = self.vary(self.sentence(random.choice(SPEAKERS)))
                parts += [sentence, pause(), sentence, pause()] if chance(0.08) else [sentence, pause()]
            example = fit(join(parts), seconds)
            if not is_held_out(example.text):
                return self.degrade(example)

    def conversation(self, seconds):
        """Turns by up to four voices that join one by one and now and then overlap. It may stop mid-word."""
        voices = random.sample(SPEAKERS, random.choice([1, 2, 2, 3, 3, 3, 3, 4, 4]))
        length = int(seconds * SAMPLE_RATE)
        audio, words = np.zeros(length, np.float32), []
        start = length if chance(0.02) else len(pause().audio) if chance(0.6) else 0
        present, newcomer_chance = 1, random.choice([0.15, 0.5, 0.9])
        speaker = voices[0]
        while start < length:
            turn = self.vary(join([self.sentence(speaker) for _ in range(random.choice([1, 1, 1, 2]))]))
            audio[start : start + len(turn.audio)] += turn.audio[: length - start]
            words += [word._replace(start=word.start + start, end=word.end + start) for word in turn.words]
            previous, speaker = speaker, random.choice(voices[:present])
            if present < len(voices) and chance(newcomer_chance):
                speaker, present = voices[present], present + 1
            overlap = min(random.randrange(SAMPLE_RATE // 2), len(turn.audio) // 3)
            start += len(turn.audio) + (-overlap if speaker != previous and chance(0.12) else len(pause().audio))
        return self.degrade(Recording(audio, sorted(words, key=lambda word: word.start)))

    def vary(self, sentence):
        return Recording(sentence.audio * decibels(-5, 3), sentence.words)

    def degrade(self, recording):
        """Any level from -30 dB to clipping, with noise or with the pauses left as digital zeros."""
        audio = recording.audio
        if chance(0.4):
            start = random.randrange(NOISE_SAMPLES - len(audio))
            noise = random.choice(self.noises)[start : start + len(audio)] * decibels(-80, -34)
            audio = audio + (noise * (audio != 0) if chance(0.2) else noise)
        audio = np.clip(audio * (decibels(-34, 12) if chance(0.5) else 1), -1, 1)
        if chance(0.12):
            narrow = soxr.resample(audio, SAMPLE_RATE, 8000)
            audio = soxr.resample(np.append(narrow, narrow[-1]), 8000, SAMPLE_RATE)[: len(audio)]
        if chance(0.7):
            audio = np.round(audio * 32768) / 32768
        return Recording(audio, recording.words)


def fit(recording, seconds):
    """Keep the words that fit, and put the spare time before them, after them or both."""
    length = int(seconds * SAMPLE_RATE)
    words = [word for word in recording.words if word.end <= length]
    speech = recording.audio[: words[-1].end if words else 0]
    spare = length - len(speech)
    before = random.choice([0, spare, random.randint(0, spare), random.randint(0, spare)])
    moved = [word._replace(start=word.start + before, end=word.end + before) for word in words]
    return Recording(np.pad(speech, (before, spare - before)), moved)
