"""Log-mel front ends for 16 kHz audio. Kaldi's, NeMo's and Whisper's are three settings of one kernel."""

from stapes.features.mel import MelStream, log_mel
from stapes.features.scaling import normalize_bins, scale_for_whisper
from stapes.features.settings import FRAME_LENGTH, HOP, KALDI, NEMO, WHISPER, MelSettings

__all__ = [
    "FRAME_LENGTH",
    "HOP",
    "KALDI",
    "NEMO",
    "WHISPER",
    "MelSettings",
    "MelStream",
    "log_mel",
    "normalize_bins",
    "scale_for_whisper",
]
