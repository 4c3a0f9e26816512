"""Loading a Zipformer: on the fused engine, or else with its published encoder on onnxruntime."""

from dataclasses import replace
from pathlib import Path

from stapes.errors import ArgumentError, ModelError
from stapes.models.zipformer.encoders import Encoder
from stapes.models.zipformer.engine import FusedEncoder
from stapes.models.zipformer.model import Transducer
from stapes.nn import instruction_set
from stapes.protocols import LoadSettings, Tree
from stapes.results import ModelInfo
from stapes.search.transducer._head import Head
from stapes.search.transducer._stateless import StatelessHead
from stapes.sources.checks import require_vector_instructions
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import ModelFiles
from stapes.sources.store import Store
from stapes.text.vocabulary import Vocabulary, read_token_list


def load(files: ModelFiles) -> Transducer:
    return load_or_fall_back(choose_recipe(files), files.settings)[0]


def choose_recipe(files: ModelFiles) -> "ZipformerRecipe":
    return ZipformerRecipe(files)


def open_prepared(tree: Tree, settings: LoadSettings) -> Transducer:
    encoder, vocabulary = FusedEncoder(tree["encoder"]), Vocabulary.from_tree(tree["vocabulary"])
    info = _describe(encoder, tree["precision"], f"fused ({instruction_set()})")
    return Transducer(info, encoder, StatelessHead(tree["head"]), vocabulary, threads=settings.threads)


class ZipformerRecipe:
    def __init__(self, files: ModelFiles) -> None:
        self._precision = "float32" if files.settings.precision == "float32" else "int8"
        self.name = f"zipformer-{self._precision}-5"
        self.sources = files.paths
        self._encoder, self._decoder, self._joiner, self._tokens = files.paths[:4]
        self._settings = files.settings

    def build(self, store: Store) -> Tree:
        from stapes.models.zipformer.prepare import prepare_encoder
        from stapes.models.zipformer.prepare_head import prepare_head

        require_vector_instructions()
        int8 = self._precision == "int8"
        published = sum(file.stat().st_size for file in self.sources)
        store.expect(published // (4 if int8 and ".int8" not in self._encoder.name else 1))
        head = prepare_head(store, self._decoder, self._joiner, int8=int8)
        vocabulary = read_token_list(self._tokens, head["output"]["n_outputs"])
        encoder = prepare_encoder(store, self._encoder, self._settings, int8=int8)
        self._require_one_model(FusedEncoder(store.read(encoder)), StatelessHead(store.read(head)))
        return {"precision": self._precision, "encoder": encoder, "head": head, "vocabulary": vocabulary.to_tree()}

    def open(self, tree: Tree) -> Transducer:
        return open_prepared(tree, self._settings)

    def fall_back(self, reason: str) -> Transducer:
        from stapes.models.zipformer.sessions import SessionEncoder

        encoder = SessionEncoder(self._encoder, self._settings)
        precision = {".int8": "int8", ".fp16": "float16"}.get(Path(self._encoder.stem).suffix, "float32")
        if self._settings.precision == "int8" and precision != "int8":
            raise ArgumentError(
                f"{self._encoder} is {precision} and cannot be made int8: {reason}; leave out precision"
            )
        recipe = HeadRecipe(self._decoder, self._joiner, self._settings, int8=precision == "int8")
        # The search runs on the CPU wherever the encoder does.
        head, head_reason = load_or_fall_back(recipe, replace(self._settings, providers=LoadSettings().providers))
        self._require_one_model(encoder, head)
        reasons = "; ".join(dict.fromkeys([reason, head_reason or reason]))
        info = _describe(encoder, precision, "onnxruntime", reasons)
        vocabulary = read_token_list(self._tokens, head.n_tokens)
        return Transducer(info, encoder, head, vocabulary, threads=1)  # onnxruntime spreads each call by itself.

    def _require_one_model(self, encoder: Encoder, head: Head) -> None:
        if encoder.width != head.width:
            raise ModelError(f"{self._encoder} and {self._joiner.name} belong to different models; do not mix them")


class HeadRecipe:
    """The compiled decoder and joiner alone, for an encoder that runs on onnxruntime."""

    def __init__(self, decoder: Path, joiner: Path, settings: LoadSettings, *, int8: bool) -> None:
        self.name = f"zipformer-head-{'int8' if int8 else 'float32'}-4"
        self.sources = decoder, joiner
        self._settings = settings
        self._int8 = int8

    def build(self, store: Store) -> Tree:
        from stapes.models.zipformer.prepare_head import prepare_head

        return prepare_head(store, *self.sources, int8=self._int8)

    def open(self, tree: Tree) -> Head:
        return StatelessHead(tree)

    def fall_back(self, reason: str) -> Head:
        from stapes.models.zipformer.sessions import open_head

        return open_head(*self.sources, self._settings)


def _describe(encoder: Encoder, precision: str, engine: str, reason: str | None = None) -> ModelInfo:
    return ModelInfo("zipformer", (), precision, engine, reason, streaming=bool(encoder.chunking), word_times=True)
