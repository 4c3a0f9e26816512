"""Making the tree that the engine opens, from NeMo's graphs, and checking it against them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stapes.models.fastconformer._encoder import Encoder
from stapes.models.fastconformer.prepare_graph import prepare_encoder
from stapes.models.parakeet.graph_weights import read_head
from stapes.models.parakeet.model import LONGEST_FRAMES, MOST_SYMBOLS, require_one_model
from stapes.models.parakeet.sessions import open_head
from stapes.onnx.layers import rounds_inputs
from stapes.onnx.reading import read_graph
from stapes.protocols import LoadSettings, Tree
from stapes.search.transducer._lstm import LstmHead
from stapes.sources.checks import EXACT, INT8_LAYER, require_agreement
from stapes.sources.memory import release_memory
from stapes.sources.store import Store
from stapes.text.vocabulary import Vocabulary

_N_PROBES, _PROBE_TOKENS = 16, 4


def prepare_graphs(
    store: Store, encoder_file: Path, head_files: Sequence[Path], vocabulary: Vocabulary, *, int8: bool
) -> Tree:
    durations = _check_head(head_files, vocabulary)
    head = store.write(read_head(head_files, int8=int8) | {"durations": durations})
    release_memory()
    encoder = prepare_encoder(store, encoder_file, int8=int8, longest=LONGEST_FRAMES)
    require_one_model(Encoder(store.read(encoder)), LstmHead(store.read(head)), encoder_file, head_files[-1])
    return {"encoder": encoder, "head": head, "vocabulary": vocabulary.to_tree(), "most_symbols": MOST_SYMBOLS}


def _check_head(files: Sequence[Path], vocabulary: Vocabulary) -> list[int]:
    """Compare in float32, where no rounding of ours can hide a fault, and return the durations."""
    untouched, random = open_head(files, vocabulary, LoadSettings()), np.random.default_rng(0)
    tokens = random.integers(0, untouched.n_tokens, (_N_PROBES, _PROBE_TOKENS), np.int32)
    tokens[:, 0] = untouched.blank
    # The first frames are faint, so that the predictor decides their scores.
    frames = random.standard_normal((_N_PROBES, untouched.width), np.float32)
    frames *= np.geomspace(0.01, 1, _N_PROBES, dtype=np.float32)[:, None]
    expected = untouched.run(tokens, frames)[1]
    durations = list(range(expected.shape[1] - untouched.n_tokens))
    actual = LstmHead(read_head(files, int8=False) | {"durations": durations}).run(tokens, frames)[1]
    rounds = any(rounds_inputs(read_graph(file).graph) for file in files)
    require_agreement("predictor and joiner", actual, expected, INT8_LAYER if rounds else EXACT)
    return durations
