"""The training loop and the command line that the recipes share."""

import argparse
import random
import time
from collections import Counter
from pathlib import Path

import torch
from corpus import MINIATURES, SAMPLE_RATE, WORDS, WORK

WARMUP_STEPS = 40
REPORT_EVERY = 100


def recipe_parser(description, steps):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=steps, help="0 exports without training")
    parser.add_argument("--rate", type=float, default=4e-3, help="the peak learning rate")
    parser.add_argument("--start-from", type=Path, help="a checkpoint; the weights that fit are taken from it")
    parser.add_argument("--into", type=Path, default=MINIATURES, help="the folder that receives the model's folder")
    return parser


def seed(name):
    random.seed(name)
    torch.manual_seed(random.getrandbits(32))
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def make_optimisers(model):
    """Muon for the matrices, which learns in far fewer steps here, and AdamW for the rest."""
    matrices = {module.weight for module in model.modules() if is_dense(module)}
    return [
        torch.optim.Muon(
            [weight for weight in model.parameters() if weight in matrices],
            weight_decay=0.03,
            momentum=0.9,
            ns_steps=4,
            adjust_lr_fn="match_rms_adamw",
        ),
        torch.optim.AdamW(
            [weight for weight in model.parameters() if weight not in matrices],
            betas=(0.9, 0.98),
            weight_decay=0,
            fused=True,
        ),
    ]


def is_dense(module):
    weight = getattr(module, "weight", None)
    return weight is not None and weight.ndim == 2 and not isinstance(module, torch.nn.Embedding)


def train(name, model, next_losses, arguments):
    """Minimise the sum of `next_losses(progress)`, a dict of losses on a fresh batch; progress runs from 0 to 1."""
    checkpoint = WORK / f"{name}.pt"
    if arguments.start_from:
        model.load_state_dict(torch.load(arguments.start_from), strict=False)
        seed(arguments.start_from.read_bytes())  # new examples, not those of the earlier run
    optimisers = make_optimisers(model)
    totals = Counter()
    for step in range(1, arguments.steps + 1):
        progress = step / arguments.steps
        losses = next_losses(progress)
        model.zero_grad()
        sum(losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 2.0, error_if_nonfinite=True, foreach=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = arguments.rate * min(step / WARMUP_STEPS, 1, 0.02 + 1.6 * (1 - progress))
            optimiser.step()
        totals.update({key: loss.item() / REPORT_EVERY for key, loss in losses.items()})
        if step % REPORT_EVERY == 0 or step == arguments.steps:
            report = "  ".join(f"{key} {total:.3f}" for key, total in totals.items())
            print(f"step {step}  cpu {time.process_time():.0f} s  {report}", flush=True)
            totals.clear()
            torch.save(model.state_dict(), checkpoint)
    model.eval().requires_grad_(False)


def mask_features(features):
    """SpecAugment, in place on `[examples, frames, bins]`. Without it the models learn the pool by heart."""
    frames, bins = features.shape[1:]
    for example in features:
        for start in range(0, frames, 150):
            if random.random() < 0.6:
                stretch = example[start : start + 150]
                band, moment, level = random.randrange(bins), random.randrange(len(stretch)), stretch.mean()
                stretch[:, band : band + random.randint(0, bins // 6)] = level
                stretch[moment : moment + random.randint(0, 6)] = level
    return features


def word_positions(examples, frames, frame_seconds):
    """For each example and frame, the index of the word being said, or -1."""
    positions = torch.full((len(examples), frames), -1)
    hop = frame_seconds * SAMPLE_RATE
    for row, example in zip(positions.numpy(), examples, strict=True):
        for index, word in enumerate(example.words):
            row[round(word.start / hop) : round(word.end / hop)] = index
    return positions


def word_labels(examples, positions):
    """The class of the word at each position: its place in WORDS, or len(WORDS) for none."""
    classes = [torch.tensor([WORDS.index(word.text) for word in item.words] + [len(WORDS)]) for item in examples]
    return torch.stack([row[at.clamp(-1, len(row) - 1)] for row, at in zip(classes, positions, strict=True)])
