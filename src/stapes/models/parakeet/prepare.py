"""Making the tree that the engine opens, from a transformers checkpoint."""

from stapes.models.fastconformer.config import FEATURE_CONFIGS, check_features
from stapes.models.fastconformer.prepare import write_encoder
from stapes.models.fastconformer.weights import read_encoder
from stapes.models.parakeet.files import TOKENIZER
from stapes.models.parakeet.model import LONGEST_FRAMES
from stapes.models.parakeet.weights import read_ctc_head, read_lstm_head, read_most_symbols
from stapes.protocols import Tree
from stapes.sources.checkpoint import Checkpoint
from stapes.sources.folder import CONFIG, ModelFiles, checkpoint_files
from stapes.sources.store import Store
from stapes.text.files import read_json
from stapes.text.vocabulary import read_tokenizer_json


def prepare_checkpoint(store: Store, files: ModelFiles, *, int8: bool) -> Tree:
    config = read_json(files.folder / CONFIG)
    most_symbols = read_most_symbols(config)
    checkpoint = Checkpoint([files.folder / name for name in checkpoint_files(files.names)])
    weights = read_encoder(checkpoint, config.get("encoder_config") or {})
    for name in set(FEATURE_CONFIGS).intersection(files.names):
        check_features(files.folder / name, weights.n_mels)
    width = weights.subsampling["output"]["weights"].shape[1]
    if config.get("model_type") == "parakeet_ctc":
        head = store.write(read_ctc_head(checkpoint, config, width))
    else:
        head = store.write(read_lstm_head(checkpoint, config, width, int8=int8))
    n_tokens = head["output"]["n_outputs"] - len(head.get("durations", ()))
    vocabulary = read_tokenizer_json(files.folder / TOKENIZER, n_tokens)
    encoder = write_encoder(store, weights, int8=int8, longest=LONGEST_FRAMES)
    checkpoint.refuse_unread(ignore="num_batches_tracked")
    return {"encoder": encoder, "head": head, "vocabulary": vocabulary.to_tree(), "most_symbols": most_symbols}
