"""Score a miniature on the test clips, with its family's usual runtime."""

import argparse
import json
import random
from pathlib import Path

import kaldialign
import numpy as np
import onnx_asr
import onnxruntime
import sherpa_onnx
import soundfile
import soxr
from canary_text import LANGUAGES, spell
from corpus import CLIPS, MINIATURES, SAMPLE_RATE, SPEAKERS, Recording, Word, join, silence

# Chunk, right context, FIFO and update period of NVIDIA's presets.
LATENCIES = {"30s": (340, 40, 40, 300), "10s": (124, 1, 124, 124), "1s": (6, 7, 188, 144)}


def load_clips():
    for line in (CLIPS / "manifest.jsonl").read_text().splitlines():
        entry = json.loads(line)
        times = (np.array(entry["word_times"]) * SAMPLE_RATE).astype(int)
        words = [Word(text, *span, entry["speaker"]) for text, span in zip(entry["text"].split(), times, strict=True)]
        yield Recording(soundfile.read(CLIPS / entry["audio"], dtype="float32")[0], words)


def with_pauses(clips, seconds):
    return join([part for clip in clips for part in (clip, silence(seconds))])


def conditions(clips):
    def changed(change):
        return [Recording(change(clip.audio).astype(np.float32), clip.words) for clip in clips]

    noise = np.random.default_rng(0).standard_normal
    return {
        "clips": clips,
        "-30 dB": changed(lambda audio: audio / 31.6),
        "clipped": changed(lambda audio: np.clip(4 * audio, -1, 1)),
        "noisy": changed(lambda audio: audio + 0.005 * noise(len(audio))),
        "8 kHz": changed(lambda audio: soxr.resample(soxr.resample(audio, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE)),
        "padded": changed(lambda audio: np.pad(audio, 2 * SAMPLE_RATE)),
        "twice": [with_pauses([clip, clip], 0.5) for clip in clips],
        "10 s": [with_pauses(random.sample(clips, 4), random.random()) for _ in range(10)],
        "28 s": [with_pauses(random.sample(clips, 10), random.random()) for _ in range(10)],
        "no speech": [silence(3), Recording(0.001 * noise(3 * SAMPLE_RATE, np.float32), [])],
    }


def report(name, pairs):
    errors = [kaldialign.edit_distance(truth.split(), text.split())["total"] for truth, text in pairs]
    words = sum(len(truth.split()) for truth, _ in pairs)
    print(f"{name:24} {sum(errors):3} errors in {words:3} words, {errors.count(0)} of {len(pairs)} exact")
    for (truth, text), count in zip(pairs, errors, strict=True):
        if count and len(truth) < 80:
            print(f"    {truth!r} read as {text!r}")


def zipformer_reader(folder, suffix):
    streaming = folder.name.endswith("streaming")
    recognizer = (sherpa_onnx.OnlineRecognizer if streaming else sherpa_onnx.OfflineRecognizer).from_transducer(
        tokens=str(folder / "tokens.txt"),
        encoder=str(folder / f"encoder{suffix}"),
        decoder=str(folder / "decoder.onnx"),
        joiner=str(folder / f"joiner{suffix}"),
        num_threads=1,
    )

    def read(audio):
        stream = recognizer.create_stream()
        stream.accept_waveform(SAMPLE_RATE, audio)
        if not streaming:
            recognizer.decode_stream(stream)
            return stream.result.text
        stream.accept_waveform(SAMPLE_RATE, silence(0.66).audio)
        stream.input_finished()
        while recognizer.is_ready(stream):
            recognizer.decode_stream(stream)
        return recognizer.get_result(stream)

    return read


def score_zipformer(folder, clips):
    cases = conditions(clips) | {"65 s": [with_pauses(clips * 2, 0.5)]}
    for suffix in (".onnx", ".int8.onnx"):
        read = zipformer_reader(folder, suffix)
        for name, items in cases.items():
            report(f"{name}, {suffix}", [(item.text.upper(), read(item.audio)) for item in items])


def one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return options


def score_canary(folder, clips):
    model = onnx_asr.load_model("nemo-conformer-aed", folder, sess_options=one_thread())
    for name, items in conditions(clips).items():
        report(name, [(item.text and item.text.capitalize() + ".", model.recognize(item.audio)) for item in items])
    for language in LANGUAGES:
        pairs = []
        for clip in clips:
            pieces = [piece for word in clip.words for _, piece in spell(word.text, language, capital=False)]
            text = model.recognize(clip.audio, target_language=language, pnc=False)
            pairs.append(("".join(pieces).replace("▁", " "), text))
        report(f"to {language}, nopnc", pairs)


def diarize(session, model, audio):
    """Run the exported graph inside NeMo's own streaming loop, and return `[frames, slots]` probabilities."""
    import torch

    stream = model.sortformer_modules
    features, lengths = model.preprocessor(input_signal=torch.tensor(audio)[None], length=torch.tensor([len(audio)]))
    state, outputs = stream.init_streaming_state(), []
    chunks = stream.streaming_feat_loader(features[..., : lengths[0]], lengths, torch.zeros_like(lengths))
    for _, chunk, _, left, right in chunks:
        feed = {"chunk": chunk.numpy(), "spkcache": state.spkcache.numpy(), "fifo": state.fifo.numpy()}
        feed |= {f"{name}_lengths": np.array([frames.shape[1]]) for name, frames in feed.items()}
        predictions, embeddings, _ = map(torch.from_numpy, session.run(None, feed))
        state, output = stream.streaming_update(state, embeddings, predictions, lc=left // 8, rc=-(-right // 8))
        outputs.append(output[0].numpy())
    return np.concatenate(outputs)


def random_conversation(clips, voices, turns):
    """The first voice leaves after one turn and returns for the last, long after the cache was compressed."""
    first, *others = random.sample(SPEAKERS, voices)
    order = [first, *random.choices(others or [first], k=turns - 2), first]
    spoken = [random.choice([clip for clip in clips if clip.words[0].speaker == speaker]) for speaker in order]
    return with_pauses(spoken, random.uniform(0.1, 1))


def score_sortformer(folder, clips):
    from sortformer_model import build_model  # NeMo takes many seconds to import

    session, model = onnxruntime.InferenceSession(folder / "sortformer.onnx", one_thread()), build_model().eval()
    stream = model.sortformer_modules
    for latency, geometry in LATENCIES.items():
        stream.chunk_len, stream.chunk_right_context, stream.fifo_len, stream.spkcache_update_period = geometry
        for voices in range(1, len(SPEAKERS) + 1):
            right = []
            for turns in (6, 6, 6, 25, 25, 25):
                conversation = random_conversation(clips, voices, turns)
                active = diarize(session, model, conversation.audio) > 0.5
                arrivals = list(dict.fromkeys(word.speaker for word in conversation.words))
                for word in conversation.words:
                    slots = np.flatnonzero(active[(word.start + word.end) // 2 // (8 * 160)])
                    right.append(slots.tolist() == [arrivals.index(word.speaker)])
            print(f"{latency:4} {voices} voices: {right.count(False)} of {len(right)} words in the wrong slot")


if __name__ == "__main__":
    scorers = {"zipformer": score_zipformer, "canary": score_canary, "sortformer": score_sortformer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"a folder such as those in {MINIATURES}")
    folder = parser.parse_args().folder
    random.seed(0)
    scorers[folder.name.split("-")[0]](folder, list(load_clips()))
