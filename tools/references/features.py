"""Write the features that NeMo and transformers compute for the start of a test clip.

Run it in the environment of tools/miniatures, with transformers added: python tools/references/features.py
"""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import soundfile
import torch
from transformers import WhisperFeatureExtractor

DATA = Path(__file__).parents[2] / "tests/data"
N_SAMPLES = 8123


def nemo_features(samples: np.ndarray, normalize: str) -> np.ndarray:
    sys.modules["nemo.lightning.one_logger_callback"] = MagicMock(OneLoggerNeMoCallback=object)  # NeMo's telemetry
    from nemo.collections.asr.modules import AudioToMelSpectrogramPreprocessor

    front_end = AudioToMelSpectrogramPreprocessor(
        window_size=0.025, window_stride=0.01, n_fft=512, features=128, dither=0, normalize=normalize
    ).eval()
    frames, length = front_end(input_signal=torch.tensor(samples[None]), length=torch.tensor([len(samples)]))
    return frames[0, :, : length[0]].numpy().T


def whisper_features(samples: np.ndarray, n_mels: int) -> np.ndarray:
    extractor = WhisperFeatureExtractor(feature_size=n_mels)
    return extractor(samples, sampling_rate=16_000, padding="longest", return_tensors="np").input_features[0].T


def main() -> None:
    samples, _ = soundfile.read(DATA / "speech/ljspeech-1.flac", frames=N_SAMPLES, dtype="float32")
    np.savez_compressed(
        DATA / "references/features.npz",
        n_samples=N_SAMPLES,
        nemo=nemo_features(samples, "NA"),
        nemo_normalized=nemo_features(samples, "per_feature"),
        whisper_80=whisper_features(samples, 80),
        whisper_128=whisper_features(samples, 128),
    )


if __name__ == "__main__":
    main()
