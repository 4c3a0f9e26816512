"""Loading a Parakeet: on the engine, or else from a checkpoint in float32 and from graphs on onnxruntime."""

from dataclasses import replace

from stapes.errors import ArgumentError, ModelError
from stapes.models.fastconformer._encoder import Encoder
from stapes.models.parakeet.model import MOST_SYMBOLS, Parakeet, languages_of, require_one_model
from stapes.nn import instruction_set
from stapes.onnx.files import read_metadata
from stapes.protocols import LoadSettings, Tree
from stapes.results import ModelInfo
from stapes.search._ctc import CtcHead
from stapes.search.transducer._lstm import LstmHead
from stapes.sources.cache import load_prepared
from stapes.sources.checks import require_vector_instructions
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import ModelFiles, checkpoint_files
from stapes.sources.store import Store
from stapes.text.vocabulary import Vocabulary, read_token_list


def load(files: ModelFiles) -> Parakeet:
    return load_or_fall_back(choose_recipe(files), files.settings)[0]


def choose_recipe(files: ModelFiles) -> "CheckpointRecipe | GraphRecipe":
    return CheckpointRecipe(files) if checkpoint_files(files.names) else GraphRecipe(files)


def open_prepared(tree: Tree, settings: LoadSettings) -> Parakeet:
    vocabulary = Vocabulary.from_tree(tree["vocabulary"])
    head = LstmHead(tree["head"]) if "layers" in tree["head"] else CtcHead(tree["head"])
    info = _describe(vocabulary, tree["precision"], f"fused ({instruction_set()})")
    encoder = Encoder(tree["encoder"])
    return Parakeet(info, encoder, head, vocabulary, most_symbols=tree["most_symbols"], threads=settings.threads)


class _ParakeetRecipe:
    def __init__(self, files: ModelFiles) -> None:
        self._files = files
        self._precision = "float32" if files.settings.precision == "float32" else "int8"
        self.name = f"parakeet-{self._precision}-1"
        self.sources = files.paths

    def open(self, tree: Tree) -> Parakeet:
        return open_prepared(tree, self._files.settings)


class CheckpointRecipe(_ParakeetRecipe):
    def build(self, store: Store) -> Tree:
        from stapes.models.parakeet.prepare import prepare_checkpoint

        return prepare_checkpoint(store, self._files, int8=self._precision == "int8") | {"precision": self._precision}

    def fall_back(self, reason: str) -> Parakeet:
        """A checkpoint has no graph, so its plain form is the engine's float32."""
        settings = self._files.settings
        if not settings.on_cpu:
            raise ArgumentError("a Parakeet checkpoint runs only on the CPU; use its ONNX files for other providers")
        if settings.precision == "int8":
            raise ArgumentError(f"this Parakeet cannot be made int8: {reason}; leave out precision")
        model = load_prepared(CheckpointRecipe(replace(self._files, settings=replace(settings, precision="float32"))))
        model.info = replace(model.info, fallback_reason=reason)
        return model


class GraphRecipe(_ParakeetRecipe):
    def __init__(self, files: ModelFiles) -> None:
        super().__init__(files)
        self._encoder, *self._head = (path for path in files.paths if path.suffix == ".onnx")
        self._tokens = next(path for path in files.paths if path.suffix == ".txt")

    def build(self, store: Store) -> Tree:
        from stapes.models.parakeet.prepare_graphs import prepare_graphs

        require_vector_instructions()
        self._check_features()
        vocabulary, int8 = read_token_list(self._tokens), self._precision == "int8"
        return prepare_graphs(store, self._encoder, self._head, vocabulary, int8=int8) | {"precision": self._precision}

    def fall_back(self, reason: str) -> Parakeet:
        from stapes.models.parakeet.sessions import SessionEncoder, open_head

        settings, precision = self._files.settings, "int8" if ".int8." in self._encoder.name else "float32"
        if settings.precision == "int8" and precision != "int8":
            raise ArgumentError(f"{self._encoder} is float32 and cannot be made int8: {reason}; leave out precision")
        self._check_features()
        vocabulary = read_token_list(self._tokens)
        head, encoder = open_head(self._head, vocabulary, settings), SessionEncoder(self._encoder, settings)
        require_one_model(encoder, head, self._encoder, self._head[-1])
        info = _describe(vocabulary, precision, "onnxruntime", reason)
        return Parakeet(info, encoder, head, vocabulary, most_symbols=MOST_SYMBOLS, threads=1)

    def _check_features(self) -> None:
        """sherpa-onnx lays out other NeMo transducers in the same way, and they would give nonsense."""
        if read_metadata(self._encoder).get("normalize_type", "per_feature") != "per_feature":
            raise ModelError(f"{self._encoder} is a NeMo model with other features than Parakeet's; use another model")


def _describe(vocabulary: Vocabulary, precision: str, engine: str, reason: str | None = None) -> ModelInfo:
    return ModelInfo("parakeet", languages_of(vocabulary), precision, engine, reason, word_times=True)
