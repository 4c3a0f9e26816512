"""The parts of NeMo that Canary and Sortformer use, and their common settings at a tiny size."""

import logging
import sys
from unittest.mock import MagicMock

import numpy as np
import torch
from training import mask_features

sys.modules["nemo.lightning.one_logger_callback"] = MagicMock(OneLoggerNeMoCallback=object)  # NeMo's telemetry

from nemo.collections.asr.models import SortformerEncLabelModel  # noqa: E402
from nemo.collections.asr.modules import AudioToMelSpectrogramPreprocessor, ConformerEncoder  # noqa: E402
from nemo.collections.asr.modules.transformer import get_nemo_transformer  # noqa: E402
from nemo.collections.asr.parts.submodules.token_classifier import TokenClassifier  # noqa: E402
from nemo.utils import logging as nemo_logging  # noqa: E402

__all__ = [
    "AudioToMelSpectrogramPreprocessor",
    "ConformerEncoder",
    "SortformerEncLabelModel",
    "TokenClassifier",
    "get_nemo_transformer",
]

nemo_logging.setLevel(logging.ERROR)

FRAME_SECONDS = 0.08
MEL = {"sample_rate": 16_000, "window_size": 0.025, "window_stride": 0.01, "features": 128, "n_fft": 512, "dither": 0.0}
FASTCONFORMER = {
    "feat_in": MEL["features"],
    "d_model": 64,
    "n_heads": 2,
    "ff_expansion_factor": 2,
    "subsampling": "dw_striding",
    "subsampling_factor": 8,
    "subsampling_conv_channels": 24,
    "self_attention_model": "rel_pos",
    "conv_kernel_size": 9,
    "conv_norm_type": "batch_norm",
    "dropout": 0.0,
    "dropout_pre_encoder": 0.0,
    "dropout_emb": 0.0,
}


def embed(preprocessor, encoder, examples):
    """The subsampled frames, `[examples, frames, d_model]`, of examples of one length."""
    audio = torch.from_numpy(np.stack([example.audio for example in examples]))
    features, lengths = preprocessor(input_signal=audio, length=torch.full((len(examples),), audio.shape[1]))
    # Nothing is padded, so NeMo's masking, which costs more than the convolutions, is left out.
    maps = mask_features(features.mT[:, : lengths[0]])[:, None].contiguous(memory_format=torch.channels_last)
    for layer in encoder.pre_encode.conv:
        maps = layer(maps)
    return encoder.pre_encode.out(maps.transpose(1, 2).flatten(2))


def settle_batch_norms(model, progress):
    """Spend the end of training on the statistics that will be exported."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 0.03
            module.train(progress < 0.7)
