"""NeMo's loop over a whole recording's features, on the published graph in plain onnxruntime."""

import numpy as np
import onnxruntime

from reference.speaker_cache import Memory


def probabilities(file, mels, geometry):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    width = {port.name: port.shape[-1] for port in session.get_inputs()}["spkcache"]
    sizes = {name: getattr(geometry, name) for name in ("cache", "fifo", "update_period", "chunk")}
    memory = Memory(width, 4, **sizes)
    decided = []
    for start in range(0, len(mels), 8 * geometry.chunk):
        end = min(start + 8 * geometry.chunk, len(mels))
        left, right = min(8 * geometry.left_context, start), min(8 * geometry.right_context, len(mels) - end)
        inputs = {}
        for name, part in {
            "chunk": mels[start - left : end + right],
            "spkcache": memory.cache,
            "fifo": memory.fifo,
        }.items():
            inputs |= {name: part[None], f"{name}_lengths": np.array([len(part)])}
        predictions, embeddings, _ = session.run(None, inputs)
        decided.append(memory.update(embeddings[0], predictions[0], left // 8, (right + 7) // 8))
    return np.concatenate(decided)
