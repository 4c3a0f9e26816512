"""How a transformers checkpoint of Canary or Cohere Transcribe is prepared."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.protocols import Tree
from stapes.sources.folder import ModelFiles
from stapes.sources.store import Store

if TYPE_CHECKING:
    from stapes.models.seq2seq.prepare import Parts


class CheckpointRecipe(ABC):
    """In int8 only if that is asked for, since its effect on their trained weights has not been measured."""

    def __init__(self, files: ModelFiles) -> None:
        self.files = files
        self._precision = "int8" if files.settings.precision == "int8" else "float32"
        self.name = f"{files.family}-{self._precision}-1"
        self.sources = files.paths

    def build(self, store: Store) -> Tree:
        from stapes.models.seq2seq.prepare import write_network

        return write_network(store, self.files, self.read_parts(), self._precision)

    @abstractmethod
    def read_parts(self) -> "Parts": ...

    @abstractmethod
    def open(self, tree: Tree) -> Seq2SeqModel: ...
