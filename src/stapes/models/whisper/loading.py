"""Loading a Whisper model: on the engine in int8 or float32, or as plain graphs on onnxruntime."""

from dataclasses import asdict, replace
from typing import Literal

from stapes.errors import ArgumentError, CannotAccelerateError
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.task import Abilities
from stapes.models.whisper.config import Config, read_config
from stapes.models.whisper.decoding import Whisper
from stapes.models.whisper.engine import FusedNetwork
from stapes.models.whisper.files import GENERATION_CONFIG, TOKENIZER
from stapes.models.whisper.network import Network
from stapes.models.whisper.prompts import Prompts
from stapes.protocols import LoadSettings, PieceLengths, Tree
from stapes.results import ModelInfo
from stapes.sources.cache import load_prepared
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import CONFIG, ModelFiles, checkpoint_files
from stapes.sources.manifest import checksum
from stapes.sources.store import Store
from stapes.text.vocabulary import Vocabulary, read_tokenizer_json, spell_gpt2_bytes

# The pooled frames that were measured to lose nothing, by the checksum of the weights. Too few make a model stop early,
# and how many it needs is a matter of training, so any other checkpoint gets the full window.
_POOLED_FRAMES = {
    "d413d28f718d7c31": 64,  # tiny
    "3c5129db76c7d8d0": 64,  # base
    "2b963dc003c342aa": 64,  # base.en
    "4e1cb10a0555904e": 64,  # small
    "19c43a67fb35f32f": 192,  # large-v3-turbo
}
_POOLED_LENGTHS = PieceLengths(preferred=10, longest=20)
_FULL_LENGTHS = PieceLengths(preferred=22, longest=30)  # A full window costs the same however little it holds.


def load(files: ModelFiles) -> Seq2SeqModel:
    settings = files.settings
    if settings.precision == "int8" and not (settings.accelerate and settings.on_cpu):
        raise ArgumentError(
            "with accelerate=False or other providers, Whisper runs only in float32; leave out precision"
        )
    model, reason = load_or_fall_back(choose_recipe(files), settings)
    return replace(model, info=replace(model.info, fallback_reason=reason or model.info.fallback_reason))


def choose_recipe(files: ModelFiles) -> "WhisperRecipe":
    return WhisperRecipe(files, "float32" if files.settings.precision == "float32" else "int8")


def open_prepared(tree: Tree, settings: LoadSettings) -> Seq2SeqModel:
    config = Config(**tree["config"])
    prompts = Prompts(Vocabulary.from_tree(tree["vocabulary"]), config)
    network: Network
    if "graphs" in tree:
        from stapes.models.whisper.sessions import PlainNetwork

        runner, network = "onnxruntime", PlainNetwork(tree["graphs"], config, prompts.n_tokens, settings)
    else:
        runner, network = "fused", FusedNetwork(tree["network"], config, settings.threads)
    pooled = tree["pooled_frames"] if settings.accelerate else None
    reason = None if pooled else "these weights get the full 30 s window, because a shorter one is untested on them"
    engine = f"{runner}, short window" if pooled else f"{runner}, full window"
    info = ModelInfo("whisper", prompts.languages, tree["precision"], engine, reason, word_times=True)
    translations = {(language, "en") for language in prompts.languages if language != "en" and not config.is_turbo}
    name = "Whisper large-v3-turbo" if config.is_turbo else "Whisper"
    abilities = Abilities(name, detects_language=config.multilingual, translations=translations, hotwords=True)
    lengths = _POOLED_LENGTHS if pooled else _FULL_LENGTHS
    return Seq2SeqModel(info, abilities, Whisper(network, prompts, lengths, pooled, accelerated=settings.accelerate))


class WhisperRecipe:
    def __init__(self, files: ModelFiles, form: Literal["int8", "float32", "graphs"]) -> None:
        self.name = f"whisper-{form}-7"
        self.sources = files.paths
        self._files = files
        self._form = form

    def build(self, store: Store) -> Tree:
        from stapes.models.whisper.weights import Weights
        from stapes.sources.checkpoint import Checkpoint

        folder, names, int8 = self._files.folder, self._files.names, self._form == "int8"
        config = read_config(folder / CONFIG, folder / GENERATION_CONFIG if GENERATION_CONFIG in names else None)
        vocabulary = _without_times(read_tokenizer_json(folder / TOKENIZER), config)
        files = [folder / name for name in checkpoint_files(names)]
        tree = {
            "pooled_frames": _POOLED_FRAMES.get(checksum(files[0])),
            "precision": "int8" if int8 else "float32",
            "config": asdict(config),
            "vocabulary": vocabulary.to_tree(),
        }
        checkpoint = Checkpoint(files)
        weights = Weights(checkpoint, config, len(vocabulary))
        if self._form == "graphs":
            from stapes.models.whisper.graphs import write_graphs

            tree["graphs"] = write_graphs(store.folder, weights)
        else:
            from stapes.models.whisper.prepare import write_network

            store.expect(checkpoint.n_parameters * (1 if int8 else 4))
            tree["network"] = write_network(store, weights, int8=int8)
        checkpoint.refuse_unread(ignore=r"k_proj\.bias")  # It moves all of a query's scores alike.
        return tree

    def open(self, tree: Tree) -> Seq2SeqModel:
        return open_prepared(tree, self._files.settings)

    def fall_back(self, reason: str) -> Seq2SeqModel:
        settings = self._files.settings
        if settings.precision == "int8":
            raise CannotAccelerateError(f"{self.sources[0]} cannot run in int8: {reason}; leave out precision")
        on_engine = self._form == "int8" and settings.accelerate and settings.on_cpu
        return load_prepared(WhisperRecipe(self._files, "float32" if on_engine else "graphs"))


def _without_times(stated: Vocabulary, config: Config) -> Vocabulary:
    pieces = stated.pieces[: Prompts(stated, config).n_tokens]
    return Vocabulary(pieces, spell_gpt2_bytes, exact_spaces=True, source=stated.source)
