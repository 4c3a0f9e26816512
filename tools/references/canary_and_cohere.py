"""Make tiny Canary and Cohere Transcribe checkpoints with random weights, and record transformers' tokens and scores.

pip install torch transformers soundfile librosa
python tools/references/canary_and_cohere.py
"""

import itertools
import json
from pathlib import Path

import soundfile
import torch
import transformers
from tokenizers import Tokenizer, decoders, models
from transformers.models.canary.processing_canary import LANGUAGE_CODE_TO_NAME
from transformers.models.cohere_asr.processing_cohere_asr import LANGUAGES

DATA = Path(__file__).parents[2] / "tests/data"
CLIP = "speech/ljspeech-1.flac"
CONTROLS = "startoftranscript pnc nopnc startofcontext itn noitn notimestamp nodiarize emo:undefined".split()  # noqa: SIM905
# Like the published vocabularies, this one has tags for languages that the models never learnt.
TAGS = [*CONTROLS, *sorted({*LANGUAGE_CODE_TO_NAME, *LANGUAGES, "sw", "yo"})]
SPECIAL = ["<unk>", "<|nospeech|>", "<pad>", "<|endoftext|>", *(f"<|{tag}|>" for tag in TAGS)]
# Pieces are long, so that a few of them account for the clip's speech and stapes need not decode it again.
PIECES = [*SPECIAL, "▁", *map("".join, itertools.product(("▁", ""), ("ba", "do", "ki", "su"), ("len", "mar", "not")))]
END = PIECES.index("<|endoftext|>")
ENCODER = {
    "hidden_size": 40,
    "intermediate_size": 72,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "subsampling_conv_channels": 12,
    "num_mel_bins": 128,
    "scale_input": False,
}
DECODER = {"vocab_size": len(PIECES), "intermediate_size": 56, "num_hidden_layers": 2, "max_position_embeddings": 128}
# What a caller of stapes would pass.
REQUESTS = [{"language": "en"}, {"language": "de", "punctuation": False}]
TRANSLATION = {"language": "uk", "translate_to": "en"}
N_TOKENS = 8


def tokenizer():
    pieces = Tokenizer(models.BPE(dict(zip(PIECES, itertools.count())), [], unk_token="<unk>"))
    pieces.decoder = decoders.Metaspace()
    pieces.add_special_tokens(SPECIAL)
    return transformers.TokenizersBackend(tokenizer_object=pieces, pad_token="<pad>")


def canary():
    heads = {"hidden_size": ENCODER["hidden_size"], "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 20}
    config = transformers.CanaryConfig(encoder_config=ENCODER, decoder_config=DECODER | heads, vocab_size=len(PIECES))
    processor = transformers.CanaryProcessor(transformers.ParakeetFeatureExtractor(feature_size=128), tokenizer())
    return transformers.CanaryForConditionalGeneration(config), processor


def cohere(**changes):
    settings = {"hidden_size": 64, "num_attention_heads": 2, "decoder_start_token_id": PIECES.index("▁")}
    config = transformers.CohereAsrConfig(encoder_config=ENCODER, **DECODER, **settings, **changes)
    processor = transformers.CohereAsrProcessor(transformers.CohereAsrFeatureExtractor(), tokenizer())
    return transformers.CohereAsrForConditionalGeneration(config), processor


def randomize(model):
    """Large enough that every tensor matters, and exact in bfloat16."""
    for name, tensor in model.state_dict().items():
        if "running_var" in name or ("norm" in name and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(std=0.1 if tensor.ndim == 1 else 1.2 * tensor[0].numel() ** -0.5)
    model.proj_out.bias[: len(SPECIAL) + 1] = -30
    for name, tensor in model.state_dict().items():
        if name.endswith(("embedding_layernorm.weight", "decoder.norm.weight")):  # Or a tied model would stutter.
            tensor.mul_(2 * torch.randn_like(tensor).sign())
        tensor.copy_(tensor.bfloat16())


def prompt(processor, language, translate_to=None, punctuation=True):
    if isinstance(processor, transformers.CohereAsrProcessor):
        return processor.get_decoder_prompt_ids(language, punctuation)
    tags = ["startofcontext", "startoftranscript", "emo:undefined", language, translate_to or language]
    tags += ["pnc" if punctuation else "nopnc", "noitn", "notimestamp", "nodiarize"]
    return [PIECES.index(f"<|{tag}|>") for tag in tags]


def listen(processor):
    extractor = processor.feature_extractor
    extractor.dither = 0  # Its noise comes from torch's generator, which no other program has.
    heard = extractor(soundfile.read(DATA / CLIP, dtype="float32")[0], sampling_rate=16_000, return_tensors="pt")
    return {name: heard[name] for name in ("input_features", "attention_mask")}


def generate(model, processor, heard, request):
    given = torch.tensor([prompt(processor, **request)])
    options = {"return_dict_in_generate": True, "output_logits": True, "output_hidden_states": True}
    return model.generate(**heard, decoder_input_ids=given, max_new_tokens=N_TOKENS + 1, **options)


def teach_to_end(model, results):
    """Fit the end token's row of the output layer, so that it wins at the last step of each text and no sooner."""
    states = torch.stack([step[-1][0, -1] for result in results for step in result.decoder_hidden_states])
    wanted = torch.tensor([-6.0] * N_TOKENS + [12.0]).repeat(len(results))
    model.proj_out.weight[END] = (torch.linalg.pinv(states, rtol=0.01) @ wanted).bfloat16()
    model.proj_out.bias[END] = 0


def decode(model, processor, heard, request):
    """Nothing unless the text is varied, ends by itself, and has no choice so close that rounding could turn it."""
    result = generate(model, processor, heard, request)
    *tokens, last = result.sequences[0, -len(result.logits) :].tolist()
    best, second = torch.cat(result.logits).log_softmax(1).topk(2).values.T
    if last != END or len(tokens) < N_TOKENS or len(set(tokens)) < N_TOKENS // 2 or (best - second).min() < 0.01:
        return None
    text = processor.tokenizer.decode(tokens)
    return {"request": request, "text": text, "tokens": tokens, "logprobs": [round(x, 5) for x in best[:-1].tolist()]}


def make(name, model, processor, requests, dtype=torch.float32, **saving):
    folder = DATA / "miniatures" / name
    processor.save_pretrained(folder)
    (folder / "tokenizer_config.json").unlink()  # stapes does not read it.
    heard = listen(processor)
    for seed in itertools.count():
        torch.manual_seed(seed)
        randomize(model.eval())
        teach_to_end(model, [generate(model, processor, heard, request) for request in requests])
        if all(decode(model, processor, heard, request) for request in requests):
            break
    model.to(dtype).save_pretrained(folder, **saving)
    saved = type(model).from_pretrained(folder, dtype=torch.float32)
    return [{"model": name, "audio": CLIP} | decode(saved, processor, heard, request) for request in requests]


with torch.no_grad():
    fine_tuned = cohere(hidden_act="gelu", attention_bias=False, tie_word_embeddings=True)
    rows = [
        *make("canary-checkpoint", *canary(), [*REQUESTS, TRANSLATION]),
        *make("cohere-checkpoint", *cohere(), REQUESTS, torch.bfloat16),  # With NeMo's names, as it is published.
        *make("cohere-fine-tuned", *fine_tuned, REQUESTS[:1], torch.float16, save_original_format=False),
    ]
(DATA / "references/canary-and-cohere.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
