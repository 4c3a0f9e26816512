"""An export's encoder and decoder are prepared apart, so that one that resists does not cost the other its gain."""

from stapes.errors import CannotAccelerateError
from stapes.onnx.files import with_weights
from stapes.onnx.published import open_published
from stapes.onnx.sessions import Session
from stapes.sources.folder import ModelFiles


class GraphRecipe:
    """What the recipes for one graph share. With a `remedy`, the published graph will not do as a fallback."""

    def __init__(self, name: str, files: ModelFiles, graph: str, remedy: str = "") -> None:
        self.name = name
        self.graph = files.folder / graph
        self.settings = files.settings
        _, *weights = with_weights(graph, files.names)
        # Resolved, since a prepared graph may record where the published weights really lie.
        self.sources = [self.graph, *((files.folder / name).resolve() for name in weights)]
        self._remedy = remedy

    def published(self, reason: str = "") -> Session:
        if self._remedy:
            raise CannotAccelerateError(f"{self.graph}: {reason}; {self._remedy}")
        return open_published(self.graph, self.settings)


def join_reasons(*reasons: str | None) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, reasons))) or None
