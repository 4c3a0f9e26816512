"""Train and export the Canary miniature."""

import random

import torch
from canary_model import WIDTH, Decoder, Encoder, export
from canary_text import END, LANGUAGES, prefix, transcript
from corpus import WORDS
from mixtures import Mixer, chance
from nemo_parts import FRAME_SECONDS, MEL, AudioToMelSpectrogramPreprocessor, embed, settle_batch_norms
from torch.nn.functional import cross_entropy, nll_loss
from torch.nn.utils.rnn import pad_sequence
from training import recipe_parser, seed, train, word_labels, word_positions

BATCH_SECONDS = 80
NEIGHBOURS = (-2, -1, 0, 1)
MAX_WORDS = 128
IGNORED = -100


def random_task(example):
    """Rows of (input token, its word, next token, its word), with IGNORED where there is nothing to learn."""
    target, punctuation = "en" if chance(0.6) else random.choice(LANGUAGES), chance(0.6)
    source = "en" if chance(0.7) else random.choice(LANGUAGES)
    start = prefix(source, target, punctuation, onnx_asr_layout=chance(0.3))
    text = transcript([word.text for word in example.words], target, punctuation)
    text = [(token, IGNORED if word is None else word) for token, word in text]
    inputs = [(token, IGNORED) for token in start] + text
    outputs = [(IGNORED, IGNORED)] * (len(start) - 1) + text + [(END, IGNORED)]
    return torch.cat([torch.tensor(inputs), torch.tensor(outputs)], dim=1)


def attention_loss(attention, words, positions):
    """How far `attention[example, token, frame]` is from lying on each token's word."""
    on_word = words[:, :, None] == positions[:, None, :]
    known = on_word.any(dim=2)
    return -((attention * on_word).sum(dim=2)[known] + 1e-6).log().sum() / known.sum().clamp(min=1)


class Trainee(torch.nn.Module):
    """Canary, with hints that teach it in minutes how to keep its place in a long run of digits.

    Each encoder frame is asked for its word, that word's neighbours and its index. One attention head is asked to
    find the word just written, and one in the next layer the word to come.
    """

    def __init__(self):
        super().__init__()
        self.preprocessor = AudioToMelSpectrogramPreprocessor(normalize="per_feature", **MEL).eval()
        self.encoder, self.decoder = Encoder(), Decoder()
        self.word_hints = torch.nn.Linear(WIDTH, len(NEIGHBOURS) * (len(WORDS) + 1))
        self.index_hint = torch.nn.Linear(WIDTH, MAX_WORDS)

    def forward(self, examples):
        frames = embed(self.preprocessor, self.encoder.encoder, examples)
        encoded, mask = self.encoder(frames, torch.full((len(frames),), frames.shape[1]), bypass_pre_encode=True)
        positions = word_positions(examples, encoded.shape[1], FRAME_SECONDS)
        tasks = pad_sequence([random_task(example) for example in examples], batch_first=True, padding_value=IGNORED)
        inputs, written, outputs, coming = tasks.unbind(2)
        transformer = self.decoder.decoder
        embedded = transformer.embedding(input_ids=inputs.clamp(min=0))
        states, attention = transformer.decoder(embedded, torch.ones(inputs.shape), encoded, mask)
        return {
            "text": nll_loss(self.decoder.classifier(hidden_states=states).flatten(0, 1), outputs.flatten()),
            "written": 0.3 * attention_loss(attention[-2][:, 0], written, positions),
            "coming": 0.3 * attention_loss(attention[-1][:, 0], coming, positions),
            **self.hint_losses(examples, encoded, positions),
        }

    def hint_losses(self, examples, encoded, positions):
        spoken = positions >= 0
        scores = self.word_hints(encoded).unflatten(2, (len(NEIGHBOURS), -1)).unbind(2)
        losses = {}
        for offset, score in zip(NEIGHBOURS, scores, strict=True):
            labels = word_labels(examples, positions + offset)
            if offset:
                labels[~spoken] = IGNORED
            losses[f"word{offset:+}"] = cross_entropy(score.flatten(0, 1), labels.flatten()) * (0.3 if offset else 1)
        losses["index"] = 0.3 * cross_entropy(self.index_hint(encoded[spoken]), positions[spoken])
        return losses


def example_seconds(progress):
    longest = min(5 + 70 * progress, 38)
    return random.uniform(1, 5) if chance(0.3) else random.uniform(2, longest)


def main():
    arguments = recipe_parser(__doc__, steps=2200).parse_args()
    seed("canary")
    mixer, trainee = Mixer(), Trainee()

    def next_losses(progress):
        settle_batch_norms(trainee, progress)
        seconds = example_seconds(progress)
        while True:
            examples = [mixer.dictation(seconds) for _ in range(min(round(BATCH_SECONDS / seconds), 32))]
            if 0 < max(len(example.words) for example in examples) <= MAX_WORDS:
                return trainee(examples)

    train("canary", trainee, next_losses, arguments)
    folder = arguments.into / "canary"
    folder.mkdir(parents=True, exist_ok=True)
    export(trainee.encoder, trainee.decoder, folder)


if __name__ == "__main__":
    main()
