"""A plain loop over Canary's untouched graphs, which reads the whole text again for every token."""

import numpy as np
import onnxruntime


class PlainLoop:
    def __init__(self, folder):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.encoder, self.decoder = (
            onnxruntime.InferenceSession(folder / f"{part}-model.onnx", options) for part in ("encoder", "decoder")
        )
        lines = (folder / "vocab.txt").read_text(encoding="utf-8").splitlines()
        self.ids = {piece: int(token) for piece, token in (line.rsplit(" ", 1) for line in lines)}
        tags = "startofcontext startoftranscript emo:undefined en en pnc noitn notimestamp nodiarize"
        self.prompt = [self.ids[f"<|{tag}|>"] for tag in tags.split()]

    def listen(self, features):
        """Return a function from the tokens so far to the logits of the next."""
        states, mask = self.encoder.run(None, {"audio_signal": features.T[None], "length": np.array([len(features)])})
        slots, _, _, width = next(port.shape for port in self.decoder.get_inputs() if port.name == "decoder_mems")
        fixed = {
            "encoder_embeddings": states,
            "encoder_mask": mask,
            "decoder_mems": np.zeros((slots, 1, 0, width), np.float32),
        }
        return lambda tokens: self.decoder.run(["logits"], {"input_ids": [[*self.prompt, *tokens]], **fixed})[0][0, -1]
