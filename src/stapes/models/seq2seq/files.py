"""Which files make a transformers checkpoint of Canary or Cohere Transcribe."""

from collections.abc import Sequence
from typing import Final

from stapes.errors import ArgumentError
from stapes.models.fastconformer.config import FEATURE_CONFIGS
from stapes.protocols import LoadSettings
from stapes.sources.folder import CONFIG, checkpoint_files, require_files

TOKENIZER: Final = "tokenizer.json"
GENERATION_CONFIG: Final = "generation_config.json"


def select_checkpoint(family: str, names: Sequence[str], settings: LoadSettings) -> list[str]:
    """A checkpoint has no graph for onnxruntime, so its plain form is the engine's float32."""
    needed = [*(checkpoint_files(names) or ["model.safetensors"]), CONFIG, TOKENIZER]
    require_files(family, needed, names)
    if settings.variant is not None:
        raise ArgumentError(f"a {family} checkpoint has no variant {settings.variant!r}; choose with precision instead")
    if not settings.on_cpu:
        raise ArgumentError(f"a {family} checkpoint runs only on the CPU; use its ONNX files for other providers")
    if settings.precision == "int8" and not settings.accelerate:
        raise ArgumentError(f"with accelerate=False a {family} checkpoint runs in float32; leave out precision")
    return [*needed, *(name for name in (GENERATION_CONFIG, *FEATURE_CONFIGS) if name in names)]
