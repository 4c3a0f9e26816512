"""Make tiny Parakeet checkpoints with random weights, and record what transformers makes of a clip with each.

pip install torch transformers soundfile librosa
python tools/references/parakeet.py
"""

import itertools
import json
import string
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

DATA = Path(__file__).parents[2] / "tests/data"
CLIP = DATA / "speech/ljspeech-1.flac"
PIECES = ["<unk>", "<pad>", "▁", ".", ",", *string.ascii_lowercase, *(f"▁{letter}" for letter in "abcdeist"), "<blank>"]
PREFIXES = (1, 9, 42)  # In mel frames. With the whole clip, each stage of the subsampling meets odd and even lengths.
BLANK = len(PIECES) - 1
# No size is a whole number of vectors on every CPU.
SIZES = {
    "hidden_size": 40,
    "intermediate_size": 72,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "subsampling_conv_channels": 12,
}
# As in the published TDT and CTC models.
UNBIASED = SIZES | {"num_mel_bins": 128, "attention_bias": False, "convolution_bias": False, "scale_input": False}
BIASED = SIZES | {"num_mel_bins": 80}


def transducer(kind, config):
    settings = {"vocab_size": len(PIECES), "blank_token_id": BLANK, "pad_token_id": 1, "decoder_hidden_size": 24}
    model = kind(config(encoder_config=UNBIASED, **settings))
    model.generation_config.decoder_start_token_id = BLANK
    model.generation_config.suppress_tokens = list(range(len(PIECES), model.joint.head.out_features)) or None
    return model, model.joint.head


def ctc():
    config = transformers.ParakeetCTCConfig(encoder_config=BIASED, vocab_size=len(PIECES), pad_token_id=BLANK)
    model = transformers.ParakeetForCTC(config)
    return model, model.ctc_head


def randomize(model, head, blank_bias):
    """Large enough that every tensor matters."""
    for name, tensor in model.state_dict().items():
        if "running_var" in name or ("norm" in name and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif "bias_u" in name or "bias_v" in name or "embedding" in name:
            tensor.normal_()
        elif name.startswith("decoder.") and tensor.ndim == 2:
            tensor.normal_(std=3 * tensor[0].numel() ** -0.5)
        elif tensor.is_floating_point():
            tensor.normal_(std=0.1 if tensor.ndim == 1 else 1.2 * tensor[0].numel() ** -0.5)
    model.encoder.subsampling.linear.weight.sub_(model.encoder.subsampling.linear.weight.mean(1, keepdim=True))
    head.weight.sub_(head.weight.mean(1, keepdim=True)).mul_(3)
    head.bias[:2] = -30
    head.bias[BLANK] = blank_bias


def save_tokenizer(folder):
    ids, merges = dict(zip(PIECES, itertools.count())), [tuple(piece) for piece in PIECES if len(piece) == 2]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(["<unk>", "<pad>", "<blank>"])
    tokenizer.save(str(folder / "tokenizer.json"))


def is_varied(steps):
    """Many tokens, blanks and durations, and never so many tokens on one frame that a search's limit matters."""
    tokens = steps["sequences"].tolist()
    stays = "".join(map(str, steps["durations"][1:].tolist())) if "durations" in steps else "0"
    return len(set(tokens)) > 7 and tokens.count(BLANK) > 4 and "0" in stays and "0" * 6 not in stays


def make(name, model, head, blank_bias):
    extractor = transformers.ParakeetFeatureExtractor(feature_size=model.config.encoder_config.num_mel_bins)
    heard = extractor(soundfile.read(CLIP, dtype="float32")[0], sampling_rate=16_000, return_tensors="pt")
    for seed in itertools.count():
        torch.manual_seed(seed)
        randomize(model.eval(), head, blank_bias)
        result = model.generate(**heard, return_dict_in_generate=True)
        # Tokens come with their blanks and repeats. A transducer's start with its first blank.
        steps = {key: result[key][0] for key in ("sequences", "durations") if key in result}
        if is_varied(steps):
            break
    save(DATA / f"miniatures/parakeet-{name}", model, extractor)
    features, encoded = heard["input_features"][0, : heard["attention_mask"].sum()], model.encoder(**heard)
    found = steps | {"features": features, "encoded": encoded.last_hidden_state[0, : encoded.attention_mask.sum()]}
    found |= {f"encoded-{n}": model.encoder(features[None, :n]).last_hidden_state[0] for n in PREFIXES}
    return {f"{name}/{key}": values for key, values in found.items()}


def save(folder, model, extractor):
    model.save_pretrained(folder)
    save_tokenizer(folder)
    if isinstance(model, transformers.ParakeetForCTC):
        extractor.save_pretrained(folder)
    else:
        (folder / "processor_config.json").write_text(json.dumps({"feature_extractor": extractor.to_dict()}, indent=2))


with torch.no_grad():
    np.savez_compressed(
        DATA / "references/parakeet.npz",
        **make("tdt", *transducer(transformers.ParakeetForTDT, transformers.ParakeetTDTConfig), blank_bias=4),
        **make("rnnt", *transducer(transformers.ParakeetForRNNT, transformers.ParakeetRNNTConfig), blank_bias=6),
        **make("ctc", *ctc(), blank_bias=5),
    )
