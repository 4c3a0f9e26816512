"""Loading a model: the table of families, and the assembly of what they return."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stapes.arguments import check_settings
from stapes.catalog import CATALOG, DEFAULT_DIARIZER, DEFAULT_MODEL
from stapes.interfaces import Precision, SpeechModel
from stapes.locating import Bundle, locate
from stapes.recognizer import Recognizer

if TYPE_CHECKING:
    from stapes.diarizer import Diarizer

# Each family's name, as the catalogue has it, and its module that satisfies `Family`. Where a folder holds two
# forms of one model, the earlier family runs it; Whisper claims any safetensors, so it stays last.
SPEECH_FAMILIES: dict[str, str] = {
    "zipformer": "stapes.transducer.bundle",
    "canary": "stapes.attention.canary.bundle",
    "cohere": "stapes.attention.cohere.bundle",
    "whisper": "stapes.attention.whisper.bundle",
}
DIARIZER_FAMILIES = {"sortformer": "stapes.diarization.bundle"}


def load(
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    *,
    precision: Precision = "auto",
    variant: str | None = None,
    threads: int | None = None,
    accelerate: bool = True,
    providers: Sequence[str] | None = None,
) -> Recognizer:
    """Load a speech model by catalogue name, Hugging Face id or folder. The first load downloads and prepares it.

    `variant` picks one of several models in a folder, such as "160ms" or "q4". `threads` defaults to the usable cores,
    at most 4. `accelerate=False` runs the published graphs untouched. `providers` are onnxruntime's.
    """
    bundle = locate(model, SPEECH_FAMILIES, check_settings(precision, variant, threads, accelerate, providers))
    speech_model: SpeechModel = bundle.load()
    info = speech_model.info
    if not info.languages and bundle.source in CATALOG:
        info = replace(info, languages=CATALOG[bundle.source].languages)
    return Recognizer(speech_model, info, _reloader(load, bundle, threads))


def load_diarizer(
    model: str | os.PathLike[str] = DEFAULT_DIARIZER,
    *,
    precision: Precision = "auto",
    variant: str | None = None,
    threads: int | None = None,
    accelerate: bool = True,
    providers: Sequence[str] | None = None,
) -> "Diarizer":
    """Load a model that tells who spoke when. The arguments are those of `load`; a `variant` is such as "v2.1"."""
    from stapes.diarizer import Diarizer

    bundle = locate(model, DIARIZER_FAMILIES, check_settings(precision, variant, threads, accelerate, providers))
    return Diarizer(bundle.load(), _reloader(load_diarizer, bundle, threads))


def is_diarizer(model: str) -> bool:
    """Whether a catalogue name, a hub id or a path is Sortformer's, judging by its name and those of its files."""
    names = [Path(model).name, *(file.name for file in Path(model).glob("*.onnx"))]
    return any("sortformer" in name.lower() for name in names)


def _reloader(loader: Callable[..., Any], bundle: Bundle, threads: int | None) -> Callable[[], Any]:
    """What a model pickles as. A default number of threads is left for the receiving machine to choose."""
    settings = bundle.settings
    return partial(
        _load_once,
        loader,
        bundle.source,
        precision=settings.precision,
        variant=settings.variant,
        threads=threads,
        accelerate=settings.accelerate,
        providers=settings.providers,
    )


@lru_cache(maxsize=2)  # A recognizer and a diarizer.
def _load_once(loader: Callable[..., Any], source: str, **settings: Any) -> Any:
    """A worker process unpickles the model again with every task, but need load it only for the first."""
    return loader(source, **settings)
