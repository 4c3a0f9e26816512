"""Loading a Whisper model: its prepared graphs in int8, or else in float32."""

from dataclasses import asdict, replace

from stapes.errors import ArgumentError, CannotAccelerateError
from stapes.models.seq2seq.model import Seq2SeqModel
from stapes.models.seq2seq.task import Abilities
from stapes.models.whisper.config import Config, read_config
from stapes.models.whisper.decoding import Whisper
from stapes.models.whisper.files import GENERATION_CONFIG, TOKENIZER
from stapes.models.whisper.network import Network
from stapes.models.whisper.prompts import Prompts
from stapes.onnx.sessions import check_providers
from stapes.protocols import LoadSettings, PieceLengths, Tree
from stapes.results import ModelInfo
from stapes.sources.cache import load_prepared
from stapes.sources.fallback import load_or_fall_back
from stapes.sources.folder import CONFIG, ModelFiles, checkpoint_files
from stapes.sources.store import Store
from stapes.text.vocabulary import Vocabulary, read_tokenizer_json, spell_gpt2_bytes

_WIDEST_POOLED = 768  # whisper-small
_POOLED_LENGTHS = PieceLengths(preferred=10, longest=20)
_FULL_LENGTHS = PieceLengths(preferred=22, longest=30)  # A full window costs the same however little it holds.


def load(files: ModelFiles) -> Seq2SeqModel:
    settings = files.settings
    check_providers(settings.providers)  # Their names become part of a folder's.
    if settings.precision == "int8" and not settings.accelerate:
        raise ArgumentError("without acceleration Whisper runs in float32; leave out precision or accelerate")
    if settings.precision == "float32":
        return load_prepared(WhisperRecipe(files, "float32"))
    model, reason = load_or_fall_back(WhisperRecipe(files, "int8"), settings)
    return replace(model, info=replace(model.info, fallback_reason=reason or model.info.fallback_reason))


def open_prepared(tree: Tree, settings: LoadSettings) -> Seq2SeqModel:
    config = Config(**tree["config"])
    prompts = Prompts(Vocabulary.from_tree(tree["vocabulary"]), config)
    network = Network(tree["graphs"], config, prompts.n_tokens, settings)
    reason = _why_not_pooled(config, settings)
    pooled = reason is None
    engine = "onnxruntime, pooled padding" if pooled else "onnxruntime, full window"
    info = ModelInfo("whisper", prompts.languages, tree["precision"], engine, reason, word_times=True)
    translations = {(language, "en") for language in prompts.languages if language != "en"}
    abilities = Abilities("Whisper", detects_language=config.multilingual, translations=translations, hotwords=True)
    lengths = _POOLED_LENGTHS if pooled else _FULL_LENGTHS
    return Seq2SeqModel(info, abilities, Whisper(network, prompts, lengths, pooled, hint_script=settings.accelerate))


class WhisperRecipe:
    def __init__(self, files: ModelFiles, precision: str) -> None:
        checked_on = () if files.settings.on_cpu else files.settings.providers
        self.name = "-".join(["whisper", precision, *checked_on, "5"])
        self.sources = files.paths
        self._files = files
        self._precision = precision

    def build(self, store: Store) -> Tree:
        from stapes.models.whisper.prepare import write_graphs

        folder, names, settings = self._files.folder, self._files.names, self._files.settings
        config = read_config(folder / CONFIG, folder / GENERATION_CONFIG if GENERATION_CONFIG in names else None)
        stated = read_tokenizer_json(folder / TOKENIZER)
        prompts = Prompts(stated, config)
        weights = [folder / name for name in checkpoint_files(names)]
        write_graphs(store.folder, weights, config, prompts, settings, int8=self._precision == "int8")
        pieces = stated.pieces[: prompts.n_tokens]
        return {
            "precision": self._precision,
            "config": asdict(config),
            "vocabulary": Vocabulary(pieces, spell_gpt2_bytes, exact_spaces=True, source=stated.source).to_tree(),
            "graphs": store.folder,
        }

    def open(self, tree: Tree) -> Seq2SeqModel:
        return open_prepared(tree, self._files.settings)

    def fall_back(self, reason: str) -> Seq2SeqModel:
        if self._files.settings.precision == "int8":
            raise CannotAccelerateError(f"{self.sources[0]} cannot run in int8: {reason}")
        return load_prepared(WhisperRecipe(self._files, "float32"))


def _why_not_pooled(config: Config, settings: LoadSettings) -> str | None:
    if not settings.accelerate:
        return "accelerate is off"
    if not config.multilingual or config.width > _WIDEST_POOLED:
        return "pooled padding has been measured only on the multilingual tiny, base and small models"
    return None
