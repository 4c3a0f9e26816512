"""The parts of a transformers checkpoint."""

import numpy as np

from stapes.models.canary.network import LONGEST_SECONDS, languages_of
from stapes.models.fastconformer.config import require_settings
from stapes.models.fastconformer.weights import read_encoder
from stapes.models.seq2seq.prepare import Parts, read_section, read_vocabulary
from stapes.models.seq2seq.weights import DecoderTensors
from stapes.protocols import Floats
from stapes.sources.checkpoint import Checkpoint
from stapes.sources.folder import CONFIG, ModelFiles, checkpoint_files
from stapes.text.files import read_json

_MOST_POSITIONS = 2048  # More than the text of the longest piece may take.


def read_parts(files: ModelFiles) -> Parts:
    config = read_json(files.folder / CONFIG)
    checkpoint = Checkpoint([files.folder / name for name in checkpoint_files(files.names)])
    tied = bool(config.get("tie_word_embeddings", True))
    decoder = DecoderTensors(checkpoint, read_section(config, "decoder_config"), tied=tied)
    encoder_config = read_section(config, "encoder_config")
    require_settings(encoder_config, {"hidden_size": decoder.width})  # No layer lies between the two.
    vocabulary = read_vocabulary(files, decoder)
    return Parts(
        checkpoint=checkpoint,
        config=config,
        encoder=read_encoder(checkpoint, encoder_config),
        decoder=decoder,
        positions=_positions(min(decoder.n_positions, _MOST_POSITIONS), decoder.width),
        vocabulary=vocabulary,
        first_piece="<|startofcontext|>",
        languages=languages_of(vocabulary),
        longest_seconds=LONGEST_SECONDS,
    )


def _positions(n_positions: int, width: int) -> Floats:
    """A checkpoint does not store them. transformers puts all the sines first, where NeMo has them alternate."""
    angles = np.outer(np.arange(n_positions), 10000.0 ** (-np.arange(0, width, 2) / width))
    return np.hstack([np.sin(angles), np.cos(angles)], dtype=np.float32) / np.float32(width**0.5)
