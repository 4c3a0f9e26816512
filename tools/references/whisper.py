"""Record what transformers' whisper-tiny makes of the test clips, for tests that run without torch.

pip install torch transformers soundfile
python tools/references/whisper.py
"""

import json
from pathlib import Path

import numpy as np
import soundfile
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

MODEL = "openai/whisper-tiny"
REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
DATA = Path(__file__).parents[2] / "tests/data"
HOTWORDS = ["Zürich", "stapes"]
KEPT_TOKENS = slice(None, 50_364, 50)

processor = WhisperProcessor.from_pretrained(MODEL, revision=REVISION)
model = WhisperForConditionalGeneration.from_pretrained(MODEL, revision=REVISION, attn_implementation="eager").eval()
tokenizer = processor.tokenizer


def listen(clip):
    samples, rate = soundfile.read(clip, dtype="float32")
    return processor(samples, sampling_rate=rate, return_tensors="pt", return_attention_mask=True)


def text_tokens(sequence):
    """Those between the prompt's last token and the end of the text."""
    sequence = sequence.tolist()
    first = sequence.index(model.generation_config.no_timestamps_token_id) + 1
    return slice(first, sequence.index(tokenizer.eos_token_id, first))


def generate(heard, **arguments):
    result = model.generate(**heard, return_dict_in_generate=True, return_token_timestamps=True, **arguments)
    sequence, ends = result["sequences"][0], result["token_timestamps"][0]
    text = text_tokens(sequence)
    return {"tokens": sequence[text].tolist(), "ends": [round(end, 2) for end in ends[text].tolist()]}


def arrays(heard, tokens):
    sequence = torch.tensor([[*tokenizer.convert_tokens_to_ids(["<|startoftranscript|>"]), *tokens]])
    output = model(heard.input_features, decoder_input_ids=sequence)
    return {"tokens": sequence[0], "logits": output.logits[0, :, KEPT_TOKENS]}


@torch.no_grad()
def main():
    clips = sorted((DATA / "speech").glob("*-1.flac"))
    prompt = processor.get_prompt_ids(f"{', '.join(HOTWORDS)}.", return_tensors="pt")
    rows = []
    for clip in clips:
        heard = listen(clip)
        language = tokenizer.decode(model.detect_language(heard.input_features)).strip("<|>")
        rows.append({"clip": clip.name, "arguments": {}, "language": language, **generate(heard)})
    heard = listen(clips[0])
    for ours, theirs in [
        ({"language": "de", "translate_to": "en"}, {"language": "de", "task": "translate"}),
        ({"language": "en", "hotwords": HOTWORDS}, {"language": "en", "prompt_ids": prompt}),
    ]:
        rows.append(
            {"clip": clips[0].name, "arguments": ours, "language": ours["language"], **generate(heard, **theirs)}
        )
    folder = DATA / "references"
    (folder / "whisper-tiny.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    np.savez_compressed(folder / "whisper-tiny.npz", clip=clips[0].name, **arrays(heard, rows[0]["tokens"]))


if __name__ == "__main__":
    main()
