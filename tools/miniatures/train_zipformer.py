"""Train and export the streaming or the offline Zipformer miniature."""

import random
import string

import kaldi_native_fbank
import numpy as np
import torch
from corpus import COMMANDS, DIGITS, SAMPLE_RATE, WORDS
from mixtures import Mixer, chance
from pieces import list_pieces, train_pieces, write_vocabulary
from torch.nn.functional import cross_entropy, pad
from torch.nn.utils.rnn import pad_sequence
from training import mask_features, recipe_parser, seed, train, word_labels, word_positions
from zipformer_model import DIMS, FEATURES, build_model, export

BLANK = 0
FRAME_SECONDS = 0.04
FIRST_FRAME_SECONDS = 0.05  # the middle of what the first encoder frame sees
BATCH_SECONDS = 32
STREAMING_DELAY = 0.2  # how long after a word's end a causal model may still emit it
MISTIMING_PENALTY = 5.0  # per frame outside the word


def make_tokenizer():
    sentences = [text.upper() for text in DIGITS + COMMANDS] * 10 + [string.ascii_uppercase + "'"]
    return train_pieces(sentences, 76, user_defined_symbols=["<blk>", "<sos/eos>"], unk_id=2)


def fbank(audio):
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.snip_edges = False
    options.mel_opts.num_bins = FEATURES
    options.mel_opts.high_freq = -400
    extractor = kaldi_native_fbank.OnlineFbank(options)
    extractor.accept_waveform(SAMPLE_RATE, audio.tolist())
    extractor.input_finished()
    return np.stack([extractor.get_frame(index) for index in range(extractor.num_frames_ready)])


def transducer_loss(blank, emit, lengths):
    """The summed negative log-likelihood of a transducer that emits at most one token per frame.

    `blank[b, u, t]` and `emit[b, u, t]` are log-probabilities at frame `t`, after `u` tokens. Between two tokens a path
    only adds up blanks, so each row of the lattice is one cumulative sum.
    """
    blanks_before = pad(blank.double().cumsum(dim=2), (1, 0)).unbind(1)
    rows = [blanks_before[0]]  # rows[u][b, t]: u tokens in the first t frames
    for emitted, blanks in zip(emit.unbind(1), blanks_before[1:], strict=True):
        arrivals = pad(rows[-1][:, :-1] + emitted, (1, 0), value=-1e5)
        rows.append(blanks + (arrivals - blanks).logcumsumexp(dim=1))
    return -torch.stack(rows)[lengths, torch.arange(len(lengths)), -1].sum().float()


class Trainee(torch.nn.Module):
    """The transducer, and a word classifier on its frames that only speeds up learning."""

    def __init__(self, tokenizer, streaming):
        super().__init__()
        self.tokenizer = tokenizer
        self.delay = STREAMING_DELAY if streaming else 0.0
        self.model = build_model(tokenizer.get_piece_size(), streaming)
        self.classifier = torch.nn.Linear(max(DIMS), len(WORDS) + 1)

    def timed_tokens(self, example):
        """Rows of (token, earliest frame, latest frame)."""
        rows = []
        for word in example.words:
            start, end = (at / SAMPLE_RATE - FIRST_FRAME_SECONDS for at in (word.start, word.end))
            window = round(start / FRAME_SECONDS), round((end + self.delay) / FRAME_SECONDS)
            rows += [(token, *window) for token in self.tokenizer.encode(word.text.upper())]
        return torch.tensor(rows, dtype=torch.int64).reshape(-1, 3)

    def forward(self, examples):
        features = mask_features(torch.from_numpy(np.stack([fbank(example.audio) for example in examples])))
        encoded, _ = self.model.forward_encoder(features, torch.full((len(examples),), features.shape[1]))
        frames = encoded.shape[1]
        timed = [self.timed_tokens(example) for example in examples]
        lengths = torch.tensor([len(rows) for rows in timed])
        tokens, earliest, latest = pad_sequence(timed, batch_first=True).split(1, dim=2)

        joiner = self.model.joiner
        predicted = joiner.decoder_proj(self.model.decoder(pad(tokens[..., 0], (1, 0), value=BLANK)))
        scores = joiner(joiner.encoder_proj(encoded)[:, None], predicted[:, :, None], project_input=False)
        wanted = pad(tokens, (1, 0, 0, 1), value=BLANK)[:, :, None].expand(-1, -1, frames, -1)
        blank, emit = scores.log_softmax(dim=-1).gather(3, wanted).unbind(3)
        frame = torch.arange(frames)
        mistiming = (earliest - frame).relu() + (frame - latest).relu()
        likelihood = transducer_loss(blank, emit[:, :-1] - MISTIMING_PENALTY * mistiming.clamp(max=10), lengths)

        # A causal model cannot name a word as it starts, so its labels lag.
        lag = round((self.delay / 2 - FIRST_FRAME_SECONDS) / FRAME_SECONDS)
        positions = pad(word_positions(examples, frames, FRAME_SECONDS), (lag, -lag), value=-1)
        return {
            "transducer": likelihood / (2 * BATCH_SECONDS),
            "words": cross_entropy(self.classifier(encoded).mT, word_labels(examples, positions)),
        }


def example_seconds(progress, streaming):
    """Short examples teach the most for their cost. Only the offline model sees further than a few seconds."""
    if not streaming and progress > 0.4 and chance(0.1):
        return random.uniform(12, 30)
    return random.uniform(5, 10) if progress > 0.2 and chance(0.25) else random.uniform(1, 4)


def main():
    parser = recipe_parser(__doc__, steps=2200)
    parser.add_argument("kind", choices=["streaming", "offline"])
    arguments = parser.parse_args()
    name, streaming = f"zipformer-{arguments.kind}", arguments.kind == "streaming"
    seed(name)
    tokenizer, mixer = make_tokenizer(), Mixer()
    trainee = Trainee(tokenizer, streaming)

    def next_losses(progress):
        seconds = example_seconds(progress, streaming)
        return trainee([mixer.dictation(seconds) for _ in range(int(BATCH_SECONDS / seconds))])

    train(name, trainee, next_losses, arguments)
    folder = arguments.into / name
    folder.mkdir(parents=True, exist_ok=True)
    export(trainee.model, folder)
    write_vocabulary(folder / "tokens.txt", list_pieces(tokenizer))
    (folder / "bpe.model").write_bytes(tokenizer.serialized_model_proto())


if __name__ == "__main__":
    main()
