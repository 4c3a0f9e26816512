"""Which files make a Whisper model: a checkpoint in the layout of transformers."""

from collections.abc import Sequence

from stapes.errors import ArgumentError
from stapes.protocols import LoadSettings
from stapes.sources.folder import CONFIG, Folder, checkpoint_files, require_files

TOKENIZER, GENERATION_CONFIG = "tokenizer.json", "generation_config.json"


def claims(folder: Folder) -> bool:
    return folder.model_type == "whisper"


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    if settings.variant is not None:
        raise ArgumentError(f"Whisper has no variants, so none called {settings.variant!r}; leave out variant")
    needed = [*(checkpoint_files(names) or ["model.safetensors"]), CONFIG, TOKENIZER]
    require_files("Whisper", needed, names)
    return [*needed, GENERATION_CONFIG] if GENERATION_CONFIG in names else needed
