"""Train and export the Sortformer miniature."""

import random
from itertools import pairwise

import torch
from corpus import SAMPLE_RATE, SPEAKERS
from mixtures import Mixer, chance
from nemo_parts import FASTCONFORMER, FRAME_SECONDS, embed, settle_batch_norms
from sortformer_model import GEOMETRY, SLOTS, WIDTH, build_model, export
from torch.nn.functional import binary_cross_entropy, binary_cross_entropy_with_logits, pad
from training import recipe_parser, seed, train

BATCH_FRAMES = 900
LONGEST_FRAMES = 620
LONGEST_PAUSE = 0.3 * SAMPLE_RATE  # within a turn
SILENCE_FRAMES = 3  # after each speaker in the cache


def voice_activity(example, frames):
    """`[frames, voices]`, 1 while the voice speaks."""
    activity = torch.zeros(frames, len(SPEAKERS))
    hop = FRAME_SECONDS * SAMPLE_RATE
    for column, speaker in zip(activity.numpy().T, SPEAKERS, strict=True):
        words = [word for word in example.words if word.speaker == speaker]
        for word, following in pairwise([*words, None]):
            end = following.start if following and following.start - word.end < LONGEST_PAUSE else word.end
            column[round(word.start / hop) : round(end / hop)] = 1
    return activity


def arrival_order(activity):
    return (activity.cumsum(dim=0) == 0).sum(dim=0).argsort(stable=True)


def with_cache(frames, activity, size):
    """Replace the first `size` frames by a cache like the stream's: a sample of each voice in turn, then silence.

    The voices' order is random, and the samples come from anywhere in the conversation.
    """
    silent = activity.sum(dim=1) == 0
    silence = frames[silent].mean(dim=0) if silent.any() and chance(0.85) else torch.zeros(frames.shape[1])
    alone = activity * (activity.sum(dim=1, keepdim=True) == 1)
    voices = [voice for voice in range(len(SPEAKERS)) if alone[:, voice].sum() >= 3 and chance(0.85)]
    random.shuffle(voices)
    shares = torch.rand(len(voices)) + 0.2
    chosen = []  # -1 is silence
    for voice, quota in zip(voices, shares / shares.sum() * (size - SLOTS * SILENCE_FRAMES), strict=True):
        own = alone[:, voice].nonzero()[:, 0].tolist()
        count = max(3, int(quota))
        own *= 1 + count // len(own) if chance(0.7) else 1  # as if the conversation had been longer
        chosen += [own[index] for index in sorted(random.sample(range(len(own)), min(count, len(own))))]
        chosen += [-1] * SILENCE_FRAMES
    chosen = (chosen + [-1] * size)[:size] + list(range(size, len(frames)))
    return torch.cat([frames, silence[None]])[chosen], pad(activity, (0, 0, 0, 1))[chosen]


class Trainee(torch.nn.Module):
    """Sortformer, with hints that speed up learning: which voice is speaking, and which have spoken so far."""

    def __init__(self):
        super().__init__()
        self.model = build_model()
        self.early_hint = torch.nn.Linear(FASTCONFORMER["d_model"], len(SPEAKERS))
        self.late_hints = torch.nn.Linear(WIDTH, 2 * len(SPEAKERS))

    def forward(self, examples, cache_size):
        frames = embed(self.model.preprocessor, self.model.encoder, examples)
        activity = torch.stack([voice_activity(example, frames.shape[1]) for example in examples])
        losses = {"early": binary_cross_entropy_with_logits(self.early_hint(frames), activity)}
        if cache_size:
            views = [with_cache(*pair, cache_size) for pair in zip(frames, activity, strict=True)]
            frames, activity = (torch.stack(parts) for parts in zip(*views, strict=True))
        lengths = torch.full((len(frames),), frames.shape[1])
        encoded, _ = self.model.frontend_encoder(frames, lengths, bypass_pre_encode=True)
        speaking, heard = self.late_hints(encoded).chunk(2, dim=2)
        by_arrival = torch.stack([voices[:, arrival_order(voices)] for voices in activity])
        return losses | {
            "speaking": binary_cross_entropy_with_logits(speaking, activity),
            "heard": binary_cross_entropy_with_logits(heard, activity.cummax(dim=1).values),
            "slots": 2 * binary_cross_entropy(self.model.forward_infer(encoded, lengths), by_arrival),
        }


def example_frames(progress):
    """Attention costs the square of the length, so long examples come late and seldom."""
    if progress > 0.35 and chance(0.3):
        return random.randint(200, LONGEST_FRAMES)
    return random.randint(4, 40) if chance(0.1) else random.randint(40, 200 if progress > 0.15 else 100)


def main():
    arguments = recipe_parser(__doc__, steps=1800).parse_args()
    seed("sortformer")
    mixer, trainee = Mixer(), Trainee()

    def next_losses(progress):
        settle_batch_norms(trainee, progress)
        frames = example_frames(progress)
        cache_size = min(GEOMETRY["spkcache_len"], int(frames * random.uniform(0.35, 0.95)))
        examples = [mixer.conversation(frames * FRAME_SECONDS) for _ in range(min(round(BATCH_FRAMES / frames), 32))]
        return trainee(examples, cache_size if cache_size >= 24 and chance(0.5) else 0)

    train("sortformer", trainee, next_losses, arguments)
    folder = arguments.into / "sortformer"
    folder.mkdir(parents=True, exist_ok=True)
    export(trainee.model, folder / "sortformer.onnx")


if __name__ == "__main__":
    main()
