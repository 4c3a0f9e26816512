"""A tiny streaming Sortformer from NeMo, and its export as one step of the stream."""

import onnx
import torch
from nemo_parts import FASTCONFORMER, MEL, SortformerEncLabelModel
from omegaconf import OmegaConf

SLOTS = 4
WIDTH = 48
MAX_FRAMES = 1024  # cache, FIFO and chunk together; NVIDIA's presets need 609
GEOMETRY = {"chunk_len": 124, "fifo_len": 124, "spkcache_len": 188}


class Step(SortformerEncLabelModel):
    def forward(self, chunk, chunk_lengths, spkcache, spkcache_lengths, fifo, fifo_lengths):
        embeddings, lengths = self.encoder.pre_encode(x=chunk, lengths=chunk_lengths)
        lengths = lengths.to(torch.int64)
        frames, total = torch.cat([spkcache, fifo, embeddings], dim=1), spkcache_lengths + fifo_lengths + lengths
        return self.forward_infer(*self.frontend_encoder(frames, total, bypass_pre_encode=True)), embeddings, lengths


def build_model():
    def part(target, **settings):
        return {"_target_": f"nemo.collections.asr.{target}", **settings}

    widths = {"fc_d_model": FASTCONFORMER["d_model"], "tf_d_model": WIDTH}
    config = {
        "sample_rate": MEL["sample_rate"],
        "pil_weight": 0.5,
        "ats_weight": 0.5,
        "max_num_of_spks": SLOTS,
        "streaming_mode": True,
        "model_defaults": widths,
        "preprocessor": part("modules.AudioToMelSpectrogramPreprocessor", normalize="NA", **MEL),
        "encoder": part(
            "modules.ConformerEncoder", **FASTCONFORMER, n_layers=3, xscaling=True, pos_emb_max_len=MAX_FRAMES
        ),
        "transformer_encoder": part(
            "modules.transformer.transformer_encoders.TransformerEncoder",
            num_layers=2,
            hidden_size=WIDTH,
            inner_size=2 * WIDTH,
            num_attention_heads=2,
            hidden_act="relu",
            pre_ln=False,
        ),
        "sortformer_modules": part(
            "modules.sortformer_modules.SortformerModules",
            num_spks=SLOTS,
            dropout_rate=0.0,
            spkcache_update_period=124,
            chunk_right_context=1,
            **widths,
            **GEOMETRY,
        ),
        "loss": part("losses.bce_loss.BCELoss", weight=None, reduction="mean"),
    }
    model = Step(OmegaConf.create(config))
    with torch.no_grad():  # start as if the features were normalised
        first = model.encoder.pre_encode.conv[0]
        first.weight /= 4
        first.bias += 10 * first.weight.sum(dim=(1, 2, 3))
    return model


def export(model, path):
    example = {}
    width = FASTCONFORMER["d_model"]
    for name, shape in {"chunk": (992, MEL["features"]), "spkcache": (188, width), "fifo": (124, width)}.items():
        example |= {name: torch.randn(1, *shape), f"{name}_lengths": torch.tensor([shape[0]])}
    times = {"chunk": "time_chunk", "spkcache": "time_cache", "fifo": "time_fifo"}
    output_times = {"spkcache_fifo_chunk_preds": "time_out", "chunk_pre_encode_embs": "time_pre_encode"}
    torch.onnx.export(
        model,
        tuple(example.values()),
        path,
        input_names=list(example),
        output_names=[*output_times, "chunk_pre_encode_lengths"],
        dynamic_axes={name: {0: "batch", 1: time} for name, time in (times | output_times).items()},
        opset_version=17,
        dynamo=False,
    )
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in (GEOMETRY | {"right_context": 1}).items()})
    onnx.save(graph, path)
