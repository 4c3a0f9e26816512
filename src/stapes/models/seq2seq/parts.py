"""Loading an exported model's encoder and decoder apart, so that one that resists does not cost the other its gain."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from stapes.errors import CannotAccelerateError
from stapes.onnx.files import with_weights
from stapes.onnx.published import open_published
from stapes.onnx.sessions import Session
from stapes.protocols import LoadSettings
from stapes.sources.cache import Metadata, load_prepared

Part = TypeVar("Part")


class PartLoader:
    def __init__(self, folder: Path, names: Sequence[str], settings: LoadSettings, *, remedy: str = "") -> None:
        """With a `remedy`, the published graphs will not do, and a refusal is raised with it."""
        self.refusals = [] if settings.accelerate else ["accelerate is off"]
        self._folder = folder
        self._names = names
        self._settings = settings
        self._remedy = remedy

    @property
    def fallback_reason(self) -> str | None:
        return "; ".join(dict.fromkeys(self.refusals)) or None

    def load(
        self,
        recipe: str,
        graph: str,
        build: Callable[[Path, Path], Metadata],
        open_entry: Callable[[Path, Metadata], Part | None],
        use_published: Callable[[Session], Part],
    ) -> Part:
        """Open the prepared form of a graph if there is one. `build` takes the entry's folder and the graph's file."""
        source = self._folder / graph
        _, *weights = with_weights(graph, self._names)
        # Resolved, since a prepared graph may record where the published weights really lie.
        sources = [source, *((self._folder / name).resolve() for name in weights)]

        part = None
        try:
            if self._settings.accelerate:
                if not self._settings.on_cpu:
                    raise CannotAccelerateError("the rewritten graphs are for the CPU")
                part = load_prepared(recipe, sources, lambda entry: build(entry, source), open_entry)
        except CannotAccelerateError as refusal:
            if self._remedy:
                raise CannotAccelerateError(f"{source}: {refusal}; {self._remedy}") from refusal
            self.refusals.append(str(refusal))
        return part or use_published(open_published(source, self._settings))
