"""Loading a Canary model: on the engine, or else its published graphs on onnxruntime."""

from typing import TYPE_CHECKING

from stapes.errors import CannotAccelerateError, ModelError
from stapes.models.canary.files import FLOAT32, INT8, VOCABULARY
from stapes.models.canary.network import build_model, languages_of
from stapes.models.seq2seq.engine import open_network
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.nemo import PROMPT_ROOM
from stapes.models.seq2seq.recipe import CheckpointRecipe
from stapes.protocols import LoadSettings, Tree
from stapes.results import ModelInfo
from stapes.sources.cache import load_prepared
from stapes.sources.checks import require_vector_instructions
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import CONFIG, ModelFiles, checkpoint_files
from stapes.sources.store import Store
from stapes.text.files import read_json
from stapes.text.vocabulary import read_token_list

if TYPE_CHECKING:
    from stapes.models.seq2seq.prepare import Parts

_N_POSITIONS = 1024


def load(files: ModelFiles) -> Seq2SeqModel:
    recipe = choose_recipe(files)
    return load_or_fall_back(recipe, files.settings)[0] if isinstance(recipe, GraphRecipe) else load_prepared(recipe)


def choose_recipe(files: ModelFiles) -> "CheckpointRecipe | GraphRecipe":
    return _CanaryRecipe(files) if checkpoint_files(files.names) else GraphRecipe(files)


def open_prepared(tree: Tree, settings: LoadSettings) -> Seq2SeqModel:
    return build_model(*open_network("canary", tree, settings.threads))


class _CanaryRecipe(CheckpointRecipe):
    def read_parts(self) -> "Parts":
        from stapes.models.canary.weights import read_parts

        return read_parts(self.files)

    def open(self, tree: Tree) -> Seq2SeqModel:
        return open_prepared(tree, self.files.settings)


class GraphRecipe:
    def __init__(self, files: ModelFiles) -> None:
        self._settings, self._tokens = files.settings, files.folder / VOCABULARY
        self._published, graphs = ("float32", FLOAT32) if FLOAT32[0] in files.names else ("int8", INT8)
        self._encoder, self._decoder = (files.folder / name for name in graphs)
        self._precision = "int8" if files.settings.precision == "int8" else self._published
        self._n_positions = _read_positions(files)
        self.name = f"canary-{self._precision}-2"
        self.sources = files.paths

    def build(self, store: Store) -> Tree:
        from stapes.models.canary.prepare import prepare_graphs

        if self._precision == self._published:
            require_vector_instructions()
        tree = prepare_graphs(store, self._encoder, self._decoder, self._tokens, int8=self._precision == "int8")
        return tree | {"precision": self._precision, "n_positions": self._n_positions}

    def open(self, tree: Tree) -> Seq2SeqModel:
        return open_prepared(tree, self._settings)

    def fall_back(self, reason: str) -> Seq2SeqModel:
        from stapes.models.canary.sessions import SessionDecoder, SessionEncoder

        if self._precision != self._published:
            raise CannotAccelerateError(
                f"int8 cannot be made from {self._encoder} and its decoder: {reason}; "
                "use precision='float32', or accelerate=False for the published int8"
            )
        encoder, decoder = SessionEncoder(self._encoder, self._settings), SessionDecoder(self._decoder, self._settings)
        vocabulary = read_token_list(self._tokens, decoder.n_vocabulary)
        info = ModelInfo("canary", languages_of(vocabulary), self._precision, "onnxruntime", reason)
        return build_model(info, encoder, decoder, vocabulary, self._n_positions)


def _read_positions(files: ModelFiles) -> int:
    config = files.folder / CONFIG
    n_positions = (read_json(config) if CONFIG in files.names else {}).get("max_sequence_length", _N_POSITIONS)
    if not isinstance(n_positions, int) or n_positions < PROMPT_ROOM:
        raise ModelError(f"{config} gives max_sequence_length as {n_positions!r}; get the file again")
    return n_positions
