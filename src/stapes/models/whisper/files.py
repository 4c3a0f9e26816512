"""Whisper checkpoints in the layout of transformers."""

import re
from collections.abc import Sequence
from pathlib import Path

from stapes.errors import ModelNotFoundError
from stapes.protocols import LoadSettings, SpeechModel

_WEIGHTS = "model.safetensors"
_SHARD = re.compile(r"model-\d+-of-\d+\.safetensors")
_REQUIRED = ("config.json", "tokenizer.json")
_OPTIONAL = ("generation_config.json",)


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    weights = [_WEIGHTS] if _WEIGHTS in names else sorted(filter(_SHARD.fullmatch, names))
    if not weights:
        return []
    for name in _REQUIRED:
        if name not in names:
            raise ModelNotFoundError(f"{weights[0]} has no {name} beside it; add the one published with this model")
    return [*weights, *(name for name in _REQUIRED + _OPTIONAL if name in names)]


def load(folder: Path, names: Sequence[str], settings: LoadSettings) -> SpeechModel:
    from stapes.models.whisper.model import load_whisper

    config, tokenizer, generation = (folder / name for name in _REQUIRED + _OPTIONAL)
    weights = [folder / name for name in names if name.endswith(".safetensors")]
    return load_whisper(weights, config, generation if generation.name in names else None, tokenizer, settings)
