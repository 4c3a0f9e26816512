"""NeMo's synchronous streaming update, step by step and with sorting."""

import numpy as np

LN_2 = np.float32(np.log(2))


def frame_scores(predictions, cache_len):
    """[speakers, frames + 3]: how much each frame is worth keeping for each speaker."""
    n_frames, n_speakers = predictions.shape
    share = cache_len // n_speakers - 3
    quiet = np.log(np.maximum(np.float32(1) - predictions, np.float32(0.25)))
    scores = np.full((n_speakers, n_frames + 3), np.inf, np.float32)
    for speaker in range(n_speakers):
        own = np.full(n_frames, -np.inf, np.float32)
        for frame in range(n_frames):
            if predictions[frame, speaker] > 0.5:
                own[frame] = np.log(predictions[frame, speaker]) - quiet[frame, speaker] + quiet[frame].sum() + LN_2
        if (own > 0).sum() >= int(0.5 * share):
            own[own <= 0] = -np.inf
        own[cache_len:] += np.float32(0.05)
        own[np.argsort(-own, kind="mergesort")[: int(0.75 * share)]] += LN_2 + LN_2
        own[np.argsort(-own, kind="mergesort")[: int(1.5 * share)]] += LN_2
        scores[speaker, :n_frames] = own
    return scores


def compress(embeddings, predictions, silence, scores, cache_len):
    flat = scores.ravel()
    best = np.sort(np.argsort(-flat, kind="mergesort")[:cache_len])
    kept = np.zeros((cache_len, embeddings.shape[1]), np.float32) + silence
    kept_predictions = np.zeros((cache_len, predictions.shape[1]), np.float32)
    for row, pair in enumerate(best[flat[best] > -np.inf]):
        frame = pair % scores.shape[1]
        if frame < len(embeddings):
            kept[row], kept_predictions[row] = embeddings[frame], predictions[frame]
    return kept, kept_predictions


class Memory:
    def __init__(self, width, n_speakers, *, cache, fifo, update_period, chunk):
        self.cache_len, self.fifo_len, self.period = cache, fifo, update_period
        self.cache = self.fifo = self.silent_frames = np.zeros((0, width), np.float32)
        self.cache_predictions = None
        self.silence = np.zeros(width, np.float32)

    def update(self, chunk, predictions, left, right):
        n_cache, n_fifo = len(self.cache), len(self.fifo)
        decided = predictions[n_cache + n_fifo + left : len(predictions) - right]
        self.fifo = np.concatenate([self.fifo, chunk[left : len(chunk) - right]])
        if len(self.fifo) > self.fifo_len:
            n_popped = max(self.period, len(self.fifo) - self.fifo_len)
            popped, self.fifo = self.fifo[:n_popped], self.fifo[n_popped:]
            popped_predictions = np.concatenate([predictions[n_cache : n_cache + n_fifo], decided])[:n_popped]
            self._cache(popped, popped_predictions, predictions[:n_cache])
        return decided

    def _cache(self, popped, popped_predictions, fresh_predictions):
        self.silent_frames = np.concatenate([self.silent_frames, popped[popped_predictions.sum(axis=1) < 0.2]])
        if len(self.silent_frames):
            self.silence = self.silent_frames.mean(axis=0, dtype=np.float64).astype(np.float32)
        self.cache = np.concatenate([self.cache, popped])
        if len(self.cache) > self.cache_len:
            earlier = fresh_predictions if self.cache_predictions is None else self.cache_predictions
            predictions = np.concatenate([earlier, popped_predictions])
            scores = frame_scores(predictions, self.cache_len)
            self.cache, self.cache_predictions = compress(self.cache, predictions, self.silence, scores, self.cache_len)
