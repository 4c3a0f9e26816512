"""Loading a Cohere Transcribe model: a checkpoint on the engine, or its ONNX files on onnxruntime."""

from typing import TYPE_CHECKING

from stapes.errors import CannotAccelerateError
from stapes.models.cohere.files import choose_export
from stapes.models.cohere.network import LANGUAGES, build_model
from stapes.models.seq2seq.engine import open_network
from stapes.models.seq2seq.files import TOKENIZER
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.recipe import CheckpointRecipe
from stapes.protocols import LoadSettings, Tree
from stapes.results import ModelInfo
from stapes.sources.cache import load_prepared
from stapes.sources.folder import ModelFiles, checkpoint_files
from stapes.text.vocabulary import read_tokenizer_json

if TYPE_CHECKING:
    from stapes.models.seq2seq.prepare import Parts

_N_POSITIONS = 1024


def load(files: ModelFiles) -> Seq2SeqModel:
    return load_prepared(choose_recipe(files)) if checkpoint_files(files.names) else _open_graphs(files)


def choose_recipe(files: ModelFiles) -> CheckpointRecipe:
    if not checkpoint_files(files.names):
        raise CannotAccelerateError("Cohere Transcribe's ONNX files run only on onnxruntime; use its checkpoint")
    return _CohereRecipe(files)


def open_prepared(tree: Tree, settings: LoadSettings) -> Seq2SeqModel:
    return build_model(*open_network("cohere", tree, settings.threads))


class _CohereRecipe(CheckpointRecipe):
    def read_parts(self) -> "Parts":
        from stapes.models.cohere.weights import read_parts

        return read_parts(self.files)

    def open(self, tree: Tree) -> Seq2SeqModel:
        return open_prepared(tree, self.files.settings)


def _open_graphs(files: ModelFiles) -> Seq2SeqModel:
    from stapes.models.cohere.sessions import SessionDecoder, SessionEncoder

    export = choose_export(files.names, files.settings)
    assert export is not None
    encoder = SessionEncoder(files.folder / export.graphs[0], files.settings)
    decoder = SessionDecoder(files.folder / export.graphs[1], files.settings)
    vocabulary = read_tokenizer_json(files.folder / TOKENIZER, decoder.n_vocabulary)
    reason = None if files.settings.accelerate else "accelerate is off"
    info = ModelInfo("cohere", LANGUAGES, export.precision, "onnxruntime", reason)
    return build_model(info, encoder, decoder, vocabulary, _N_POSITIONS)
