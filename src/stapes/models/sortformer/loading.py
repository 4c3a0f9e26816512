"""Loading a Sortformer: on the engine, or else its published graph on onnxruntime."""

from dataclasses import dataclass

from stapes.errors import ArgumentError
from stapes.models.sortformer.engine import FusedNetwork
from stapes.models.sortformer.files import is_quantized
from stapes.models.sortformer.network import Network
from stapes.nn import instruction_set
from stapes.protocols import LoadSettings, Tree
from stapes.results import ModelInfo
from stapes.sources.checks import require_vector_instructions
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import ModelFiles
from stapes.sources.store import Store


@dataclass(frozen=True, slots=True)
class Sortformer:
    """A loaded model: immutable, and shared between threads."""

    network: Network
    info: ModelInfo


def load(files: ModelFiles) -> Sortformer:
    return load_or_fall_back(choose_recipe(files), files.settings)[0]


def choose_recipe(files: ModelFiles) -> "SortformerRecipe":
    return SortformerRecipe(files)


def open_prepared(tree: Tree, settings: LoadSettings) -> Sortformer:
    info = ModelInfo("sortformer", (), tree["precision"], f"fused ({instruction_set()})", streaming=True)
    return Sortformer(FusedNetwork(tree, settings.threads), info)


class SortformerRecipe:
    def __init__(self, files: ModelFiles) -> None:
        self._graph, self._settings = files.paths[0], files.settings
        self._published = "int8" if is_quantized(files.names[0]) else "float32"
        self._precision = self._published if files.settings.precision == "auto" else files.settings.precision
        if (self._published, self._precision) == ("int8", "float32"):
            raise ArgumentError(f"{self._graph} is int8 and cannot run in float32; use the float32 file")
        self.name = f"sortformer-{self._precision}-4"
        self.sources = files.paths

    def build(self, store: Store) -> Tree:
        from stapes.models.sortformer.prepare import prepare_graph

        if self._precision == self._published:
            require_vector_instructions()
        return prepare_graph(store, self._graph, int8=self._precision == "int8") | {"precision": self._precision}

    def open(self, tree: Tree) -> Sortformer:
        return open_prepared(tree, self._settings)

    def fall_back(self, reason: str) -> Sortformer:
        from stapes.models.sortformer.sessions import SessionNetwork

        if self._precision != self._published:
            raise ArgumentError(f"{self._graph} is float32 and cannot run in int8: {reason}; leave out precision")
        info = ModelInfo("sortformer", (), self._precision, "onnxruntime", reason, streaming=True)
        return Sortformer(SessionNetwork(self._graph, self._settings), info)
