"""Loading a model: the table of families, and the way from its name to a recognizer or a diarizer."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, get_args

from stapes.arguments import check_count, check_flag
from stapes.errors import ArgumentError, ModelError, blaming_model
from stapes.nn.threads import default_threads
from stapes.protocols import LoadSettings, Precision, Tree
from stapes.recognizer import Recognizer
from stapes.sources.cache import Recipe
from stapes.sources.catalog import DEFAULT_DIARIZER, DEFAULT_MODEL
from stapes.sources.exports import RECORD, Record, is_export, read_export
from stapes.sources.folder import ModelFiles
from stapes.sources.locating import locate
from stapes.sources.store import TREE

if TYPE_CHECKING:
    from stapes.diarizer import Diarizer

MAX_THREADS = 256

# Each is a folder of `stapes.models`, in which `files` satisfies `FamilyFiles` and `loading` satisfies `Family`.
# Where two families claim the same files, the earlier one runs them.
SPEECH_FAMILIES = ("parakeet", "zipformer", "whisper", "canary", "cohere")
DIARIZER_FAMILIES = ("sortformer",)


class Family(Protocol):
    """A family's `loading` module."""

    def load(self, files: ModelFiles) -> Any:
        """The model on the engine, prepared if need be, or else in its slower form."""

    def choose_recipe(self, files: ModelFiles) -> Recipe[Any]:
        """How these files are prepared for the engine."""

    def open_prepared(self, tree: Tree, settings: LoadSettings) -> Any:
        """The model from what that recipe built, and nothing else. Exports keep such trees for years."""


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
    settings = check_settings(precision, variant, threads, accelerate, providers)
    found, speech_model = _find_and_load(model, SPEECH_FAMILIES, settings)
    info = replace(speech_model.info, languages=speech_model.info.languages or found.languages)
    return Recognizer(speech_model, info, _reloader(load, found, threads))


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

    settings = check_settings(precision, variant, threads, accelerate, providers)
    found, sortformer = _find_and_load(model, DIARIZER_FAMILIES, settings)
    return Diarizer(sortformer, _reloader(load_diarizer, found, threads))


def is_diarizer(model: str) -> bool:
    """Whether a catalogue name, a hub id or a path is Sortformer's, going by an export's record or else by names."""
    if (record := Path(model, RECORD)).is_file():
        return Record.read(record).family in DIARIZER_FAMILIES
    names = [Path(model).name, *(file.name for file in Path(model).glob("*.onnx"))]
    return any("sortformer" in name.lower() for name in names)


def family_of(files: ModelFiles) -> Family:
    return import_module(f"stapes.models.{files.family}.loading")


def _find_and_load(
    model: str | os.PathLike[str], families: Sequence[str], settings: LoadSettings
) -> tuple[ModelFiles, Any]:
    with blaming_model(model):
        files = locate(model, families, settings)
        return files, _open_export(files) if is_export(files.origin) else family_of(files).load(files)


def _open_export(files: ModelFiles) -> Any:
    tree = read_export(files.folder, files.settings)
    try:
        with blaming_model(files.source, [Exception]):
            return family_of(files).open_prepared(tree, files.settings)
    except ModelError as error:
        raise ModelError(f"cannot open {files.folder / TREE}: {error}") from error


def _reloader(loader: Callable[..., Any], found: ModelFiles, threads: int | None) -> Callable[[], Any]:
    """What a model pickles as. A default number of threads is left for the receiving machine to choose."""
    settings = found.settings
    return partial(
        _load_once,
        loader,
        found.source,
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


def check_settings(
    precision: Precision, variant: str | None, threads: int | None, accelerate: bool, providers: Sequence[str] | None
) -> LoadSettings:
    if precision not in get_args(Precision):
        raise ArgumentError(f"precision must be 'auto', 'float32' or 'int8', not {precision!r}")
    if variant is not None and not (isinstance(variant, str) and variant):
        raise ArgumentError(f"variant must be text such as '160ms' or 'q4', not {variant!r}")
    providers = LoadSettings().providers if providers is None else providers
    providers = [providers] if isinstance(providers, str) else providers
    if not (isinstance(providers, Sequence) and providers and all(isinstance(name, str) for name in providers)):
        raise ArgumentError(f"providers must be a list of onnxruntime's provider names, not {providers!r}")
    threads = default_threads() if threads is None else check_count("threads", threads, 1, MAX_THREADS)
    return LoadSettings(precision, variant, threads, check_flag("accelerate", accelerate), tuple(providers))
