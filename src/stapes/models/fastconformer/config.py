"""Holding the JSON files of a transformers checkpoint against what the engine runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

from stapes.errors import ModelError
from stapes.features import FRAME_LENGTH, HOP, NEMO
from stapes.protocols import SAMPLE_RATE
from stapes.text.files import read_json

FEATURE_CONFIGS: Final = ("processor_config.json", "preprocessor_config.json")

_FEATURES = {
    "sampling_rate": SAMPLE_RATE,
    "hop_length": HOP,
    "win_length": FRAME_LENGTH,
    "n_fft": NEMO.fft_size,
    "preemphasis": NEMO.signal_preemphasis,
    "dither": (0, 1e-5),  # stapes adds none. This much is under the last bit of a recording.
    "max_audio_clip_s": 35,  # Only Cohere Transcribe states it.
}


def check_features(file: Path, n_mels: int) -> None:
    stated = read_json(file)
    require_settings(stated.get("feature_extractor") or stated, _FEATURES | {"feature_size": n_mels}, file.name)


def require_settings(stated: Mapping[str, Any], supported: Mapping[str, Any], file: str = "config.json") -> None:
    """A setting may be left out. A tuple in `supported` holds the values to choose from."""
    for name, values in supported.items():
        choices = values if isinstance(values, tuple) else (values,)
        if name in stated and stated[name] not in choices:
            offer = " or ".join(map(repr, choices))
            raise ModelError(f"{file} has {name} {stated[name]!r}, and stapes runs this model only with {offer}")


def read_size(config: Mapping[str, Any], name: str, part: str = "encoder") -> int:
    size = config.get(name)
    if type(size) is not int or size < 1:
        raise ModelError(f"config.json has no usable {name} for its {part}; get it again")
    return size
