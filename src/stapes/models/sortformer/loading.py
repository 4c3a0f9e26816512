"""Loading a Sortformer: its rewritten graph, or else the published one."""

from dataclasses import dataclass

from stapes.errors import ArgumentError, CannotAccelerateError
from stapes.models.sortformer.files import is_quantized
from stapes.models.sortformer.network import Network
from stapes.onnx.published import open_published
from stapes.onnx.sessions import Session
from stapes.protocols import Tree
from stapes.results import ModelInfo
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import ModelFiles
from stapes.sources.store import Store


@dataclass(frozen=True, slots=True)
class Sortformer:
    """A loaded model: immutable, and shared between threads."""

    network: Network
    info: ModelInfo


def load(files: ModelFiles) -> Sortformer:
    recipe = SortformerRecipe(files)
    network, reason = load_or_fall_back(recipe, files.settings)
    engine = "onnxruntime, published graph" if reason else "onnxruntime, rewritten graph"
    return Sortformer(network, ModelInfo("sortformer", (), recipe.precision, engine, reason, streaming=True))


class SortformerRecipe:
    def __init__(self, files: ModelFiles) -> None:
        self._graph, self._settings = files.paths[0], files.settings
        self._published = "int8" if is_quantized(files.names[0]) else "float32"
        self.precision = self._published if files.settings.precision == "auto" else files.settings.precision
        self.name = f"sortformer-{self.precision}-3"
        self.sources = files.paths

    def build(self, store: Store) -> Tree:
        from stapes.models.sortformer.prepare import prepare

        if self._published != "float32":
            raise CannotAccelerateError("only a float32 file can be rewritten")
        prepare(self._graph, rewritten := store.folder / "sortformer.onnx", self._settings)
        return {"graph": rewritten}

    def open(self, tree: Tree) -> Network:
        return Network(Session(tree["graph"], self._settings, name=str(self._graph)))

    def fall_back(self, reason: str) -> Network:
        if self.precision != self._published:
            raise ArgumentError(f"{self._graph} is {self._published} and cannot run in {self.precision}: {reason}")
        return Network(open_published(self._graph, self._settings))
